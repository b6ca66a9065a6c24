"""Turns recordings into labels: TOT, ACT, phases and the other measures of each trial."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from takeover.labeling.attempts import Attempt
    from takeover.labeling.measures.definition import Measure
    from takeover.labeling.measures.reporting import Reporting
    from takeover.labeling.measures.surrogate_safety import act, act_file

__all__ = ["Attempt", "Measure", "Reporting", "act", "act_file"]

_MODULES = {
    "Attempt": "attempts",
    "Measure": "measures.definition",
    "Reporting": "measures.reporting",
    "act": "measures.surrogate_safety",
    "act_file": "measures.surrogate_safety",
}


def __getattr__(name: str) -> Any:
    """Import a public name on first use: loading Numba takes longer than `takeover label` with a valid cache."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
