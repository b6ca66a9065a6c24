"""The tokens and ports of a study's URLs. They are stored, so that a page reconnects after its server restarts.

A token is a secret, so the files are outside raw/ and derived/: in .links/, readable only by their owner.
"""

import json
import logging
import secrets
import socket
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Literal, get_args

from filelock import FileLock

from takeover.common.atomic_files import write_atomically
from takeover.common.errors import TakeoverError

LINK_DIRECTORY = ".links"
STUDY_LINK_NAME = "_study"  # No participant's name starts with an underscore.
TOKEN_BYTES = 16
OWNER_ONLY_MODE = 0o700

Role = Literal["run", "review"]

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Link:
    study_directory: str  # A copy of the study must not accept the original's tokens.
    token: str
    port: int = 0


class LinkStore:
    """The links of the command `role` in one study. A `participant` of None selects the link of the whole study."""

    def __init__(self, study_directory: Path, role: Role) -> None:
        self._study_directory = study_directory.resolve()
        self._directory = self._study_directory / LINK_DIRECTORY / role

    def get_token(self, participant: str | None) -> str:
        """Return the token of `participant`, which the first call creates."""
        with self._hold_lock():
            return self._read_or_create_link(participant).token

    def find_participant(self, token: str) -> str | None:
        """Return the participant whose token is `token`, or None if there is none."""
        for path in self._directory.glob("[!._]*.json"):
            link = self._read_link(path)
            if link and secrets.compare_digest(link.token.encode(), token.encode()):
                return path.stem
        return None

    def create_listener(self, participant: str | None, port: int, *, tablet: bool) -> socket.socket:
        """As `web.create_listener`, but `port` 0 selects the previous port of this link if it is free."""
        from takeover.common.web import create_listener  # `erase_links` does not need the web framework.

        with self._hold_lock():
            link = self._read_or_create_link(participant)
            listener = None
            if link.port and not port:
                try:
                    listener = create_listener(link.port, tablet=tablet)
                except TakeoverError:
                    logger.warning("Warning: port %d is in use, so pages that are open cannot reconnect.", link.port)
            listener = listener or create_listener(port, tablet=tablet)
            self._write_link(participant, replace(link, port=listener.getsockname()[1]))
            return listener

    def _hold_lock(self) -> FileLock:
        root_directory = self._directory.parent
        try:
            root_directory.mkdir(OWNER_ONLY_MODE, exist_ok=True)
            (root_directory / ".gitignore").write_text("*\n", encoding="utf-8")
        except OSError as error:
            raise TakeoverError(f"{root_directory} cannot be written: {error.strerror}.") from None
        return FileLock(root_directory / ".lock")

    def _get_path(self, participant: str | None) -> Path:
        return self._directory / f"{participant or STUDY_LINK_NAME}.json"

    def _read_link(self, path: Path) -> _Link | None:
        """Return None if the file is missing, damaged or copied from another study directory."""
        with suppress(OSError, ValueError, TypeError):
            link = _Link(**json.loads(path.read_bytes()))
            if link.study_directory == str(self._study_directory):
                return link
        return None

    def _read_or_create_link(self, participant: str | None) -> _Link:
        link = self._read_link(self._get_path(participant))
        if link is None:
            link = _Link(str(self._study_directory), secrets.token_urlsafe(TOKEN_BYTES))
            self._write_link(participant, link)
        return link

    def _write_link(self, participant: str | None, link: _Link) -> None:
        with write_atomically(self._get_path(participant)) as path:
            path.write_text(json.dumps(asdict(link)), encoding="utf-8")


def erase_links(study_directory: Path, participant: str) -> None:
    """Delete the links of `participant`, so that none of their URLs opens again."""
    for role in get_args(Role):
        (study_directory / LINK_DIRECTORY / role / f"{participant}.json").unlink(missing_ok=True)
