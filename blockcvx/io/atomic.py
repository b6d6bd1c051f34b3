"""Write a file so that readers see its old content or its new content, never a part."""

import errno
import io
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from blockcvx.errors import InputError

File = str | os.PathLike[str]


@contextmanager
def atomic_write(file: File) -> Iterator[BinaryIO]:
    """Yield an open binary file that replaces `file` when the block ends without an error.

    A new file gets the permissions that `open` would give it. An old one keeps its own, and is
    refused if it is write-protected. A pipe, a device or /dev/stdout is added to, not replaced.

    Args:
        file: The file to write.

    Yields:
        A temporary file in the same folder, open for writing bytes.

    Example:
        >>> from pathlib import Path
        >>> from blockcvx.io import atomic_write
        >>> with atomic_write("result.txt") as stream:
        ...     _ = stream.write(b"done")
        ...     Path("result.txt").exists()
        False
        >>> Path("result.txt").read_text()
        'done'
    """
    with _as_input_error(file), _appending(file) if is_stream(file) else _replacing(file) as stream:
        yield stream


def require_writable(file: File) -> None:
    """Raise the InputError that `atomic_write` would raise on opening `file`, and write nothing."""
    with _as_input_error(file):
        if not is_stream(file):
            with _draft_for(_replaceable(file)):
                pass
        elif (descriptor := _descriptor(file)) is not None:
            os.write(descriptor, b"")
        elif not os.access(file, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))


def is_stream(file: File) -> bool:
    """Whether `file` is a pipe, a device, or an open descriptor such as /dev/stdout."""
    is_special = os.path.exists(file) and not os.path.isfile(file) and not os.path.isdir(file)
    return is_special or _descriptor(file) is not None


def _descriptor(file: File) -> int | None:
    """1 for /dev/stdout, 3 for /dev/fd/3, and None for a name that is not one of these."""
    path = Path(file).absolute()
    visited = set()
    while os.path.realpath(path.parent) != os.path.realpath("/dev/fd"):
        if path in visited or not os.path.islink(path):
            return None
        visited.add(path)
        path = Path(os.path.realpath(path.parent), path.readlink())
    return int(path.name) if path.name.isdecimal() else None


@contextmanager
def _appending(file: File) -> Iterator[BinaryIO]:
    content = io.BytesIO()  # writers of archives seek, which a stream cannot
    yield content
    # Opening /dev/stdout by name would empty a log that the shell is appending to.
    descriptor = _descriptor(file)
    if descriptor == 1:
        sys.stdout.flush()
    with open(file if descriptor is None else os.dup(descriptor), "wb") as stream:
        stream.write(content.getbuffer())


@contextmanager
def _replacing(file: File) -> Iterator[BinaryIO]:
    target = _replaceable(file)
    with _draft_for(target) as draft:
        with open(draft, "wb") as stream:
            if target.exists():
                shutil.copymode(target, draft)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        os.replace(draft, target)


def _replaceable(file: File) -> Path:
    """The file behind any links. Renaming ignores its permissions, so they are checked here."""
    target = Path(os.path.realpath(file))
    if target.is_dir():
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR))
    # os.access lets the superuser write anything.
    if target.exists() and not (os.access(target, os.W_OK) and target.stat().st_mode & 0o222):
        raise InputError(
            f"{os.fspath(file)!r} is write-protected: make it writable, or name another file"
        )
    return target


@contextmanager
def _draft_for(target: Path) -> Iterator[Path]:
    """An empty file beside `target`, which is removed afterwards unless it was renamed."""
    draft = target.with_name(f".{os.urandom(8).hex()}.tmp")
    draft.touch(exist_ok=False)
    try:
        yield draft
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def _as_input_error(file: File) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"cannot write {os.fspath(file)!r} ({error.strerror or error}): "
            "name a file in a folder that exists and is writable"
        ) from error
