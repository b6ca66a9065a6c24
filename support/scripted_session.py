"""Runs a visit in virtual time with scripted responses, inputs and simulator faults."""

from contextlib import nullcontext
from dataclasses import replace

from takeover import workflows
from takeover.common.run_log import RunLog
from takeover.experiment.session.virtual_clock import VirtualClock
from takeover.experiment.virtual.driver_interface import VirtualDriverInterface
from takeover.experiment.virtual.participant_model import Response
from takeover.experiment.virtual.visit_runner import VirtualVisitRunner
from takeover.experiment.visit.visit import open_visit, plan_drives
from takeover.recording.markers import PauseMarker, ResumeMarker, write_marker
from takeover.simulation.backends import open_world
from takeover.workflows.context import open_study

GOOD_RESPONSE = Response(1.2)


class PausingClock(VirtualClock):
    def pause(self, sink, duration_s):
        """Delay the next tick by `duration_s`, and write the markers that the console's Pause and Resume write."""
        start_s = self.get_time_s() + self._tick_s
        write_marker(sink, start_s, PauseMarker(reason="paused"))
        write_marker(sink, start_s + duration_s, ResumeMarker())
        self._dropped_s += duration_s


def run_session(
    study_directory,
    first_response=GOOD_RESPONSE,
    modify_inputs=lambda state, inputs: inputs,
    modify_snapshot=lambda state, snapshot: snapshot,
    *,
    repeat_first_trial=False,
    wheel_offset_rad=0.0,
    get_pause_s=lambda state: 0.0,
):
    """Run or resume the visit of P01, who wears no sensors, and return the rows of events.csv.

    Args:
        study_directory: A study whose protocol has only drives.
        first_response: The response in the first attempt at trial 1. All others are GOOD_RESPONSE.
        modify_inputs: Returns the input samples to use in each tick, given the DriveState and the driver's.
        modify_snapshot: Likewise for the simulator's result.
        repeat_first_trial: Repeat it after the drive, on a route that plan.json does not hold.
        get_pause_s: Returns the duration of a pause after each tick, given the DriveState, or 0 for none.
    """
    config = open_study(study_directory).session_config
    visit = open_visit(config, "P01", synthetic=True)
    sinks = []

    def get_response(trial):
        return first_response if (trial.trial, trial.attempt) == (1, 1) else GOOD_RESPONSE

    class ScriptedDriverInterface(VirtualDriverInterface):
        def read_inputs(self, state):
            world.step = lambda control, actor_states: modify_snapshot(state, step_world(control, actor_states))
            return modify_inputs(state, super().read_inputs(state))

        def present_state(self, state):
            super().present_state(state)
            if pause_s := get_pause_s(state):
                clock.pause(sinks[-1], pause_s)

    class ScriptedVisitRunner(VirtualVisitRunner):
        def _run_course(self, drive, course):
            super()._run_course(drive, course)
            if repeat_first_trial:
                repeat = replace(drive, trials=[replace(drive.trials[0], attempt=2)])
                super()._run_course(*plan_drives(config, [repeat], world, visit.design_index + 1)[0])
            return []

    def open_driver(sink):
        sinks.append(sink)
        return nullcontext(ScriptedDriverInterface(get_response, config.experiment, sink, wheel_offset_rad))

    with RunLog() as run_log, open_world(config.simulation, study_directory) as world:
        step_world = world.step
        planned_drives = plan_drives(config, visit.drives, world, visit.design_index)
        clock = PausingClock(world.tick_s)
        ScriptedVisitRunner(config, visit, world, planned_drives, clock, open_driver, run_log).run_visit()
    return list(workflows.label(study_directory).itertuples())
