"""Find the columns, or the levels of the index, that give each row's run and its time."""

import re
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from blockcvx._utils.arrays import Indices
from blockcvx._utils.text import printable
from blockcvx.arguments.labelled import index_labels
from blockcvx.arguments.labels import fold, quoted
from blockcvx.errors import InputError, Option

from . import even_steps
from .dates import Times, first_unreadable, readings

_RUN_TITLE = re.compile(r"(run|traj|trajectory|trial|episode|experiment)([ _.]?(id|no))?", re.I)
_TIME_TITLE = re.compile(
    r"t|k|(?i:(date|year|time|step|time[ _]?step|timestamp)( ?[(\[].*[)\]]|_\w{1,3})?)"
)
# These may be measured too, so they give the time only if they advance in even steps.
_UNIT_TITLE = re.compile(r"T|(?i:(second|minute|hour|day|week|month|quarter|period|frame)s?)")
_TITLES = _RUN_TITLE, _TIME_TITLE, _UNIT_TITLE
_TIME_ZONE = re.compile(r":\d\d(\.\d+)? ?(Z|UTC|GMT|[+-]\d\d:?\d\d)$")
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d")
_DATE_PARTS = ("year", "quarter", "month", "day", "hour", "minute", "second")


@dataclass(frozen=True, kw_only=True)
class RowOptions:
    """The arguments `run`, `time` and `date_format` of `identify`."""

    run: Hashable = None
    time: Hashable = None
    date_format: str | None = None

    def __post_init__(self) -> None:
        for role, title in (("run", self.run), ("time", self.time)):
            if not isinstance(title, str | int | None):
                raise InputError(f"{role} is a {type(title).__name__}: pass the name of a column")
        if not isinstance(self.date_format, str | None):
            raise InputError(f"date_format is {self.date_format!r}: pass one such as '%d/%m/%Y'")


@dataclass(frozen=True, eq=False)
class Key:
    """A column or a level of the index, with the positions of the columns that it is made of."""

    title: Hashable
    values: pd.Index
    columns: tuple[int, ...] = ()

    @printable
    def __str__(self) -> str:
        kind = "column" if self.columns else "index"
        return "the index" if self.title is None else f"{kind} {str(self.title)!r}"

    def is_titled(self, pattern: re.Pattern[str]) -> bool:
        return isinstance(self.title, str) and bool(pattern.fullmatch(self.title))


@dataclass(frozen=True, eq=False)
class TimeColumn:
    """The times of a table's rows.

    Attributes:
        key: where they are.
        readings: the times, in each way that they can be read.
        is_counter: whether they are numbers that nothing shows to be times. Those show gaps, but
            not which way time runs: they may number the rows of a reversed table, or be a ramp.
    """

    key: Key
    readings: list[Times]
    is_counter: bool

    @property
    def has_time_zone(self) -> bool | None:
        """Whether the dates state a time zone, or None if the times are no dates."""
        first = self.key.values[0]
        if self.readings[0].dtype.kind != "M":
            return None
        if isinstance(first, str):
            return bool(_TIME_ZONE.search(first))
        return getattr(first, "tzinfo", None) is not None


@dataclass(frozen=True, eq=False)
class Roles:
    """What the index and the columns of a table are for.

    Attributes:
        run_keys: what tells the runs apart.
        runs: the rows of each run by its label, which is None if the table is one run.
        time_column: None if only their order gives the rows' times.
        index: the labels that the index gives the rows within a run, if any.
        data: the positions of the columns that are variables.
    """

    run_keys: list[Key]
    runs: dict[Hashable, Indices]
    time_column: TimeColumn | None
    index: pd.Index | None
    data: Indices


def find_roles(name: str, frame: pd.DataFrame, options: RowOptions, *, of_states: bool) -> Roles:
    """The roles in a table of states, or of inputs.

    An input may be a ramp, and a table of inputs need not have the columns that `options` name.
    """
    levels = [
        Key(title, frame.index.get_level_values(k)) for k, title in enumerate(frame.index.names)
    ]
    is_stated = {options.run, options.time} - {None, "none"}
    positions = range(frame.shape[1]) if is_stated else _possible_keys(frame)
    columns = [Key(frame.columns[j], pd.Index(frame.iloc[:, j]), (j,)) for j in positions]
    run = _stated(name, "run", options.run, levels + columns, required=of_states)
    time = _stated(name, "time", options.time, levels + columns, required=of_states)
    if run is None and options.run != "none":
        titled = [key for key in levels + columns if key.is_titled(_RUN_TITLE) and key is not time]
        run = _only(name, "run", [key for key in titled if key.columns] or titled[:1])
    levels = [key for key in levels if key is not run]
    columns = [key for key in columns if key is not run]
    inner = next((key for key in levels if key is time), None) or _inner_level(name, levels)
    run_keys = [key for key in (*levels, run) if key is not None and key is not inner]
    runs = _runs(name, run_keys, len(frame))

    if options.time == "none":
        texts = [key for key in columns if key.values.dtype.kind not in "biuf"]
        time_keys = [key for key in texts if key.is_titled(_TIME_TITLE) or _is_dated(key)]
    else:
        if time is None and options.date_format is not None:
            time = _only(name, "time", [key for key in columns if _fits(key, options.date_format)])
        time, time_keys = _find_time(name, time, inner, columns, runs, of_states)
    taken = [j for key in (*run_keys, *time_keys) for j in key.columns]
    return Roles(
        run_keys=run_keys,
        runs=runs,
        time_column=None if time is None else _read_times(name, time, options),
        index=None if inner is None else inner.values,
        data=np.setdiff1d(np.arange(frame.shape[1]), taken),
    )


def is_default(index: pd.Index) -> bool:
    """Whether an index only counts the rows."""
    return index_labels(index).is_default


def names_runs(title: str, options: RowOptions) -> bool:
    """Whether a column with this title gives the run."""
    if options.run is None:
        return bool(_RUN_TITLE.fullmatch(title))
    return fold(title) == fold(str(options.run))


def is_time_key(labels: pd.Index, options: RowOptions) -> bool:
    """Whether a column that is known to be no variable may give the time."""
    key = Key(labels.name, labels)
    if options.time is not None:
        return fold(str(labels.name)) == fold(str(options.time))
    return key.is_titled(_TIME_TITLE) or key.is_titled(_UNIT_TITLE) or _is_dated(key)


def _possible_keys(frame: pd.DataFrame) -> list[int]:
    """All columns but the plain measurements. A wide table is too slow to test column by column."""
    is_possible = np.array([dtype != np.float64 for dtype in frame.dtypes], dtype=bool)
    floats = frame.iloc[:, ~is_possible] if is_possible.any() else frame
    values = floats.to_numpy(float)
    is_possible[~is_possible] = even_steps.may_be_even(values) | (values == np.round(values)).all(
        axis=0
    )
    return [
        j
        for j, title in enumerate(frame.columns.tolist())
        if is_possible[j] or any(p.fullmatch(str(title)) for p in _TITLES)
    ]


def _stated(name: str, role: str, title: Hashable, keys: list[Key], required: bool) -> Key | None:
    """The key that the option `role` names."""
    if title is None or title == "none":
        return None
    titled = [key for key in keys if key.title is not None]
    found = [key for key in titled if key.title == title]
    found = found or [key for key in titled if fold(str(key.title)) == fold(str(title))]
    if required and not found:
        raise InputError(
            f"{name} has no column {title!r} to give the {role}: choose one of "
            f"{quoted([key.title for key in titled])}"
        )
    return found[-1] if found else None


def _only(name: str, role: str, keys: list[Key]) -> Key | None:
    """The one candidate for a role, if there is any. Several are refused."""
    if len(keys) > 1:
        raise InputError(
            f"{name}: the columns {quoted([key.title for key in keys])} may each give the {role}",
            remedy=["choose one with ", Option(role, "NAME"), ", or join them into one"],
        )
    return keys[0] if keys else None


def _inner_level(name: str, levels: list[Key]) -> Key | None:
    """The level that labels the rows within a run: the last, unless the index is (time, run)."""
    if not levels:
        return None
    *outer, last = levels
    times = [key for key in outer if key.is_titled(_TIME_TITLE) or _is_dated(key)]
    if not times or last.is_titled(_TIME_TITLE) or last.is_titled(_UNIT_TITLE) or _is_dated(last):
        return last
    if not readings(last.values[:1]):
        return times[-1]
    if last.title is not None:  # runs may be named after their day, or be firms with a number
        raise InputError(
            f"{name}: {times[-1]} or {last} may give the time",
            remedy=["choose one with ", Option("time", "NAME")],
        )
    return last


def _runs(name: str, keys: list[Key], length: int) -> dict[Hashable, Indices]:
    """The rows of each run by its label."""
    if not keys:
        return {None: np.arange(length)}
    for key in keys:
        _require_complete(name, key, "run")
    labels = pd.MultiIndex.from_arrays([key.values for key in keys]) if keys[1:] else keys[0].values
    codes, distinct = labels.factorize()
    rows = np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])
    return dict(zip(distinct.tolist(), rows, strict=True))


def _find_time(
    name: str,
    stated: Key | None,
    index: Key | None,
    columns: list[Key],
    runs: dict[Hashable, Indices],
    of_states: bool,
) -> tuple[Key | None, list[Key]]:
    """The key that gives the time, and all the keys that hold times and so are no variables."""
    dated = [key for key in columns if _is_dated(key)]
    titled = [key for key in columns if key.is_titled(_TIME_TITLE)]
    shares = {
        key: _share_of_even_steps(key, runs)
        for key in columns
        if of_states or key.is_titled(_TIME_TITLE) or key.is_titled(_UNIT_TITLE)
    }
    even = [key for key, share in shares.items() if share >= even_steps.WITH_GAPS]
    is_time = index is not None and (index.is_titled(_TIME_TITLE) or _is_dated(index))
    time = stated or (index if is_time else None)
    time = time or _only(
        name, "time", _joined(dated) or _assembled(name, columns) or titled or even
    )
    spare = [key for key in even if key in titled or shares[key] >= even_steps.THROUGHOUT]
    if time is None:
        return None if index is None or is_default(index.values) else index, []
    return time, [time, *dated, *spare]


def _is_dated(key: Key) -> bool:
    """Whether the first labels are dates or durations. `_read_times` refuses any other."""
    found = readings(key.values[:20].dropna())
    if key.values.dtype.kind in "iuf" and found and found[0].dtype.kind == "M":
        found = readings(key.values.dropna())  # a few numbers may look like dates by chance
    return bool(found) and found[0].dtype.kind in "Mm"


def _fits(key: Key, date_format: str) -> bool:
    """Whether a column holds text in this format."""
    try:
        return isinstance(key.values[0], str) and bool(readings(key.values[:20], date_format))
    except InputError:
        return False


def _joined(dated: list[Key]) -> list[Key]:
    """A column of days and one of times of day as one key. Other columns are left apart."""
    if len(dated) != 2:
        return dated
    day, hour = sorted(dated, key=lambda key: bool(_TIME_OF_DAY.match(str(key.values[0]))))
    if not _TIME_OF_DAY.match(str(hour.values[0])):
        return dated
    texts = day.values.astype(str) + " " + hour.values.astype(str)
    return [Key(f"{day.title} {hour.title}", texts, day.columns + hour.columns)]


def _assembled(name: str, columns: list[Key]) -> list[Key]:
    """The one key that columns such as year and month make together, if there are such."""
    parts = {fold(str(key.title)): key for key in columns if fold(str(key.title)) in _DATE_PARTS}
    if "year" not in parts or not parts.keys() & {"quarter", "month"}:
        return []
    title = "-".join(str(key.title) for key in parts.values())
    fields = {part: key.values for part, key in parts.items() if part != "quarter"}
    try:
        if "month" not in fields:
            fields["month"] = 3 * pd.to_numeric(parts["quarter"].values)
        dates = pd.to_datetime(pd.DataFrame({"day": 1} | fields))
    except (ValueError, TypeError) as error:
        raise InputError(
            f"{name}: the columns {title!r} are no dates",
            remedy=[
                "join them into one column of dates, or pass ",
                Option("time", "none"),
                " if they are data",
            ],
        ) from error
    return [Key(title, pd.Index(dates), tuple(key.columns[0] for key in parts.values()))]


def _share_of_even_steps(key: Key, runs: dict[Hashable, Indices]) -> float:
    if key.values.dtype.kind not in "iuf":
        return 0.0
    values = key.values.to_numpy(float, na_value=np.nan)
    if key.title == "T" and even_steps.rises_and_restarts(values):  # otherwise a temperature
        return 1.0
    return even_steps.share_of_even_steps(values, runs.values())


def _read_times(name: str, key: Key, options: RowOptions) -> TimeColumn | None:
    """The times in a key, or None if its labels are plainly names."""
    _require_complete(name, key, "time")
    is_stated = options.time is not None and fold(str(options.time)) == fold(str(key.title))
    is_time = is_stated or key.is_titled(_TIME_TITLE) or key.is_titled(_UNIT_TITLE)
    is_row_number = key.title is None and key.values.dtype.kind in "iu"
    found = readings(key.values, None if is_row_number else options.date_format)
    if found:
        may_be_other = found[0].dtype.kind in ("if" if key.columns else "i")
        may_be_temperature = key.title == "T" and not is_stated and bool(key.columns)
        return TimeColumn(
            key, found, is_counter=may_be_other and (may_be_temperature or not is_time)
        )
    # Labels with digits may be dates in a spelling that pandas lacks, and then in any order.
    have_digits = key.values.astype(str).str.contains(r"\d")
    if is_time or 2 * have_digits.sum() > len(have_digits) or not key.values.is_unique:
        raise InputError(
            f"{name}: {key} holds {first_unreadable(key.values)[:40]!r}, which is no time",
            remedy=[
                "correct it, give its format with ",
                Option("date_format", "%d.%m.%Y"),
                " or the like, pass ",
                Option("run", "NAME"),
                " if it names the runs, or ",
                Option("time", "none"),
                " to take the rows as they stand",
            ],
        )
    return None


def _require_complete(name: str, key: Key, role: str) -> None:
    for row in np.flatnonzero(key.values.isna())[:1]:
        raise InputError(f"{name}: {key} has no value in row {row + 1}: every row needs its {role}")
