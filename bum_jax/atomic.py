"""Writing files and folders so that a crash leaves the old state or the new, never half."""

import contextlib
import errno
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from bum_jax.errors import RunError

STAGING_PREFIX = ".writing-"


@contextlib.contextmanager
def atomically(destination: Path) -> Iterator[Path]:
    """Yields a path to create; it becomes `destination` if the block ends well."""
    with naming_write_errors(destination):
        destination.parent.mkdir(parents=True, exist_ok=True)
        staging = Path(tempfile.mkdtemp(prefix=STAGING_PREFIX, dir=destination.parent))
        try:
            draft = staging / destination.name
            yield draft
            for file in [draft, *draft.rglob("*")]:
                if file.is_file():
                    with file.open("r+b") as written:
                        os.fsync(written.fileno())
            draft.replace(destination)
        finally:
            shutil.rmtree(staging, ignore_errors=True)


@contextlib.contextmanager
def naming_write_errors(destination: Path) -> Iterator[None]:
    """Turns a full disk, whose `OSError` names no file, into a message that says what to do."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise RunError(
            f"Could not write {destination}: {error.strerror}. What was saved before is kept. "
            "Free some space, then run the same command again."
        ) from error
