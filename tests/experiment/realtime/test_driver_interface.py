from types import SimpleNamespace

import pytest

from takeover.experiment.realtime.clock import RealTimeClock
from takeover.experiment.realtime.driver_interface import RealTimeDriverInterface
from takeover.experiment.session.control_arbiter import Input


@pytest.mark.parametrize(("work_s", "expected_tick"), [(0.002, 7), (0.04, 6)])
def test_input_during_stall_reaches_its_own_tick_unless_rig_is_slow(monkeypatch, work_s, expected_tick):
    """The input comes 40 ms into a stall of 100 ms after tick 5."""
    fake_time = SimpleNamespace(time_s=0.0)
    messages = []

    def sleep(duration_s):
        fake_time.time_s += duration_s

    def receive_pending(timeout_s):
        while messages:
            yield messages.pop()

    def poll(timeout_s):
        driver_interface.poll_window(timeout_s)
        return False

    monkeypatch.setattr("takeover.experiment.realtime.clock.local_clock", lambda: fake_time.time_s)
    monkeypatch.setattr("takeover.experiment.realtime.clock.time", SimpleNamespace(sleep=sleep))
    clock = RealTimeClock(1 / 30, None, poll)
    window = SimpleNamespace(receive_pending=receive_pending, closed=False)
    driver_interface = RealTimeDriverInterface(window, None, clock, None, None)
    receiving_ticks = []
    for tick in range(1, 10):
        clock.tick()
        receiving_ticks += [tick for _ in driver_interface.read_inputs(None)]
        sleep(work_s)
        if tick == 5:
            messages.append(Input(fake_time.time_s + 0.04, brake=1.0))
            sleep(0.1)
    assert receiving_ticks == [expected_tick]
