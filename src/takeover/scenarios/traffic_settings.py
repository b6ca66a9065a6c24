"""The traffic of one trial: its density, and the arrangement of the next lane at the TOR."""

from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field, ValidationError, ValidatorFunctionWrapHandler, WrapValidator, model_validator

from takeover.study.settings import Settings

if TYPE_CHECKING:
    from takeover.simulation.roads.network import RoadNetwork

MAX_VEHICLES_PER_KM = 50
MIN_GAP_M = 10
MAX_GAP_M = 300
MIN_GAP_S = 0.5
MAX_GAP_S = 8

DENSITY_RANGE_M = 200.0  # The density at a TOR counts the vehicles this far ahead of the ego and behind it.
# A free lane has no vehicle within the longer of these, ahead or behind.
FREE_TIME_S = 3.0
MIN_FREE_DISTANCE_M = 50.0


def compute_free_distance_m(speed_mps: float) -> float:
    return max(FREE_TIME_S * speed_mps, MIN_FREE_DISTANCE_M)


class LaneGap(Settings):
    """A gap between two vehicles, from bumper to bumper, with the ego beside its middle."""

    gap_m: float | None = Field(default=None, ge=MIN_GAP_M, le=MAX_GAP_M)
    gap_s: float | None = Field(default=None, ge=MIN_GAP_S, le=MAX_GAP_S)  # at the ego's speed

    @model_validator(mode="after")
    def _validate_one_unit(self) -> Self:
        if (self.gap_m is None) == (self.gap_s is None):
            raise ValueError("give either gap_m or gap_s.")
        return self

    def compute_length_m(self, speed_mps: float) -> float:
        return self.gap_m or (self.gap_s or 0.0) * speed_mps


def _validate_next_lane(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
    """Replace the error of each member of the union with one that lists them all."""
    try:
        return handler(value)
    except ValidationError:
        raise ValueError(
            f"next_lane must be free, blocked, {{gap_m: {MIN_GAP_M} to {MAX_GAP_M}}} or "
            f"{{gap_s: {MIN_GAP_S} to {MAX_GAP_S}}}, got {value!r}."
        ) from None


VehiclesPerKm = Annotated[float, Field(ge=0, le=MAX_VEHICLES_PER_KM)]
NextLane = Annotated[Literal["free", "blocked"] | LaneGap, WrapValidator(_validate_next_lane)]


class TrafficSettings(Settings):
    """None leaves that property uncontrolled."""

    vehicles_per_km: VehiclesPerKm | None = None  # per lane, in the ego's direction
    next_lane: NextLane | None = None

    @model_validator(mode="after")
    def _validate_next_lane_has_vehicles(self) -> Self:
        if self.vehicles_per_km == 0 and self.next_lane not in (None, "free"):
            raise ValueError(
                "next_lane needs vehicles, but vehicles_per_km is 0. Raise vehicles_per_km, or set next_lane to free."
            )
        return self

    @property
    def is_empty(self) -> bool:
        """Whether the only requirement is a road without vehicles."""
        return self.vehicles_per_km == 0 and self.next_lane is None

    def needs_flow(self, network: RoadNetwork) -> bool:
        """On a map with one lane each way, the cars of `traffic_per_min` leave the road empty instead."""
        if self.is_empty:
            return network.has_parallel_lanes
        return self.vehicles_per_km is not None or self.next_lane is not None
