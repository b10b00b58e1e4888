"""Report progress with progress bars, on a terminal."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress, ProgressColumn, TimeElapsedColumn

from aeke.cli.text import escape_text
from aeke.progress import Advance, Reporter


class ProgressBarReporter(Reporter):
    def __init__(self) -> None:
        self._console = Console(stderr=True)

    def log_message(self, message: str) -> None:
        self._console.out(escape_text(message), highlight=False)

    @contextmanager
    def track_task(self, name: str, total: float, done: float) -> Iterator[Advance]:
        columns: list[str | ProgressColumn] = [*Progress.get_default_columns(), "left,"]
        columns += [TimeElapsedColumn(), "so far"]
        with Progress(
            *columns,
            console=self._console,
            transient=True,
            redirect_stdout=False,
            refresh_per_second=4,
        ) as bar:
            task = bar.add_task(name, total=total, completed=int(done))
            yield lambda amount: bar.advance(task, amount)
