"""A single-writer lease. It expires, so that a crashed writer does not block others."""

import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from aeke.errors import AekeError, LeaseLostError, UnavailableError
from aeke.store.location import Location
from aeke.store.write_guards import register_write_guard

LEASE_SECONDS = 120.0
RENEWALS_PER_LEASE = 6
# A holder lets the commands that it starts write too, by giving them its lease's name in this.
LEASE_VARIABLE = "AEKE_LEASE"

# The names of this process's leases, and when each expires unless it is renewed again.
_expiry_times: dict[str, float] = {}


@dataclass(frozen=True)
class Lease:
    """The write guard of the writes under `root`, in the holder and in its worker processes."""

    directory: Location
    number: int
    name: str
    root: Location
    margin_seconds: float  # writes stop this long before expiry, for latency and clock skew

    @property
    def file(self) -> Location:
        return self.directory.locate_entry(self.number)

    def covers_url(self, url: str) -> bool:
        is_lease_file = f"{url}/".startswith(f"{self.directory.url}/")
        return f"{url}/".startswith(f"{self.root.url}/") and not is_lease_file

    def check_held(self) -> None:
        if self.name in _expiry_times:  # the holder knows this even when the store is unreachable
            self._check_expiry(_expiry_times[self.name])
        record = _read_record(self.file)
        if record.get("name") != self.name:
            raise self._build_error("another command took it")
        self._check_expiry(record["expires"])
        # A successor creates its own file before it removes this one.
        for number, file in self.directory.list_numbered_entries().items():
            later_record = _read_record(file) if number > self.number else {}
            if later_record and later_record.get("parent") != self.name:
                raise self._build_error("another command took it")

    def _check_expiry(self, expiry_time: float) -> None:
        if expiry_time - self.margin_seconds < time.time():
            raise self._build_error("it was not renewed in time")

    def _build_error(self, cause: str) -> LeaseLostError:
        return LeaseLostError(
            f"This command lost its lease on {self.root}: {cause}. It stopped writing. "
            "Run it again to resume from the last completed stage."
        )


@contextmanager
def hold_lease(directory: Location, root: Location | None = None) -> Iterator[str]:
    """Hold the lease in `directory`, renewing it in the background. Yields its name.

    Once it is lost, each write under `root` raises LeaseLostError. Leases are numbered and created
    exclusively, so of two writers that both find the last one expired, only one gets the next.
    """
    name = uuid.uuid4().hex
    renewal_interval = LEASE_SECONDS / RENEWALS_PER_LEASE
    _expiry_times[name] = time.time() + LEASE_SECONDS
    try:
        number = _acquire_lease(directory, name)
        lease = Lease(directory, number, name, root or directory, renewal_interval)
        with _renew_in_background(lease, renewal_interval), register_write_guard(lease):
            yield name
    finally:
        del _expiry_times[name]


@contextmanager
def _renew_in_background(lease: Lease, interval_seconds: float) -> Iterator[None]:
    finished = threading.Event()
    # The parent is fixed at acquisition: a holder later puts its own name in the variable.
    parent = os.environ.get(LEASE_VARIABLE)

    def renew_until_finished() -> None:
        while not finished.wait(interval_seconds):
            try:
                lease.check_held()
                record = _build_record(lease.name, LEASE_SECONDS, parent)
                lease.file.write_json(record)
            except LeaseLostError:
                return
            except Exception:  # the next renewal may succeed, whatever the client raised
                continue
            _expiry_times[lease.name] = record["expires"]

    renewer = threading.Thread(target=renew_until_finished, daemon=True)
    renewer.start()
    try:
        yield
    finally:
        finished.set()
        renewer.join()
        with suppress(Exception):  # it expires by itself, and an earlier error matters more
            if _read_record(lease.file).get("name") == lease.name:
                lease.file.write_json(_build_record(lease.name, -LEASE_SECONDS, parent))


def _read_record(file: Location) -> dict[str, Any]:
    """Return the contents of a lease file, or an empty dict if it was removed."""
    try:
        return file.read_json()
    except FileNotFoundError:
        return {}


def _acquire_lease(directory: Location, name: str) -> int:
    lease_files, expired_files = directory.list_numbered_entries(), []
    number = max(lease_files, default=0)
    busy_message = "Another command is writing to this workspace"
    try:
        for lease in lease_files.values():
            if not _is_live(record := lease.read_json()):
                expired_files.append(lease)
            elif record.get("name", "") != os.environ.get(LEASE_VARIABLE):
                raise UnavailableError(
                    f"{busy_message} (process {record['pid']} on {record['host']}). "
                    "Try again when it has finished."
                )
        lease_file = directory.locate_entry(number + 1)
        record = _build_record(name, LEASE_SECONDS, os.environ.get(LEASE_VARIABLE))
        lease_file.write_json(record, exclusive=True)
    except (FileExistsError, FileNotFoundError):
        raise UnavailableError(f"{busy_message}. Try again when it has finished.") from None
    except ValueError:
        raise AekeError(f"{lease} is damaged. Remove it, if no other command runs.") from None
    if max(directory.list_numbered_entries()) != number + 1:
        lease_file.remove()
        raise UnavailableError(f"{busy_message}. Try again when it has finished.")
    for lease in expired_files:
        lease.remove()
    return number + 1


def _build_record(name: str, seconds: float, parent: str | None = None) -> dict[str, Any]:
    """`parent` names the lease whose holder started this command."""
    # Containers can share a host name, and yet not see each other's processes.
    processes = os.path.realpath(Path("/proc/self/ns/pid")).rpartition("/")[2]
    process_scope = {"host": socket.gethostname(), "processes": processes}
    holder = {"name": name, "parent": parent, "pid": os.getpid()}
    return process_scope | holder | {"expires": time.time() + seconds}


def _is_live(record: dict[str, Any]) -> bool:
    own_record = _build_record("", 0)
    if record["expires"] < own_record["expires"]:
        return False
    if os.name == "posix" and all(record[key] == own_record[key] for key in ("host", "processes")):
        if record["pid"] == own_record["pid"]:  # on a full disk, the release may have failed
            return record.get("name") in _expiry_times
        try:
            os.kill(record["pid"], 0)
        except ProcessLookupError:
            return False
        except PermissionError:
            pass
    return True
