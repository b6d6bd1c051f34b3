"""The rule that pairs two lists of labels."""

import datetime

import numpy as np
import pandas as pd
import pytest

from blockcvx import InputError
from blockcvx.arguments.labels import Labels, match, pair, shared_keys

WORDS = {"what": "Y does not match X", "remedy": "pair by position"}
DAYS = pd.to_datetime(["2020-01-02", "2020-01-13", "2020-03-04"])
LONG = 2**60


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        (["a", "b", "c"], ["a", "b", "c"]),
        (["a", "A", "b"], ["a", "A", "b"]),
        (["Body  Mass", "AGE", "ｄose"], ["body mass", "age ", "dose"]),
        (["7", "008", "9.0"], [7, 8, 9]),
        (["7", "07", "007"], ["7", "07", "007"]),
        ([7.0, 8.0, 9.0], np.array([7, 8, 9])),
        (["0.1", "0.25", "1e3"], [0.1, 0.25, 1000]),
        ([str(LONG + k) for k in range(3)], [LONG + k for k in range(3)]),
        (["2020-01-02", "2020-01-13", "2020-03-04"], DAYS),
        (["2020-01-02 00:00:00", "2020-01-13 00:00:00", "2020-03-04 00:00:00"], DAYS.date),
        (["02/01/2020", "13/01/2020", "04/03/2020"], DAYS),
        (["1/2/2020", "1/13/2020", "3/4/2020"], ["2020-01-02", "2020-01-13", "2020-03-04"]),
        ([20200102.0, 20200113.0, 20200304.0], DAYS),
        (["2020Q1", "2020Q2", "2020Q3"], pd.period_range("2020Q1", periods=3, freq="Q")),
        ([datetime.datetime(2020, 1, k) for k in (1, 2, 3)], ["20200101", "20200102", "20200103"]),
        (pd.CategoricalIndex(["x", "y", "z"]), ["x", "y", "z"]),
        ([("a", 1), ("a", 2), ("b", 1)], pd.MultiIndex.from_arrays([list("aab"), [1, 2, 1]])),
    ],
)
def test_labels_match_however_they_are_spelled(given, wanted):
    rotated = [given[1], given[2], given[0]]
    assert match(rotated, wanted, **WORDS).tolist() == [2, 0, 1]
    assert match(wanted, rotated, **WORDS).tolist() == [1, 2, 0]


@pytest.mark.parametrize(
    ("given", "wanted", "cause"),
    [
        (range(1, 41), range(40), "lacks '0' and has unknown '40'"),
        (["a", "b"], ["a", "b", "c"], "lacks 'c'"),
        (["a", "b", "a"], ["a", "a", "b"], "'a' named more than once"),
        (["a", "b"], ["a", "a", "b"], "'a' named more than once"),
        (["1_2", "3"], [12, 3], "lacks '12'"),
        ([LONG + 1, 5], [float(LONG), 5.0], "lacks"),
        (["2020-01-02", "2020-01-13", "2020-03-05"], DAYS, "has unknown '2020-03-05';"),
        (["01/02/2020", "02/01/2020"], ["2020-01-02", "2020-02-01"], "day first and month first"),
    ],
)
def test_other_labels_are_refused_with_the_cause_and_the_remedy(given, wanted, cause):
    with pytest.raises(InputError, match=f"^Y does not match X: .*{cause}.*pair by position$"):
        match(given, wanted, **WORDS)


def test_repeated_labels_pair_in_the_same_order():
    assert match(["1", "1", "2"], [1, 1, 2], **WORDS).tolist() == [0, 1, 2]


def test_extra_labels_can_be_allowed():
    assert match(list("abc"), list("ca"), allow_extra=True, **WORDS).tolist() == [2, 0]


def test_a_default_index_counts_only_against_a_permutation_of_it():
    default = Labels(range(3), is_default=True)
    for other in (None, Labels(DAYS), Labels([2, 5, 0]), Labels(["1", "2", "3"], is_default=True)):
        assert pair(other, default, **WORDS) is None
        assert pair(default, other, **WORDS) is None
    assert pair(Labels(["1", "2", "0"]), default, **WORDS).tolist() == [2, 0, 1]
    assert pair(default, Labels([1, 2, 0]), **WORDS).tolist() == [1, 2, 0]


@pytest.mark.parametrize(
    ("first", "second", "is_key"),
    [
        ([11, 35, 27, 90], [90, 11, 27, 35], True),
        ([11, 35, 27, 90], [91, 11, 27, 35], True),
        ([0, 1, 2, 3], [11, 12, 13, 14], True),
        ([0.5, 1.5, 2.5, 3.5], [3.5, 2.5, 1.5, 0.5], True),
        (list("abcd"), list("bcde"), True),
        ([0.3, 1.7, 0.9, 2.2], [1.7, 0.9, 2.2, 0.4], False),  # a series and its lag
        ([1040, 977, 2210, 15], [1100, 940, 2300, 12], False),  # counts, before and after
        ([1, 1, 2, 2], [1, 1, 2, 2], False),
    ],
)
def test_a_shared_column_of_distinct_values_is_a_key(first, second, is_key):
    X, Y = {"Code": first, "x": [1, 2, 3, 4]}, {"y": [1, 2, 3, 4], "code": second}
    assert shared_keys(X, Y) == ([("Code", "code")] if is_key else [])


def test_a_table_regressed_on_itself_has_no_key():
    X = {"a": [0.1, 0.7, 0.3], "b": [2.5, 1.5, 0.2]}
    assert shared_keys(X, X) == []
