"""The files that a command will write, checked before it reads or computes anything.

An option declares that it names an output in its annotation, as in
`Annotated[Path | None, Option(...), Output.TABLE]`. No command checks such an option itself.
"""

import os
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import suppress
from enum import Enum, auto
from functools import wraps
from inspect import signature
from pathlib import Path
from typing import get_args

from blockcvx.errors import InputError
from blockcvx.io.atomic import File, is_stream, require_writable


class Output(Enum):
    """What is written, which decides the names that the file may have."""

    TABLE = auto()
    PICTURE = auto()
    CERTIFICATE = auto()


def checking_outputs(command: Callable[..., None]) -> Callable[..., None]:
    """Check a command's outputs before it runs. Any other argument may name an input."""
    kinds = {
        name: mark
        for name, parameter in signature(command).parameters.items()
        for mark in get_args(parameter.annotation)
        if isinstance(mark, Output)
    }

    @wraps(command)
    def checked(**arguments: object) -> None:
        outputs = {}
        for name, kind in kinds.items():
            if isinstance(file := arguments[name], Path):
                _check_format(file, kind)
                outputs[f"--{name.replace('_', '-')}"] = file
        others = [value for name, value in arguments.items() if name not in kinds]
        check_files(outputs, inputs=_file_names(others))
        command(**arguments)

    return checked


def check_files(outputs: Mapping[str, Path], inputs: Iterable[File] = ()) -> None:
    """Refuse an output that cannot be written, or that would replace an input or another output.

    Args:
        outputs: each file, under the name that a message should give its option.
        inputs: the files that the command reads.
    """
    read = {_identity(file) for file in inputs if os.path.isfile(file)}
    written = _standard_streams()
    for option, file in outputs.items():
        require_writable(file)
        identity = _identity(file)
        if identity in read:
            raise InputError(f"{str(file)!r} is an input of this command: write to another file")
        if is_stream(file):  # it is added to, so outputs may share it
            continue
        if identity in written:
            raise InputError(f"{written[identity]} and {option} are one file: name two")
        written[identity] = option


def make_folder(folder: Path) -> None:
    """Create a folder for outputs, unless it exists."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"cannot make the folder {str(folder)!r} ({error.strerror}): name another"
        ) from error


def _check_format(file: Path, kind: Output) -> None:
    if kind is Output.TABLE:
        from blockcvx.io.writing import table_format

        table_format(file)
    elif kind is Output.PICTURE:
        from blockcvx.plot import canvas

        canvas.image_format(file)
        canvas.offscreen_axes()  # fails without the plot extra


def _file_names(values: Iterable[object]) -> Iterator[File]:
    for value in values:
        if isinstance(value, list | tuple):
            yield from _file_names(value)
        elif isinstance(value, str | Path):
            yield value
            yield str(value).rpartition(":")[0]  # without a variable or a sheet, as in data.npz:X


def _identity(file: File) -> Hashable:
    """The same for all names of one file, which need not exist yet."""
    if not os.path.exists(file):
        return os.path.normcase(os.path.realpath(file))
    status = os.stat(file)
    return status.st_dev, status.st_ino


def _standard_streams() -> dict[Hashable, str]:
    """The files that the shell has redirected to, by identity."""
    streams: dict[Hashable, str] = {}
    for descriptor, name in ((2, "standard error"), (1, "standard output")):
        with suppress(OSError):  # it may be closed
            status = os.fstat(descriptor)
            streams[status.st_dev, status.st_ino] = name
    return streams
