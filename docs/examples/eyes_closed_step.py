"""A protocol step: rest with closed eyes, between two markers.

plugins: [eyes_closed_step.py]
experiment:
  protocol:
    - {step: eyes_closed, duration_s: 60}
    - {step: drive}
"""

from typing import Literal

from pydantic import Field

from takeover.experiment.config.steps import Step, StepPanel
from takeover.experiment.visit.visit_runner import VisitRunner
from takeover.recording.markers import CustomMarker


class EyesClosedStep(Step):
    step: Literal["eyes_closed"] = "eyes_closed"
    name: str = "eyes closed"
    duration_s: float = Field(default=60.0, gt=0)

    @property
    def panel(self) -> StepPanel:
        return StepPanel("Rest with closed eyes", "Tell the participant when the time is over.")

    def run(self, runner: VisitRunner) -> None:
        runner.wait_for_start()
        runner.show_message("Please close your eyes")
        runner.write_marker(CustomMarker(name="eyes_closed", details={"planned_s": self.duration_s}))
        runner.wait_for_duration(self.duration_s)
        runner.write_marker(CustomMarker(name="eyes_open"))
