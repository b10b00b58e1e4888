"""Turn a write that ran out of space into an error that names the disk and the remedy."""

import errno
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from aeke.errors import AekeError
from aeke.store.location import Location

NO_SPACE_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def translate_disk_errors(target: Location | None = None) -> Iterator[None]:
    """Attribute a lack of space to `target`, or to the temporary directory if it is None."""
    try:
        yield
    except OSError as error:
        if error.errno not in NO_SPACE_ERRNOS:
            raise
        name = target or f"The temporary directory {tempfile.gettempdir()}"
        remedy = "write to another disk" if target else "set TMPDIR to a directory on another disk"
        raise AekeError(
            f"{name} cannot be written: {error.strerror}. Free some space, or {remedy}."
            " Any earlier file is unchanged."
        ) from None
