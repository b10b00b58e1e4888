"""The `aeke` program: its commands, and the exit code of each exception."""

import gc
import signal
import sys
import traceback
from collections.abc import Callable, Sequence
from types import FrameType
from typing import Annotated, NoReturn

import typer

from aeke import __version__, progress
from aeke.cli import (
    audit,
    benchmark,
    curation,
    history,
    judge,
    prediction,
    reading,
    refinement,
    refresh,
    report,
)
from aeke.cli.arguments import StrictCommand
from aeke.cli.redaction import redact_stderr
from aeke.cli.streams import guard_streams
from aeke.cli.text import escape_text
from aeke.engines.libraries import configure_libraries
from aeke.errors import AekeError

CLOSED_PIPE = 141  # 128 + SIGPIPE, as a shell reports it

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
COMMANDS: tuple[Callable[..., None], ...] = (
    *(audit.audit, audit.prepare, audit.train, audit.score),
    *(reading.export, reading.info, reading.explain, prediction.predict),
    *(report.report, report.serve, curation.sample, curation.review),
    *(judge.judge, refinement.refine),
    *(refresh.refresh, refresh.nightly),
    *(history.diff, history.versions, history.accept, history.rollback, history.prune),
    *(benchmark.corrupt, benchmark.evaluate),
)
for command in COMMANDS:
    app.command(cls=StrictCommand)(command)


def _print_version(is_given: bool) -> None:
    if is_given:
        print(f"aeke {__version__}")
        raise typer.Exit


@app.callback()
def aeke(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the release and exit.")
    ] = False,
) -> None:
    """Find the wrong facts in a knowledge graph."""
    if sys.stderr.isatty():
        from aeke.cli.progress_bars import ProgressBarReporter

        progress.set_reporter(ProgressBarReporter())


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    with guard_streams() as stdout, redact_stderr(), configure_libraries():
        exit_code = _run_command(arguments)
        stdout.flush()
        if isinstance(stdout.error, BrokenPipeError):
            exit_code = exit_code or CLOSED_PIPE
        elif stdout.error:
            _print_error(f"Cannot write to stdout: {stdout.error}")
            exit_code = exit_code or AekeError.exit_code
    sys.exit(exit_code)


def _run_command(arguments: Sequence[str] | None) -> int:
    """Return the exit code, having printed any error."""
    signal_numbers: list[int] = []

    def raise_interrupt(number: int, frame: FrameType | None) -> NoReturn:
        # Recorded here, because some libraries convert an interrupt into their own errors.
        signal_numbers.append(number)
        raise KeyboardInterrupt

    gc.set_threshold(100_000)  # the default makes the imports of large libraries slow
    signal.signal(signal.SIGINT, raise_interrupt)
    signal.signal(signal.SIGTERM, raise_interrupt)
    try:
        app(arguments, prog_name="aeke")
    except BaseException as exception:
        if signal_numbers:
            _print_error("Stopped. Run the same command again to resume.")
            return 128 + signal_numbers[0]
        return _report_exception(exception)
    return 0


def _report_exception(exception: BaseException) -> int:
    """Print the message or the traceback of `exception`, and return its exit code."""
    if isinstance(exception, SystemExit):
        if not isinstance(exception.__context__, BrokenPipeError):
            return int(exception.code or 0)
        # typer turns any broken pipe or socket into exit code 1, which here means a failed gate.
        exception = exception.__context__
    if isinstance(exception, AekeError):
        _print_error(exception.command_message or str(exception))
        return exception.exit_code
    if not isinstance(exception, OSError | MemoryError):
        traceback.print_exception(exception)
    _print_error(f"{type(exception).__name__}: {exception}")
    return AekeError.exit_code


def _print_error(message: str) -> None:
    print("aeke:", "\n".join(map(escape_text, message.split("\n"))), file=sys.stderr)
