"""Progress bars on standard error."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.markup import escape
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn, track


def track_progress[T](items: Iterable[T], description: str, total: int | None = None) -> Generator[T]:
    """Yield `items` under a progress bar. `total` is needed only if `items` has no length."""
    yield from track(items, escape(description), total=total, console=Console(stderr=True))


@contextmanager
def show_elapsed_time(description: str) -> Iterator[None]:
    """In a terminal, show an indeterminate progress bar while the block runs. For work without countable steps."""
    console = Console(stderr=True)
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        progress.add_task(description, total=None)
        yield
