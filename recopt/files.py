"""Write a file whole or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from recopt.errors import SpecError

Destination = str | os.PathLike[str]


def require_parent(path: Path) -> None:
    """Raise unless the folder that `path` lies in exists."""
    if not path.parent.is_dir():
        raise SpecError(f"The folder {path.parent} does not exist. Create it, or choose another.")


@contextmanager
def errors_naming(target: Path) -> Iterator[None]:
    """Let an `OSError` name `target`, where it would name a scratch file, or none."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(target)) from error


def checked_destination(path: Destination) -> Path:
    """`path` with ~ expanded, if it names a file in a folder that exists."""
    target = Path(path).expanduser()
    if target.is_dir():
        raise SpecError(f"{target} is a folder. Name a file in it.")
    require_parent(target)
    return target


@contextmanager
def replacing(path: Destination) -> Iterator[Path]:
    """A scratch file that takes the place of `path` if the block ends well."""
    target = checked_destination(path).resolve()
    scratch = target.with_name(f".recopt-{uuid.uuid4().hex[:12]}.tmp")
    try:
        with errors_naming(target):
            scratch.touch()
            if target.exists():
                shutil.copymode(target, scratch)
            yield scratch
            with scratch.open("rb+") as written:
                os.fsync(written.fileno())
            scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)
