"""Report progress and the estimated remaining time on stderr."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

Advance = Callable[[float], None]


class Reporter:
    """Writes plain lines, for logs. On a terminal the command line uses progress bars instead."""

    seconds_between_lines = 10.0

    def log_message(self, message: str) -> None:
        print(message, file=sys.stderr, flush=True)

    @contextmanager
    def track_task(self, name: str, total: float, done: float) -> Iterator[Advance]:
        start_time = last_report_time = time.monotonic()
        initial_done = done

        def advance(amount: float) -> None:
            nonlocal done, last_report_time
            done += amount
            now = time.monotonic()
            if now - last_report_time >= self.seconds_between_lines and initial_done < done < total:
                last_report_time = now
                remaining = timedelta(
                    seconds=round((now - start_time) * (total - done) / (done - initial_done))
                )
                self.log_message(f"{name}: {done / total:.0%}, about {remaining} left")

        yield advance


class Silent(Reporter):
    def log_message(self, message: str) -> None:
        pass


_reporter = Reporter()


def set_reporter(reporter: Reporter) -> None:
    """Install `reporter` for the whole process."""
    global _reporter
    _reporter = reporter


def log_message(message: str) -> None:
    _reporter.log_message(message)


@contextmanager
def track_task(name: str, total: float, done: float = 0) -> Iterator[Advance]:
    """Yield a function to call with each finished amount, in the units of `total` and `done`."""
    with _reporter.track_task(name, total, done) as advance:
        yield advance
