"""Files that only their owner can read, written whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

Signature = tuple[int, int, int] | None


def private_folder(path: Path) -> Path:
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    return path


@contextmanager
def replacing(path: Path, mode: int = 0o600) -> Iterator[Path]:
    """Yield a file to fill. It takes the place of `path` once it is on disk, and never if that fails."""
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=".", suffix=".partial")
    os.close(descriptor)
    draft = Path(name)
    try:
        yield draft
        draft.chmod(mode)
        _sync(draft)
        move(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def write_file(path: Path, data: bytes, mode: int = 0o600) -> None:
    with replacing(path, mode) as draft:
        draft.write_bytes(data)


def move(source: Path, target: Path) -> None:
    source.replace(target)
    _sync(target.parent)


def sweep(folder: Path) -> None:
    """Remove what a killed process was in the middle of writing."""
    for draft in list(folder.rglob(".*.partial")):
        shutil.rmtree(draft) if draft.is_dir() else draft.unlink()


def signature(path: Path) -> Signature:
    """Changes when the file does."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
