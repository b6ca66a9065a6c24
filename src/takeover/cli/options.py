"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

StudyDirectory = Annotated[Path, typer.Argument(metavar="DIR", help="The study directory.")]
Participant = Annotated[str, typer.Argument(help="The participant's pseudonym, such as P01.")]
InputFile = Annotated[Path, typer.Argument(metavar="FILE", help="The file to read.")]
Seed = Annotated[int, typer.Option(min=0, help="The random seed. The same seed gives the same data.")]
Simulator = Annotated[str | None, typer.Option(help="builtin or carla. Overrides the simulator in study.yaml.")]
SampleRate = Annotated[float | None, typer.Option(help="The sample rate in Hz of a table without a time column.")]
