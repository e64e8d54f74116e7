"""Getting a catalog file: the user's copy under `$BUM_DATA_DIR`, or a checked download."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from bum_jax.cache import cache_dir
from bum_jax.errors import UserError

_TIMEOUT_SECONDS = 30


class Remote(NamedTuple):
    """A file's place under `$BUM_DATA_DIR`, its mirrors, and its MD5 or SHA-256 if published."""

    path: str
    urls: tuple[str, ...]
    checksum: str | None


def data_dir() -> Path | None:
    root = os.environ.get("BUM_DATA_DIR")
    return Path(root).expanduser() if root else None


def own_copy(*paths: str) -> Path | None:
    """The first of `paths` that exists under `$BUM_DATA_DIR`."""
    root = data_dir()
    return next((root / path for path in paths if root and (root / path).exists()), None)


def manual_place(path: str) -> str:
    """Where the user should put a file, for messages."""
    root = data_dir()
    return str(root / path) if root else f"$BUM_DATA_DIR/{path} and set BUM_DATA_DIR"


def obtain(remote: Remote) -> Path:
    """The user's copy, else an earlier download, else a new one."""
    destination = own_copy(remote.path) or cache_dir("downloads") / remote.path
    if destination.exists():
        return destination
    from http.client import HTTPException

    failures = []
    for url in remote.urls:
        try:
            with staged(destination) as partial:
                _download(url, partial, remote.checksum)
            return destination
        except (OSError, HTTPException) as error:
            failures.append(f"{url}: {getattr(error, 'reason', error)}")
    raise UserError(
        f"Cannot download {remote.path} ({'; '.join(failures)}). "
        f"Put a copy at {manual_place(remote.path)}."
    )


@contextmanager
def staged(destination: Path) -> Iterator[Path]:
    """A path to write a file or folder at, which becomes `destination` only once complete."""
    root = cache_dir("")
    root.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=root, prefix="partial-") as scratch:
        partial = Path(scratch) / destination.name
        yield partial
        destination.parent.mkdir(parents=True, exist_ok=True)
        if not destination.is_dir():  # another process may have finished first
            partial.replace(destination)


def fingerprint(*files: Path) -> str:
    """Changes when a file does, to key what is derived from the files."""
    facts = [(str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


def _download(url: str, file: Path, checksum: str | None) -> None:
    from urllib.request import urlopen

    from tqdm import tqdm

    with urlopen(url, timeout=_TIMEOUT_SECONDS) as response, file.open("wb") as output:
        size = response.length
        with tqdm.wrapattr(response, "read", size, desc=file.name, disable=None) as source:
            shutil.copyfileobj(source, output)
    if size is not None and file.stat().st_size != size:
        raise OSError(f"the download stopped at {file.stat().st_size} of {size} bytes")
    if checksum is not None:
        with file.open("rb") as content:
            found = hashlib.file_digest(content, "md5" if len(checksum) == 32 else "sha256")
        if found.hexdigest() != checksum:
            raise OSError(f"its checksum is {found.hexdigest()}, not {checksum}")
