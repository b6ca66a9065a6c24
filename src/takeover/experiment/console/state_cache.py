"""Holds the latest messages of the other processes for the console's routes."""

import threading
import uuid
from dataclasses import dataclass, field

from takeover.experiment.console.signal_preview import SignalPreviewBuffer
from takeover.experiment.console.state import ConsoleState, CourseMap
from takeover.experiment.visit.outcomes import TrialOutcome, list_outcomes
from takeover.recording.markers import Marker, TrialEndMarker, TrialStartMarker


@dataclass
class StateCache:
    """The console process's main thread writes it, and the web server's threads read it."""

    state: ConsoleState | None = None
    course_map: CourseMap | None = None
    map_count: int = 0  # The page fetches the map again when this changes.
    signal_previews: SignalPreviewBuffer = field(default_factory=SignalPreviewBuffer)
    outcomes: list[TrialOutcome] = field(default_factory=list)  # of this run
    process_id: str = field(default_factory=lambda: uuid.uuid4().hex)  # The page detects a restart by it.
    has_page: bool = False  # whether a console has polled the state
    ending_served: threading.Event = field(default_factory=threading.Event)
    _attempt_markers: list[Marker] = field(default_factory=list)

    def add_marker(self, marker: Marker) -> None:
        """Append to `outcomes` if `marker` ends an attempt. Markers of different processes may be out of order."""
        if isinstance(marker, TrialStartMarker):
            self._attempt_markers = []
        self._attempt_markers.append(marker)
        if isinstance(marker, TrialEndMarker):
            self.outcomes += list_outcomes(sorted(self._attempt_markers, key=lambda other: other.time_s))
