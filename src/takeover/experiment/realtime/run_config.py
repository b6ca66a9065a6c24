"""The parameters of a real-time run."""

from pathlib import Path
from typing import NamedTuple


class RunConfig(NamedTuple):
    """Is passed to the child processes, which load the study themselves because a lab's hazards cannot be pickled."""

    study_directory: Path
    simulator: str
    participant: str
    design_index: int
    virtual: bool
    font: str | None
    pilot: bool
    solo: bool
    token: str  # in the URLs of the participant's pages
    replaces: str | None = None  # the dropout whose design index this participant takes
