"""The locations of the repository and of the public data sets."""

from pathlib import Path

REPOSITORY_ROOT = Path(__file__).parents[1]
DATA_DIRECTORY = REPOSITORY_ROOT.parent / "shared" / "data"
TOWN04_PATH = DATA_DIRECTORY / "maps" / "Town04.xodr"
