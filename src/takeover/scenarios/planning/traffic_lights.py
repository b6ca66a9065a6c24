"""Plans the traffic lights to change ahead of the ego, so that it always arrives on green."""

from takeover.scenarios.planning.course import TrafficLightChange
from takeover.simulation.roads.network import RoadNetwork
from takeover.simulation.roads.route import Route
from takeover.simulation.world import TrafficLightState

# Before the ego enters the junction, the other phase turns amber, and then the ego's turns green.
AMBER_LEAD_S = 15.0
GREEN_LEAD_S = 12.0
HOLD_S = 2.0  # After the ego has entered a junction, its lights do not change for this long.


def plan_traffic_lights(network: RoadNetwork, route: Route) -> list[TrafficLightChange]:
    """Return the changes in route order. Every junction starts in phase 0."""
    changes = []
    phases: dict[str, int] = {}
    hold_until_s: dict[str, float] = {}
    for entry_m, lane in route.list_junction_entries():
        junction = lane.junction
        if junction is None or junction not in network.signalised_junctions:
            continue
        phase = network.get_signal_phase(lane)
        entry_s = route.get_time_s(entry_m)
        if phase != phases.get(junction, 0):
            for lead_s, state in (
                (AMBER_LEAD_S, TrafficLightState(1 - phase, amber=True)),
                (GREEN_LEAD_S, TrafficLightState(phase)),
            ):
                change_s = max(entry_s - lead_s, hold_until_s.get(junction, 0.0))
                changes.append(TrafficLightChange(route.get_position_m(change_s), junction, state))
        phases[junction] = phase
        hold_until_s[junction] = entry_s + HOLD_S
    return sorted(changes, key=lambda change: change.at_m)
