"""Phrases for the methods text that describe one trial's traffic and visibility."""

from takeover.scenarios.traffic_settings import LaneGap, TrafficSettings
from takeover.simulation.weather import VisibilitySettings

WEATHER_PHRASES = {"fog": "in fog", "night": "at night", "rain": "in rain"}


def describe_traffic(traffic: TrafficSettings, traffic_per_min: float) -> str:
    if traffic.vehicles_per_km is None:
        phrase = f"{traffic_per_min:g} vehicles a minute"
    else:
        phrase = f"{traffic.vehicles_per_km:g} vehicles per km and lane in the driver's direction"
    match traffic.next_lane:
        case LaneGap(gap_m=gap_m, gap_s=gap_s):
            length = f"{gap_m:g} m" if gap_m else f"{gap_s:g} s"
            return f"{phrase} with a gap of {length} in the next lane at the TOR"
        case str(state):
            return f"{phrase} with the next lane {state} at the TOR"
    return phrase


def describe_visibility(visibility: VisibilitySettings) -> str:
    visibility_m = visibility.get_visibility_m()
    if visibility_m is None:
        return "in clear daylight"
    return f"{WEATHER_PHRASES[visibility.weather]} with a visibility of {visibility_m:g} m"
