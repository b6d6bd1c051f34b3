"""Delimited text: its encoding, separator and decimal mark."""

import codecs
import csv
import gzip
import io
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np
from charset_normalizer import from_bytes

from ..errors import InputError, SizeLimitError
from .bulk import read_columns
from .cells import Notation
from .grid import Body, read_grid
from .layout import Layout, Row
from .table import AmbiguousError, ReadOptions, Table

MAX_BYTES = 4 << 30
# Arrow costs more than it saves below this size, and below this size for each 1,024 columns.
_ARROW_BYTES = 1 << 20
_ENCODINGS = ["utf_8", "utf_32", "utf_16", "cp1252"]
_SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", " ": "spaces"}
_NOT_A_ROW = re.compile(r"```|\"?sep=.\"?\s*$|[#%] |#\s*$")
_COMMA_NUMBER = re.compile(r"[+−-]?[\d.]*,\d+(?:[eE][+-]?\d+)?")
_POINT_NUMBER = re.compile(r"[+−-]?[\d,]*\.\d+(?:[eE][+-]?\d+)?")


class Text:
    """A text file, split into cells on demand."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.options = options
        self.data = _read_bytes(path)
        # Tables have too little prose for a guess from the language, so none is sampled.
        match = from_bytes(
            self.data,
            steps=1,
            chunk_size=1,
            threshold=10,
            cp_isolation=_ENCODINGS,
            preemptive_behaviour=False,
        ).best()
        if match is None:
            raise InputError("this is not text in a known encoding: save it as UTF-8 CSV")
        self.encoding = match.encoding.replace("utf_8", "utf-8-sig")
        worded = (line for _, line in self._lines() if re.search(r"\w", line))
        self.head = [line.strip("\r\n")[:4000] for line in islice(worded, 60)]
        self.late = self.head[len(self.head) // 2 :]
        if any("\0" in line for line in self.head):
            raise InputError("this is a binary file of an unknown kind: save it as UTF-8 CSV")

    def _stream(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(io.BytesIO(self.data), self.encoding, newline="")

    def _lines(self) -> Iterator[tuple[int, str]]:
        skipped = set(self.options.skip_lines)
        for number, line in enumerate(self._stream(), 1):
            if number not in skipped and not _NOT_A_ROW.match(line):
                yield number, line

    def rows(self, separator: str) -> Iterator[Row]:
        """Each row, with the line that it starts on."""
        pending: list[int] = []

        def feed() -> Iterator[str]:
            for number, line in self._lines():
                pending.append(number)
                yield line

        try:
            for cells in _split(feed(), separator):
                yield pending[0], cells
                pending.clear()
        except csv.Error as error:
            raise InputError(f"line {pending[0]} has a quote that is never closed") from error

    def separators(self) -> list[str]:
        """The separators that split most lines, the likeliest first."""
        if self.options.separator:
            return [self.options.separator]
        return [
            separator
            for separator in _SEPARATORS
            if 2 * sum(len(row) > 1 for row in _split(self.late, separator)) > len(self.late)
        ]

    def read(self) -> Table:
        """The numeric table in this text."""
        # Without a separator the file is one column, and any that it lacks will do.
        separator = max(self.separators(), key=self._numeric_share, default="\t")
        if separator == "," and not self.options.separator and self._is_one_column():
            separator = "\t"
        decimal = self.options.decimal or self._decimal(separator)
        table = read_grid(
            self.rows(separator),
            self.options,
            decimal,
            lambda layout: self._read_in_bulk(layout, separator, decimal),
        )
        if any(separator in line for line in self.late):
            table = table.noting(f"separated by {_SEPARATORS.get(separator, repr(separator))}")
        return table.noting("decimal commas") if decimal == "," else table

    def _numeric_share(self, separator: str) -> int:
        """How many characters end up in numbers when lines are split at the separator."""
        point, comma = Notation("."), Notation(",")
        rows = [
            [c for c in row if point.number(c) is not None or comma.number(c) is not None]
            for row in _split(self.late[-10:], separator)
        ]
        # "Sample 1,5" is a name and a number, not a word and a decimal comma.
        least = 2 if separator == " " else 1
        return sum(len(cell.strip()) for row in rows if len(row) >= least for cell in row)

    def _is_one_column(self) -> bool:
        """Whether lines such as 2,5 hold one number each and not two."""
        lines = [line.strip() for line in self.head]
        numbers = [x for x in lines if re.fullmatch(r"[+−-]?\d+(,\d+)?([eE][+-]?\d+)?", x)]
        if not {line.strip() for line in self.late} <= set(numbers) or self.options.decimal == ".":
            return False
        above = lines[: lines.index(numbers[0])]
        if self.options.decimal == "," or above:
            return self.options.decimal == "," or len(next(_split(above[-1:], ","))) == 1
        if any(re.search(r"^-0,|,0\d", x) for x in numbers):
            return True
        if all(re.fullmatch(r"[01],[01]", x) for x in numbers):
            return False
        raise AmbiguousError(
            f"{numbers[0]!r} may be two numbers or one with a decimal comma: "
            "set decimal='.' or decimal=','"
        )

    def _decimal(self, separator: str) -> str:
        cells = [cell.strip() for row in _split(self.head, separator) for cell in row]
        commas = [cell for cell in cells if _COMMA_NUMBER.fullmatch(cell)]
        if len(commas) <= sum(bool(_POINT_NUMBER.fullmatch(cell)) for cell in cells):
            return "."
        if separator != ";" and all(re.fullmatch(r"\W?[1-9]\d{0,2},\d{3}", c) for c in commas):
            raise AmbiguousError(
                f"the comma in {commas[0]!r} may mark decimals or thousands: "
                "set decimal=',' or decimal='.'"
            )
        return ","

    def _read_in_bulk(self, layout: Layout, separator: str, decimal: str) -> Body | None:
        """A large and regular body at once."""
        if (
            len(self.data) < _ARROW_BYTES * max(1, len(layout.used) / 1024)
            or self.encoding != "utf-8-sig"
            or max(self.options.skip_lines, default=0) >= layout.first_line
            or separator in (" ", decimal)
            or not separator.isascii()
        ):
            return None
        start = len("".join(islice(self._stream(), layout.first_line - 1)).encode())
        start += 3 * self.data.startswith(codecs.BOM_UTF8)
        tail = self.data[-1000:]
        end = len(self.data) - len(tail) + len(tail.rstrip(b"\r\n"))
        columns = read_columns(memoryview(self.data)[start:end], layout, separator, decimal)
        if columns is None:
            return None
        values, texts = columns
        # Arrow knows no comments, and would read a row that was commented out.
        if any(map(_NOT_A_ROW.match, texts[0] if texts else ())):
            return None
        return values, texts, layout.first_line + np.arange(len(values)), ()


def _read_bytes(path: Path) -> bytes:
    size = path.stat().st_size
    chunks: list[bytes] = []
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as stream:
        # A pipe or a compressed file shows its size only as it is read.
        while size <= MAX_BYTES and (chunk := stream.read(1 << 24 if chunks else size + 1)):
            chunks.append(chunk)
            size = sum(map(len, chunks))
    if size > MAX_BYTES:
        raise SizeLimitError("text is read up to 4 GiB: save the matrix as .npy")
    return b"".join(chunks)


def _split(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)
