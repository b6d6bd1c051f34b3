"""Labels as the numbers or the instants that they spell. pandas does the parsing."""

import re
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from blockcvx.errors import InputError, Option

Times = NDArray[Any]  # integers, floats, datetime64 or timedelta64

_PACKED_FORMATS = {6: "%Y%m", 8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_PACKED_YEARS = range(1700, 2200)
# Months that pandas takes for something else unless it is given their format.
_MONTH_FORMATS = ("%b-%y", "%b %y", "%YM%m")
_NUMBERED = re.compile(r"(\D*)(\d{1,18})(\D*)")
_NUMERIC_DATE = re.compile(r"(.*?)(?<![\d:])(\d\d?)([/. -])(\d\d?)\3(\d{4}|\d\d)(?![\d:])(.*)")
_WEEK_END = re.compile(r"(?<=^\d{4}-\d\d-\d\d)/\d{4}-\d\d-\d\d$")  # as pandas writes a week


def readings(labels: pd.Index, date_format: str | None = None) -> list[Times]:
    """Each way to read all the labels as times: none, one, or a few for dates like 01/02/2020."""
    if isinstance(labels, pd.CategoricalIndex):
        labels = pd.Index(np.asarray(labels))
    labels = labels.infer_objects()
    if isinstance(labels, pd.PeriodIndex):
        labels = labels.to_timestamp()
    if labels.dtype.kind == "M":
        return [_instants(labels)]
    if labels.dtype.kind == "m":
        return [pd.to_timedelta(labels).to_numpy()]
    if labels.empty:
        return []
    if date_format is not None:
        return [_formatted(labels, date_format)]
    with suppress(ValueError, TypeError):
        return [_numbers(labels)]
    texts = labels.astype(str).str.strip()
    if _NUMERIC_DATE.fullmatch(texts[0]):
        return _numeric_dates(texts)
    for parse in (_iso_dates, _weeks, _months, _quarters, _numbered, _durations, _free_dates):
        with suppress(ValueError, OverflowError):
            if not pd.isna(times := parse(texts)).any():
                return [times]
    return []


def kind_of(times: Times) -> str:
    """Whether times are dates, durations or numbers. Only those of one kind can be compared."""
    return {"M": "dates", "m": "durations"}.get(times.dtype.kind, "numbers")


def first_unreadable(labels: pd.Index) -> str:
    """The label from which on a list has no reading."""
    readable = 0
    unreadable = len(labels)
    while unreadable - readable > 1:
        middle = (readable + unreadable) // 2
        if readings(labels[:middle]):
            readable = middle
        else:
            unreadable = middle
    return str(labels[readable])


def _instants(dates: pd.Index, date_format: str | None = None) -> Times:
    """Dates in UTC, where the change to summer time is no gap."""
    return pd.to_datetime(dates, format=date_format, utc=True).tz_localize(None).to_numpy()


def _formatted(labels: pd.Index, date_format: str) -> Times:
    texts = labels.astype(str).str.removesuffix(".0")
    try:
        if re.search("%[UVW]", date_format) and not re.search("%[aAuw]", date_format):
            return _instants(texts + " 1", date_format + " %u")  # a week needs a day
        return _instants(texts, date_format)
    except ValueError as error:
        # pandas goes on to advise arguments of its own, which the user cannot pass.
        cause = str(error).partition(". You might")[0]
        raise InputError(Option("date_format", date_format), f" does not fit: {cause}") from error


def _numbers(labels: pd.Index) -> Times:
    """Numbers as they are, whole ones as integers, and those like 20200131 as dates."""
    numbers = pd.to_numeric(labels).to_numpy()
    if numbers.dtype.kind not in "iuf" or not np.isfinite(numbers).all():
        raise ValueError("not all are finite numbers")
    if (numbers != np.round(numbers)).any() or np.abs(numbers).max() >= 2**63:
        return numbers
    numbers = numbers.astype(np.int64)
    ends = str(numbers.min()), str(numbers.max())
    packed = _PACKED_FORMATS.get(len(ends[0]))
    if packed and len(ends[1]) == len(ends[0]) and all(int(e[:4]) in _PACKED_YEARS for e in ends):
        with suppress(ValueError):
            return _instants(pd.Index(numbers.astype(str)), packed)
    return numbers


def _iso_dates(texts: pd.Index) -> Times:
    return _instants(texts.str.replace(_WEEK_END, "", regex=True), "ISO8601")


def _weeks(texts: pd.Index) -> Times:
    """Weeks such as 2020-W40."""
    return _formatted(texts, "%G-W%V")


def _months(texts: pd.Index) -> Times:
    for month_format in _MONTH_FORMATS:
        with suppress(ValueError):
            return _instants(texts, month_format)
    raise ValueError("not months")


def _quarters(texts: pd.Index) -> Times:
    """Quarters such as 2020Q1, 2020 Q1 or Q1 2020."""
    spelled = texts.str.upper().str.replace(r"^(Q\d)\W?(\d{4})$", r"\2\1", regex=True)
    spelled = spelled.str.replace(r"\WQ", "Q", regex=True)
    if not spelled.str.fullmatch(r"\d{4}Q\d").all():
        raise ValueError("not quarters")
    return _instants(pd.PeriodIndex(spelled, freq="Q").to_timestamp())


def _numbered(texts: pd.Index) -> Times:
    """Labels that differ only in one number, such as "day 9" and "day 10"."""
    parts = texts.str.extract(f"^{_NUMBERED.pattern}$")
    if parts.isna().any(axis=None) or len(parts[[0, 2]].drop_duplicates()) > 1:
        raise ValueError("not numbered alike")
    return parts[1].astype(np.int64).to_numpy()


def _durations(texts: pd.Index) -> Times:
    if not texts.str.contains(r"\d:\d\d:\d\d(?:\.\d+)?$").all():
        raise ValueError("not durations")
    return pd.to_timedelta(texts).to_numpy()


def _free_dates(texts: pd.Index) -> Times:
    """Dates that name their month, and times of day."""
    if not texts.str.contains(r"\d").all() or texts.str.contains(r"\dQ|Q\d").any():
        raise ValueError("not dates")
    return _instants(texts, "mixed")


def _numeric_dates(texts: pd.Index) -> list[Times]:
    """The readings with the month first, the day first and the year first.

    Given a choice, pandas would read 13/01 day first and then 01/02 month first. So each reading
    has one format for all the dates.
    """
    parts = texts.str.extract(f"^{_NUMERIC_DATE.pattern}$")
    if parts.isna().any(axis=None):
        return []
    dates = pd.Index(parts[1] + "/" + parts[3] + "/" + parts[4])
    rest = (parts[0] + parts[5]).str.strip()  # the time of day, and perhaps the weekday

    def read(*formats: str) -> list[Times]:
        found = []
        for date_format in formats:
            with suppress(ValueError, OverflowError):
                days = pd.to_datetime(dates, format=date_format).strftime("%Y-%m-%d")
                found.append(_instants((days + " " + rest.to_numpy()).str.strip(), "mixed"))
        return found

    if len(parts[4].iloc[0]) == 4:
        return read("%m/%d/%Y", "%d/%m/%Y")
    # Nearly every 31/01/20 is a date year first too, but one that scatters a sorted table.
    alternatives = read("%m/%d/%y", "%d/%m/%y"), read("%y/%m/%d")
    in_order = [found for found in alternatives if any(map(_is_sorted, found))]
    return [times for found in in_order or alternatives for times in found]


def _is_sorted(times: Times) -> bool:
    return bool((times[1:] >= times[:-1]).all() or (times[1:] <= times[:-1]).all())
