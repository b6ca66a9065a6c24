"""The console process: serves the experimenter's and the participant's pages."""

import logging
import threading
import time
from socket import socket

from takeover.common.message_pipe import MessagePipe
from takeover.common.web import create_web_server, list_origins
from takeover.experiment.config.session_config import load_session_config
from takeover.experiment.console.command_relay import CommandRelay
from takeover.experiment.console.live_view import LiveView
from takeover.experiment.console.notes import NoteLog
from takeover.experiment.console.server import AddReviewRoutes, create_console_app
from takeover.experiment.console.state import CourseMap
from takeover.experiment.console.state_cache import StateCache
from takeover.experiment.realtime.commands import CommandResult
from takeover.experiment.realtime.messages import ProcessReady
from takeover.experiment.realtime.run_config import RunConfig
from takeover.recording.markers import Marker
from takeover.simulation.frame_buffer import SharedFrameBuffer
from takeover.study.directory import Study
from takeover.study.event_log import NOTES_FILE, VISIT_FILE

POLL_TIMEOUT_S = 0.1
SHUTDOWN_DELAY_S = 0.7  # lets the pages poll the final state
ENDING_TIMEOUT_S = 2.0  # the additional wait for an open console that has not polled it
SERVER_JOIN_TIMEOUT_S = 3.0


def run_console_process(
    window: MessagePipe,
    simulation: MessagePipe,
    recorder: MessagePipe,
    run_config: RunConfig,
    listener: socket,
    add_review_routes: AddReviewRoutes,
    display_frames: SharedFrameBuffer,
) -> None:
    config = load_session_config(Study(run_config.study_directory), run_config.simulator)
    cache = StateCache()
    participant_directory = config.study.get_participant_directory(run_config.participant)
    notes = NoteLog(participant_directory / NOTES_FILE)
    relay = CommandRelay(simulation.send, participant_directory / VISIT_FILE)
    live_view = LiveView(display_frames)
    server = create_web_server(
        create_console_app(
            config, run_config, cache, notes, relay, live_view, list_origins(listener), add_review_routes
        )
    )
    logging.getLogger("uvicorn").propagate = True  # passes an exception in a route on to the run log
    server_thread = threading.Thread(target=server.run, args=([listener],), name="web server", daemon=True)
    server_thread.start()
    threading.Thread(target=_copy_frames, args=(window, live_view), name="live view", daemon=True).start()
    window.send(ProcessReady())
    while not simulation.closed and server_thread.is_alive():
        for message in simulation.receive_pending(POLL_TIMEOUT_S):
            if isinstance(message, CommandResult):
                relay.resolve_request(message)
            elif isinstance(message, CourseMap):
                cache.course_map = message
                cache.map_count += 1
            else:
                cache.state = message
                if message["may_store"]:
                    notes.start_storing()
        _receive_recorder_messages(recorder, cache)
    time.sleep(SHUTDOWN_DELAY_S)
    if cache.has_page and cache.state and cache.state["finished"]:
        cache.ending_served.wait(ENDING_TIMEOUT_S)
    server.should_exit = True
    server_thread.join(SERVER_JOIN_TIMEOUT_S)


def _receive_recorder_messages(recorder: MessagePipe, cache: StateCache) -> None:
    for message in recorder.receive_pending():
        if isinstance(message, Marker):
            cache.add_marker(message)
        else:
            cache.signal_previews.add_samples(*message)


def _copy_frames(window: MessagePipe, live_view: LiveView) -> None:
    while not window.closed:
        if views := list(window.receive_pending(POLL_TIMEOUT_S)):
            live_view.copy_frame(views[-1])
