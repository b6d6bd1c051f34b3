"""Write a file so that readers see its old content or its new content, never a part."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from ..errors import InputError


@contextmanager
def atomic_write(file: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield an open binary file that replaces `file` when the block ends without an error.

    A new file gets the permissions that `open` would give it, and an old one keeps its own.
    """
    try:
        if os.path.exists(file) and not os.path.isfile(file):
            # Renaming onto a pipe or a device such as /dev/null would destroy it.
            with open(file, "wb") as stream:
                yield stream
            return
        target = Path(os.path.realpath(file))
        draft = target.with_name(f".{os.urandom(8).hex()}.tmp")
        try:
            with open(draft, "xb") as stream:
                if target.exists():
                    shutil.copymode(target, draft)
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            os.replace(draft, target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            f"cannot write {os.fspath(file)!r} ({error.strerror or error}): "
            "name a file in a folder that exists and is writable"
        ) from error
