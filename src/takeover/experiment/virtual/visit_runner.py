"""Runs a visit in virtual time: in one process, and as fast as it can be computed."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack

from takeover.common.run_log import RunLog
from takeover.experiment.config.session_config import SessionConfig
from takeover.experiment.session.interfaces import Clock, PredictorFactory
from takeover.experiment.session.loop import Session
from takeover.experiment.virtual.participant import VirtualParticipant, get_virtual_lab
from takeover.experiment.visit.run_metadata import start_run
from takeover.experiment.visit.visit import PlannedDrive, Visit
from takeover.experiment.visit.visit_runner import ActiveRecording, VisitRunner
from takeover.recording.gaze_buffer import GazeBufferingSink
from takeover.recording.streams import Sink
from takeover.recording.verification import TELEMETRY_BATCH_S
from takeover.recording.xdf_writer import XdfWriter
from takeover.simulation.world import World

TELEMETRY_CHUNK_S = TELEMETRY_BATCH_S / 2  # Fewer chunks are faster to write and to read. A stall lengthens one.


class VirtualVisitRunner(VisitRunner):
    """`open_participant` is called with the recording's sink when the run has been created."""

    def __init__(
        self,
        config: SessionConfig,
        visit: Visit,
        world: World,
        planned_drives: Sequence[PlannedDrive],
        clock: Clock,
        open_participant: Callable[[Sink], AbstractContextManager[VirtualParticipant]],
        run_log: RunLog,
        create_predictor: PredictorFactory | None = None,
    ) -> None:
        super().__init__(config, visit, world, planned_drives, clock)
        self._open_participant = open_participant
        self._run_log = run_log
        self._create_predictor = create_predictor

    def _rest_for(self, duration_s: float) -> None:
        participant = self._get_recording().virtual_participant
        end_s = self._clock.get_time_s() + duration_s
        while self._clock.tick() < end_s:
            if participant:
                participant.rest_until(self._clock.get_time_s())

    def _start_recording(self, stack: ExitStack) -> ActiveRecording:
        lab = get_virtual_lab(self.config, self.visit.design_index)
        time_s = self._clock.get_time_s()
        run = start_run(self.config, self.visit, self._planned_drives, time_s, real_time=False, lab=lab and lab.name)
        self._run_log.start_storing(run.path)
        writer = stack.enter_context(XdfWriter(run.recording_path, synthetic=True, identity=run.identity))
        predictor = self._create_predictor(writer) if self._create_predictor else None
        sink: Sink = predictor or writer
        participant = stack.enter_context(self._open_participant(GazeBufferingSink(sink, self._gaze_buffer)))
        arguments = (self._world, participant, self._clock, sink, self.config.experiment, self.visit.participant)
        if predictor:  # It must get the telemetry as often as a monitor does.
            session = Session(*arguments, predictor.get_predictions)
        else:
            session = Session(*arguments, flush_interval_ticks=round(TELEMETRY_CHUNK_S / self._world.tick_s))
        return ActiveRecording(sink, stack.enter_context(session), participant)
