"""The `models` section of study.yaml."""

from collections import Counter
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from takeover.recording.roles import SENSOR_ROLES
from takeover.study.settings import Settings, format_suggestion


def list_input_roles() -> list[str]:
    """Return the sensor roles that can be a model's input. The order, IMU first, is that of a network's inputs."""
    names = [name for name, role in SENSOR_ROLES.items() if role.band is not None]
    return sorted(names, key=lambda name: name != "imu")


def _check_input_role(name: str) -> str:
    if name not in list_input_roles():
        raise ValueError(f"{name!r} is not a role that a model can read. {format_suggestion(name, list_input_roles())}")
    return name


InputRoleName = Annotated[str, AfterValidator(_check_input_role)]
TargetName = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]*$")]
NdrtsByClass = Annotated[dict[str, list[str]], Field(min_length=2)]
RESERVED_TARGET_NAMES = ("participant", "domain", "tot", "act")


class ModelSettings(Settings):
    preset: Literal["short", "default", "paper"] = "default"
    folds: int = Field(default=5, ge=2, le=100)
    window_s: float | None = Field(default=None, ge=1, le=30, multiple_of=0.5)  # Overrides the preset's window.

    # Read by the cognitive-load and drowsiness datasets only.
    signals: list[InputRoleName] = Field(default_factory=list)  # Empty selects all.
    resting_baseline: bool = False
    targets: dict[TargetName, NdrtsByClass] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check_targets(self) -> Self:
        for target, classes in self.targets.items():
            if target in RESERVED_TARGET_NAMES:
                raise ValueError(f"the target name {target!r} is reserved. Rename the target.")
            for ndrt, count in Counter(ndrt for ndrts in classes.values() for ndrt in ndrts).items():
                if count > 1:
                    raise ValueError(f"the target {target!r} lists the NDRT {ndrt!r} {count} times. List it once.")
        return self
