"""Writing files and folders so that a crash leaves the old state or the new, never half."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

STAGING_PREFIX = ".writing-"


@contextlib.contextmanager
def atomically(destination: Path) -> Iterator[Path]:
    """Yields a path to create; it becomes `destination` if the block ends well."""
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
