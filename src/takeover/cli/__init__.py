"""The `takeover` command. Each subcommand parses its arguments, calls one function and prints the result.

Subcommands import their implementation when they are called, so that --help starts quickly.
"""

import atexit
import gc
import io
import sys

import typer

from takeover.cli import exchange, gaze, models, studies, tables, visits
from takeover.common.errors import TakeoverError
from takeover.common.stop_signals import interrupt_on_stop_signals

app = typer.Typer(
    help="Takeover studies in automated driving, from an empty directory to a trained model and a report.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for group in (studies, exchange, visits, models, tables, gaze):
    app.add_typer(group.app)


def main() -> None:
    """Run the command in `sys.argv`. An error that the user can fix exits with status 1 and no traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # A pipe on Windows may use a code page that cannot encode a path.
        sys.stdout.reconfigure(errors="backslashreplace")
    interrupt_on_stop_signals()
    atexit.register(gc.freeze)  # Otherwise the exit spends 0.5 s on collecting the objects of imported modules.
    try:
        app()
    except TakeoverError as error:
        sys.exit(f"Error: {error}")
    except MemoryError:
        sys.exit("Error: out of memory. Close other programs, or give a shorter recording or fewer channels.")
    except OSError as error:
        sys.exit(f"Error: {error}. Check that the path can be written, is not open elsewhere, and has free space.")
