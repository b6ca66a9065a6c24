import threading
from multiprocessing import Pipe

from support.processes import wait_until
from takeover.common.message_pipe import MessagePipe


class FailsToUnpickle:
    def __reduce__(self):
        return divmod, (1, 0)


def receive_all(pipe):
    messages = []
    wait_until(lambda: messages.extend(pipe.receive_pending(0.05)) or pipe.closed)
    return messages


def test_close_delivers_queued_messages_in_order():
    sender, receiver = map(MessagePipe, Pipe())
    for number in range(100):
        sender.send(number)
    sender.close()
    assert receive_all(receiver) == list(range(100))
    assert receiver.closed_cleanly


def test_dead_peer_is_not_closed_cleanly():
    connection, peer_connection = Pipe()
    pipe = MessagePipe(connection)
    peer_connection.close()
    assert receive_all(pipe) == []
    assert not pipe.closed_cleanly


def test_sender_survives_unpicklable_message(caplog):
    sender, receiver = map(MessagePipe, Pipe())
    sender.send(threading.Lock())
    sender.send("next")
    sender.close()
    assert receive_all(receiver) == ["next"]
    assert "type lock cannot be pickled" in caplog.text


def test_unpickling_error_breaks_pipe_visibly(caplog):
    sender, receiver = map(MessagePipe, Pipe())
    sender.send(FailsToUnpickle())
    assert receive_all(receiver) == []
    assert not receiver.closed_cleanly
    assert "ZeroDivisionError" in caplog.text
