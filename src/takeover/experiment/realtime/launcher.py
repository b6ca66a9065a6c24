"""Starts the processes of a real-time run, and shuts them down in order however the run ends."""

import logging
import multiprocessing
import time
from collections.abc import Callable, Iterable
from itertools import chain
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from socket import socket
from typing import NamedTuple

import pygame
from pylsl import local_clock

from takeover.common.errors import TakeoverError
from takeover.common.message_pipe import MessagePipe
from takeover.common.run_log import RunLog, capture_log
from takeover.experiment.config.session_config import SessionConfig
from takeover.experiment.console.server import AddReviewRoutes
from takeover.experiment.hmi.renderer import get_display_cameras
from takeover.experiment.realtime.child_process import run_child_process
from takeover.experiment.realtime.processes.console import run_console_process
from takeover.experiment.realtime.processes.recorder import run_recorder_process
from takeover.experiment.realtime.processes.render import run_render_process
from takeover.experiment.realtime.processes.simulation import run_simulation_process
from takeover.experiment.realtime.processes.video import run_video_process
from takeover.experiment.realtime.processes.window import Window
from takeover.experiment.realtime.run_config import RunConfig
from takeover.experiment.rig.hardware import Hardware
from takeover.experiment.virtual.participant import list_virtual_streams
from takeover.simulation.cameras import create_frame_buffer, select_server_cameras
from takeover.simulation.frame_buffer import SharedFrameBuffer

SHUTDOWN_TIMEOUT_S = 20.0  # for all processes together
MIN_JOIN_TIMEOUT_S = 1.0

logger = logging.getLogger(__name__)


class _ChildSpec(NamedTuple):
    main: Callable[..., None]
    connections: list[Connection]  # to other child processes, in the order of the parameters of `main`
    arguments: tuple[object, ...]


def run_in_real_time(
    config: SessionConfig, run_config: RunConfig, listener: socket, add_review_routes: AddReviewRoutes
) -> Path:
    """Run a visit with this process as its window, and return the run's directory.

    The caller must hold the participant's lock. `listener` is the socket on which the console is served.
    """
    display = config.experiment.display
    with RunLog() as run_log, capture_log("window", run_log.append, local_clock):
        try:
            hardware = Hardware(config, run_config.virtual)
            display_frames = SharedFrameBuffer([(display.width_px, display.height_px)])
            camera_frames = create_frame_buffer(select_server_cameras(get_display_cameras(display), config.simulation))
            children = _define_children(config, run_config, listener, add_review_routes, camera_frames, display_frames)
            return _run_processes(config, run_config, hardware, children, camera_frames, display_frames, run_log)
        finally:
            pygame.quit()


def _define_children(
    config: SessionConfig,
    run_config: RunConfig,
    listener: socket,
    add_review_routes: AddReviewRoutes,
    camera_frames: SharedFrameBuffer,
    display_frames: SharedFrameBuffer,
) -> dict[str, _ChildSpec]:
    simulation_to_recorder, recorder_to_simulation = multiprocessing.Pipe()
    simulation_to_render, render_to_simulation = multiprocessing.Pipe()
    simulation_to_console, console_to_simulation = multiprocessing.Pipe()
    recorder_to_console, console_to_recorder = multiprocessing.Pipe()
    recorder_to_video, video_to_recorder = multiprocessing.Pipe()
    virtual_sensor_streams = list_virtual_streams(config, run_config.design_index) if run_config.virtual else []
    return {
        "simulation": _ChildSpec(
            run_simulation_process,
            [simulation_to_recorder, simulation_to_render, simulation_to_console],
            (run_config, camera_frames),
        ),
        "recorder": _ChildSpec(
            run_recorder_process,
            [recorder_to_simulation, recorder_to_video, recorder_to_console],
            (config.recording, virtual_sensor_streams, config.simulation.tick_hz),
        ),
        "render": _ChildSpec(
            run_render_process, [render_to_simulation], (run_config, config.experiment, camera_frames, display_frames)
        ),
        "video": _ChildSpec(
            run_video_process, [video_to_recorder], (run_config, config.experiment, config.recording, display_frames)
        ),
        "console": _ChildSpec(
            run_console_process,
            [console_to_simulation, console_to_recorder],
            (run_config, listener, add_review_routes, display_frames),
        ),
    }


def _run_processes(
    config: SessionConfig,
    run_config: RunConfig,
    hardware: Hardware,
    children: dict[str, _ChildSpec],
    camera_frames: SharedFrameBuffer,
    display_frames: SharedFrameBuffer,
    run_log: RunLog,
) -> Path:
    context = multiprocessing.get_context("spawn")
    pipes = {}
    processes = []
    child_connections = []
    for name, child in children.items():
        window_to_child, child_to_window = multiprocessing.Pipe()
        pipes[name] = MessagePipe(window_to_child)
        child_connections.append([child_to_window, *child.connections])
        arguments = (config.study.plugins, child.main, child_connections[-1], *child.arguments)
        processes.append(context.Process(target=run_child_process, name=name, args=arguments))

    stop_reason = None
    window = Window(config, run_config, hardware, display_frames, pipes, run_log)
    try:
        with display_frames, camera_frames:
            for process in processes:
                process.start()
            for connection in chain.from_iterable(child_connections):
                connection.close()  # While this copy is open, a peer cannot detect that a process has died.
            window.run_until_ready()
        window.run_until_finished()
    except TakeoverError as error:
        stop_reason = str(error)
    except KeyboardInterrupt:
        stop_reason = "The run was stopped."
    finally:
        _shut_down(pipes.values(), processes)
        child_errors = window.drain_messages()

    reason = child_errors[0] if child_errors else stop_reason
    if window.run_directory is None:
        raise TakeoverError(f"{reason}\nNothing was recorded.")
    if reason:
        raise TakeoverError(
            f"{reason}\nAll that was recorded is kept in {window.run_directory}. Run the same command again to resume."
        )
    return window.run_directory


def _shut_down(pipes: Iterable[MessagePipe], processes: Iterable[BaseProcess]) -> None:
    for pipe in pipes:
        pipe.close()
    deadline_s = time.monotonic() + SHUTDOWN_TIMEOUT_S
    for process in processes:
        if process.pid is None:
            continue
        process.join(max(deadline_s - time.monotonic(), MIN_JOIN_TIMEOUT_S))
        if process.exitcode is None:
            logger.warning("The %s process did not exit in time, and is killed.", process.name)
            process.kill()
        else:
            logger.info("The %s process exited with code %d.", process.name, process.exitcode)
