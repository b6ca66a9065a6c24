"""The result of a preflight check."""

from typing import Literal, NamedTuple

CheckStatus = Literal["ok", "note", "FAIL"]


class CheckResult(NamedTuple):
    """One row of `takeover check`."""

    part: str  # such as "screen" or "frame rate"
    status: CheckStatus
    detail: str  # what was found, and the fix if the check failed
