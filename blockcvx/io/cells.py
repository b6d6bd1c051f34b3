"""What one cell means: a number, a missing value or a name."""

import math
import re
import unicodedata
from dataclasses import dataclass

import numpy as np

from blockcvx._utils.arrays import Mask, Objects

_MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "missing", "?", ".", "-", "--")
_WORDS = dict.fromkeys(_MISSING, math.nan) | {"true": 1.0, "false": 0.0}
_ASCII_SIGNS = str.maketrans("−－．，", "--.,")
# With either decimal mark, and perhaps with the other between thousands.
NUMBER = re.compile(r"[+−-]?(?=\D?\d)(\d{1,3}([.,]\d{3})+|\d*)([.,]\d+|\.)?([eE][+-]?\d+)?")
_GROUPED = {
    ".": re.compile(r"[+-]?[1-9]\d{0,2}(?:[,'’\s]\d{3})+(\.\d*)?"),
    ",": re.compile(r"[+-]?[1-9]\d{0,2}(?:[.'’\s]\d{3})+(,\d*)?"),
}
_SHORT_NUMBER = re.compile(r"-?\d{1,30}(?:[.,]\d{1,30})?(?:[eE][+-]?\d{1,3})?")
# A quantity in any notation (12%, $3, (4.5), 7 kg, 1+2j, #DIV/0!), but no date, time or code.
_QUANTITY = re.compile(
    r"[^\w#']{0,4}\d+(?:[.,'’\s]\d{3})*(?:[.,]\d+[^\W\d]*)?(?:[ed][+-]?\d+)?"
    r"(?:[+-][\d.e+-]+[ij])?(?:\s[^\W\d]+)?\W{0,3}|#(?:div/0|value|ref|num|null|name)[!?]",
    re.IGNORECASE,
)
_FORMULA_STARTS = tuple("=+-@＝＋－＠\t\r\n ")


@dataclass(frozen=True)
class Notation:
    """How a file writes numbers. `stated` says that the user gave the decimal mark."""

    decimal: str = "."
    stated: bool = False
    missing: frozenset[str] = frozenset()

    def number(self, cell: str) -> float | None:
        """The nearest double, NaN for a missing value, or None for other text."""
        cell = cell.strip() if cell.isascii() else cell.strip().translate(_ASCII_SIGNS)
        if cell in self.missing:
            return math.nan
        if (word := _WORDS.get(cell.lower())) is not None:
            return word
        other = "," if self.decimal == "." else "."
        if other not in cell and "_" not in cell:
            try:
                return float(cell.replace(",", "."))
            except ValueError:
                pass
        grouped = _GROUPED[self.decimal].fullmatch(cell)
        if grouped and (self.stated or grouped[1] or other not in cell):
            return float(re.sub(rf"[{other}'’\s]", "", cell).replace(",", "."))
        return None

    def is_missing(self, cell: str) -> bool:
        value = self.number(cell)
        return value is not None and math.isnan(value)

    def is_text(self, cell: str) -> bool:
        """Whether the cell is not even meant as a number."""
        return self.number(cell) is None and not (len(cell) < 80 and _QUANTITY.fullmatch(cell))

    def are_text(self, cells: Objects) -> Mask:
        """`is_text` for each cell. A wide table has too many numbers to parse them for this."""
        flat = cells.ravel()
        is_text = ~np.fromiter(map(_SHORT_NUMBER.fullmatch, flat), np.bool_)
        is_text[is_text] = list(map(self.is_text, flat[is_text]))
        return is_text.reshape(cells.shape)


def escape(name: str, *, from_number: bool = False) -> str:
    """Mark a name as text, with a spreadsheet's apostrophe, if it would be taken for more."""
    bare = name.lstrip("'")
    risky = bare.startswith(_FORMULA_STARTS)
    risky |= (from_number or bare != name) and not Notation().is_text(bare)
    return f"'{name}" if risky else name


def unescape(cell: str) -> str:
    """The name that `escape` was given, with its accents in one form on every system."""
    cell = unicodedata.normalize("NFC", cell)
    return cell[1:] if cell.startswith("'") and escape(cell[1:], from_number=True) == cell else cell
