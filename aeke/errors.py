"""Errors that a user can act on. Each class has the command line's exit code."""


class AekeError(Exception):
    """The command failed. The message names the cause and the remedy."""

    exit_code = 3
    command_message: str | None = None  # the message with CLI options instead of Python keywords


class HeldBackError(AekeError):
    """A version was computed, but a quality gate prevented its publication."""

    exit_code = 1


class InputError(AekeError, ValueError):
    """A file, an option or the installation is invalid."""

    exit_code = 2


class UnavailableError(AekeError):
    """A retry may succeed: a lock is held, or a cluster is unreachable."""

    exit_code = 75


class LeaseLostError(UnavailableError):
    """This command's lease on the workspace expired, or another command took it."""


class UnsupportedStoreError(InputError):
    """The file system at `url` cannot hold a workspace. `fault` is a clause that says why."""

    def __init__(self, fault: str, url: str = "") -> None:
        super().__init__(fault, url)
        self.fault, self.url = fault, url

    def __str__(self) -> str:
        return (
            f"{self.url}: this file system {self.fault}. A workspace needs atomic and exclusive "
            "writes. Put it on a disk with hard links, or on an object store with conditional "
            "writes, such as S3."
        )


def require(condition: bool, message: str) -> None:
    """Raise InputError with `message` unless `condition` is true."""
    if not condition:
        raise InputError(message)


def check_top(top: int | None) -> None:
    """Raise InputError unless the row limit `top` is None or positive."""
    require(top is None or top >= 1, f"top must be at least 1, got {top}")
