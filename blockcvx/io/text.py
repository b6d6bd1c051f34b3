"""Delimited text: its lines, its separator and its comments."""

import gzip
import re
from itertools import islice
from pathlib import Path

from charset_normalizer import from_bytes

from blockcvx.errors import InputError, Option, SizeLimitError

from .cells import NUMBER
from .table import AmbiguousError, ReadOptions

Lines = dict[int, str]  # each row of a file, by the number of the line that it starts on
MAX_BYTES = 4 << 30
SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", " ": "spaces"}
COMMENT_MARKS = ("# ", "% ")
_ENCODINGS = ["utf_8", "utf_32", "utf_16", "cp1252"]
# What other alphabets become in Windows-1252, and Western names do not hold.
_GARBLED = re.compile(r"[^\0-\x7f]{4}|[‚ƒ†‡ˆ‰‹›˜]\S?[^\0-\x7f]|\b[À-ÿ]{3}\b")
_NOT_A_ROW = re.compile(r'```|"?sep=.\W*$|#\s*$')
_SPACED_NUMBERS = re.compile(r'[\d"] +[+−-]?[\d.,]+(\s|$|[eE])')
_QUOTED = re.compile(r'(?<![^,;|\s])"((?:[^"]|"")*+)("|\Z)')


def read_lines(path: Path, options: ReadOptions) -> Lines:
    """The lines of a text file, joined where a quoted cell spans several."""
    text = _decode(_read_bytes(path), options.encoding).replace("\r\n", "\n").replace("\r", "\n")
    lines: Lines = {}
    start = 0
    is_open = False
    for number, line in enumerate(text.split("\n"), 1):
        if is_open:
            lines[start] += "\n" + line
            is_open = line.count('"') % 2 == 0
        elif number not in options.skip_lines and not _NOT_A_ROW.match(line):
            start = number
            lines[start] = line
            if '"' in line and line.count('"') % 2 and not line.startswith(COMMENT_MARKS):
                is_open = not all(closing for _, closing in _QUOTED.findall(line))
    if is_open:
        raise InputError(f"line {start} has a quote that is never closed: close it")
    return lines


def _read_bytes(path: Path) -> bytes:
    data = bytearray()
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as stream:
        while chunk := stream.read(1 << 24):  # a pipe or an archive shows no size beforehand
            data += chunk
            if len(data) > MAX_BYTES:
                raise SizeLimitError("text is read up to 4 GiB: save the matrix as .npy")
    return bytes(data)


def _decode(data: bytes, encoding: str | None) -> str:
    if encoding:
        return data.decode(encoding).removeprefix("\ufeff")
    # A table has too little prose to tell one code page from another, so no language is sampled.
    match = from_bytes(data, steps=1, chunk_size=1, threshold=10, cp_isolation=_ENCODINGS).best()
    text = str(match)
    if match is None or "\0" in text or (match.encoding == "cp1252" and _GARBLED.search(text)):
        raise InputError(
            "this is not text in UTF-8 or Windows-1252",
            remedy=[
                "save it as UTF-8 CSV, or name its encoding, as in ",
                Option("encoding", "cp1251"),
                " or ",
                Option("encoding", "shift_jis"),
            ],
        )
    return text


def fields(line: str, separator: str) -> list[str]:
    """The fields of a line, for counting and sampling: a quoted one loses its separators."""
    if '"' in line:
        line = _QUOTED.sub(lambda cell: re.sub(rf"[\s{re.escape(separator)}]", "_", cell[0]), line)
    parts = line.split() if separator == " " else line.split(separator)
    return [part.strip().strip('"') for part in parts]


def is_plain(line: str, separator: str) -> bool:
    """Whether `fields` gives the very cells of a line: any quotes hold single words."""
    if '"' in line:
        mark = re.escape(separator)
        line = re.sub(rf'(?<![^{mark}])"[^"\s,;|{mark}]*"(?![^{mark}])', "", line)
    return '"' not in line and line.replace("\t", " ").isprintable()


def find_separator(lines: Lines, options: ReadOptions) -> str:
    """Of the separators that split most lines, the one that leaves the most in numbers."""
    if options.separator:
        return options.separator
    head = [line[:4000] for line in _first_rows(lines)]
    late = head[len(head) // 2 :]

    def splits(separator: str) -> bool:
        return 2 * sum(len(fields(line, separator)) > 1 for line in late) > len(late)

    def characters_in_numbers(separator: str) -> int:
        cells = (cell for line in late[-10:] for cell in fields(line, separator))
        return sum(map(len, filter(NUMBER.fullmatch, cells)))

    candidates = list(filter(splits, SEPARATORS))
    # Spaces also stand inside names and dates, so they compete only if they part numbers.
    if len(candidates) > 1 and not any(map(_SPACED_NUMBERS.search, late)):
        candidates = [separator for separator in candidates if separator != " "]
    # Labels such as "type 1" start alike, where the names of rows would differ.
    if options.labels.all and " " in candidates:
        starts = [fields(line, " ")[0] for line in head]
        if len(set(starts)) < len(starts) and not all(map(NUMBER.fullmatch, starts[1:])):
            candidates.remove(" ")
    # A file of one column is read with a separator that it lacks.
    separator = max(candidates, key=characters_in_numbers, default="\t")
    head = [line for line in islice(lines.values(), 1) if line.startswith("# of ")] + head
    return "\t" if separator == "," and _is_one_column(head, options.decimal) else separator


def _first_rows(lines: Lines) -> list[str]:
    """Sixty lines that are not blank, and not comments unless little else is there."""
    worded = [line for line in islice(lines.values(), 5000) if re.search(r"\w", line)]
    unmarked = [line for line in worded if not line.startswith(COMMENT_MARKS)]
    return (unmarked or worded)[:60]


def _is_one_column(head: list[str], decimal: str | None) -> bool:
    """Whether lines such as 2,5 hold one number each and not two."""
    lines = [line.strip() for line in head]
    numbers = [line for line in lines if re.fullmatch(r"[+−-]?\d+(,\d+)?([eE][+-]?\d+)?", line)]
    if decimal == "." or not set(lines[len(lines) // 2 :]) <= set(numbers):
        return False
    if decimal == ",":
        return True
    if above := lines[: lines.index(numbers[0])]:
        return len(fields(above[-1], ",")) == 1
    if any(re.search(r"^-0,|,0\d", number) for number in numbers):
        return True
    if all(re.fullmatch(r"[01],[01]", number) for number in numbers):
        return False
    raise AmbiguousError(
        f"{numbers[0]!r} may be two numbers or one with a decimal comma",
        remedy=["set ", Option("decimal", "."), " or ", Option("decimal", ",")],
    )


def without_comments(lines: Lines, separator: str, options: ReadOptions) -> Lines:
    """The lines but for comments. One that fits the table as its header or as a row is kept."""
    marked = [number for number, line in lines.items() if line.startswith(COMMENT_MARKS)]
    if not marked:
        return lines

    def numbers_in(line: str) -> list[bool]:
        return [bool(NUMBER.fullmatch(cell)) for cell in fields(line, separator)]

    head = _first_rows(lines)
    first_row = numbers_in(head[0])
    data_row = numbers_in(head[-1])
    has_row_names = not data_row[0]
    lacks_header = options.header is not False and 2 * sum(first_row) > sum(data_row)
    kept = dict(lines)
    for number in marked:
        line = lines[number]
        row = numbers_in(line)
        # np.savetxt puts the mark before its header, but "# of" means "number of".
        header = line if line.startswith("# of ") else line.removeprefix("# ")
        is_on_top = lines.get(number + 1) is head[0]
        if has_row_names and len(row) == len(data_row) and any(row):
            if not (options.row_names or re.match(r"# \d+ *(?![\w./:-])", line)):
                raise AmbiguousError(
                    f"line {number}, {line[:40]!r}, may be a comment or a row",
                    remedy=[
                        "set ",
                        Option("skip_lines", [number]),
                        ", or ",
                        Option("row_names", True),
                        " to read it",
                    ],
                )
        elif lacks_header and is_on_top and numbers_in(header) == [False] * len(first_row):
            kept[number] = header
        else:
            del kept[number]
    return kept
