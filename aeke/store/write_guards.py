"""Map each write to the lease that must still be held when it is committed."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol


class WriteGuard(Protocol):
    """A picklable handle to a lease, so that a worker process can check it too."""

    def covers_url(self, url: str) -> bool:
        """Return whether a write to `url` needs this lease."""

    def check_held(self) -> None:
        """Raise LeaseLostError unless the lease is still held."""


@dataclass(frozen=True)
class _Registration:
    write_guard: WriteGuard
    thread_id: int


_registrations: list[_Registration] = []


@contextmanager
def register_write_guard(write_guard: WriteGuard) -> Iterator[None]:
    """Apply `write_guard` to this process's writes, from any thread, until the block ends."""
    registration = _Registration(write_guard, threading.get_ident())
    _registrations.append(registration)
    try:
        yield
    finally:
        _registrations.remove(registration)


def find_write_guard(url: str) -> WriteGuard | None:
    """Return the newest guard that covers `url`, preferring one that this thread registered."""
    covering = [entry for entry in _registrations.copy() if entry.write_guard.covers_url(url)]
    own = [entry for entry in covering if entry.thread_id == threading.get_ident()]
    return (own or covering)[-1].write_guard if covering else None
