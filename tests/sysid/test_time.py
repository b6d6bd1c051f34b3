"""Rows are ordered by their times, and only true neighbours are paired.

The expected result is that of plain arrays, cut by hand at each gap.
"""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import blockcvx as bc
from blockcvx import sysid
from tests.sysid.identifying import command

T = 400
# a → b → c, and the input drives a.
CHAIN = sysid.System(0.5 * np.eye(3) + 0.8 * np.eye(3, k=-1), np.eye(3, 1), (1, 1, 1), (1, 0, 0))
X, U = (run[0, :T] for run in CHAIN.simulate(1, T, noise=1, seed=3))
EDGES = [("a", "b"), ("b", "c")]
DAYS = pd.date_range("2019-12-20", periods=T)
MONTHS = pd.period_range("1985-03", periods=T, freq="M")
HOURS = pd.date_range("2021-10-25", periods=T, freq="h", tz="Europe/London")  # the clocks go back
EVERY = np.arange(T)
KEPT = np.flatnonzero(np.random.default_rng(4).random(T) > 0.3)

TIMES = {
    "days": DAYS,
    "hours across summer time": HOURS,
    "hours with offsets as text": HOURS.astype(str),
    "working days": pd.bdate_range("2020-01-01", periods=T, tz="Europe/London"),
    "Sunday to Thursday": pd.bdate_range("2020-01-01", periods=T) - pd.Timedelta(days=1),
    "month ends": MONTHS.to_timestamp(how="end").normalize(),
    "working month ends": pd.date_range("1985-01-01", periods=T, freq="BME"),
    "months": MONTHS,
    "date objects": pd.Index(DAYS.date),
    "durations": pd.to_timedelta(EVERY * 250, unit="ms"),
    "durations as text": pd.to_timedelta(EVERY * 600, unit="s").astype(str),
    "quarters as text": pd.period_range("1900Q1", periods=T, freq="Q").astype(str),
    "weeks as text": pd.period_range("2000", periods=T, freq="W").astype(str),
    "seconds that jitter": pd.Index(EVERY / 10 + np.random.default_rng(5).uniform(0, 0.01, T)),
    "nanoseconds": pd.Index(1_700_000_000_000_000_000 + 10 * EVERY),
    "years": pd.Index(1600 + EVERY),
    "packed days": DAYS.strftime("%Y%m%d").astype(int),
    "packed months": MONTHS.strftime("%Y%m").astype(int),
    "numbered text": pd.Index([f"day {k}" for k in EVERY]),
    **{f: DAYS.strftime(f) for f in ("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%y", "%d %m %Y")},
    **{f: MONTHS.strftime(f) for f in ("%Y-%m", "%b-%y", "%d %B %Y", "%m/%Y", "%YM%m")},
    "day first with hours": pd.date_range("2020-01-25", periods=T, freq="h").strftime(
        "%d/%m/%Y %H:%M"
    ),
}


def table(times=DAYS, title="date"):
    return pd.DataFrame(np.hstack([X, U]), times.rename(title), columns=[*"abcu"])


def expected(rows=EVERY, with_inputs=False):
    runs = [run for run in np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1) if len(run) > 1]
    return sysid.identify(
        [X[run] for run in runs], [U[run] for run in runs] if with_inputs else None
    )


def assert_same(result, reference):
    result = result if isinstance(result, dict) else vars(result)
    assert result["n_samples"] == reference.n_samples
    assert_allclose(result["A"], reference.A, atol=1e-9)
    assert_allclose(result["B"], reference.B, atol=1e-9)


@pytest.fixture(scope="module")
def with_gaps():
    return expected(KEPT)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("flags", ["", "--time date"])
def test_newest_row_first(flags):
    table()[[*"abc"]][::-1].to_csv("x.csv")
    assert list(map(tuple, command(f"x.csv {flags}")["edges"])) == EDGES


@pytest.mark.parametrize("times", TIMES.values(), ids=TIMES)
def test_every_kind_of_time_orders_the_rows_and_shows_the_gaps(with_gaps, times):
    frame = table(times, "time")[[*"abc"]].iloc[KEPT[::-1]]
    frame.to_csv("x.csv")
    result = sysid.identify(frame)
    assert result.edges == EDGES
    for same in (result, sysid.identify(frame.reset_index()), command("x.csv")):
        assert_same(same, with_gaps)


@settings(max_examples=15)
@given(st.integers(0, 10**6), st.sampled_from([0, 0.3, 0.6]), st.booleans())
def test_shuffling_rows_and_adding_offsets_change_nothing(seed, missing, as_column):
    rng = np.random.default_rng(seed)
    rows = np.flatnonzero(rng.random(T) >= missing)
    frame = table(title="when").iloc[rows] + rng.uniform(-1e3, 1e3, 4)
    states, inputs = (frame[[*names]].sample(frac=1, random_state=rng) for names in ("abc", "u"))
    if as_column:
        states, inputs = states.reset_index(), inputs.reset_index()
    assert_same(sysid.identify(states, inputs), expected(rows, with_inputs=True))


def test_every_container_agrees():
    arrow, xarray = pytest.importorskip("pyarrow"), pytest.importorskip("xarray")
    dask = pytest.importorskip("dask.dataframe")
    frame, reference = table().iloc[KEPT[::-1]], expected(KEPT, with_inputs=True)
    for convert in (
        lambda part: arrow.Table.from_pandas(part.reset_index()),
        lambda part: dask.from_pandas(part.reset_index(), npartitions=3),
        xarray.DataArray,
        lambda part: xarray.DataArray(part).expand_dims(run=["only"]),
        xarray.Dataset,
        lambda part: part.convert_dtypes(),
        lambda part: [part[:100], part[99:]],
    ):
        assert_same(sysid.identify(convert(frame[[*"abc"]]), convert(frame[["u"]])), reference)
    assert_same(sysid.identify(frame[[*"abc"]], frame["u"].sort_index()), reference)
    assert_same(sysid.identify(frame[[*"abc"]], frame["u"].to_numpy()), reference)


@pytest.mark.parametrize("kind", ["csv", "xlsx", "parquet"])
def test_every_file_format_agrees(kind):
    frame, reference = table().iloc[KEPT[::-1]], expected(KEPT, with_inputs=True)
    write = {"csv": "to_csv", "xlsx": "to_excel", "parquet": "to_parquet"}[kind]
    getattr(frame, write)(f"all.{kind}")
    getattr(frame.reset_index()[[*"abc", "date"]], write)(f"x.{kind}")
    table(DAYS.strftime("%d.%m.%Y"))["u"].to_csv("u.csv")
    assert_same(command(f"all.{kind} --input u"), reference)
    assert_same(command(f"x.{kind} --inputs u.csv"), reference)


@pytest.mark.parametrize("times", [DAYS, pd.Index(EVERY + 7), pd.Index(EVERY * 0.1)])
def test_inputs_whose_index_is_shifted(times):
    frame = table(times, title=None)
    result = sysid.identify(frame[[*"abc"]].iloc[:-5], frame["u"].iloc[5:])
    assert result.B[0, 0] == pytest.approx(1, abs=0.15)
    assert_same(result, expected(EVERY[5:-5], with_inputs=True))


def test_a_run_and_a_time_column_are_no_states():
    runs = [table(pd.RangeIndex(T), "time")[:40].assign(run=k) for k in range(10)]
    for k, run in enumerate(runs):
        run[[*"abcu"]] = np.hstack([X, U])[40 * k : 40 * k + 40]
    frame = pd.concat(runs).reset_index().sample(frac=1, random_state=6)
    reference = sysid.identify(X.reshape(10, 40, 3), U.reshape(10, 40, 1))
    named = frame.rename(columns={"run": "site", "time": "s"})
    dated = frame.assign(run="site " + frame.run.astype(str), time=DAYS[frame.time])
    for data, options in ((frame, {}), (named, {"run": "site", "time": "s"}), (dated, {})):
        states, inputs = data.drop(columns="u"), data.drop(columns=[*"abc"])
        assert_same(sysid.identify(states, inputs[::-1], **options), reference)
        assert_same(sysid.identify(states, data["u"][::-1], **options), reference)
        data.to_csv("all.csv", index=False)
        flags = " ".join(f"--{option} {title}" for option, title in options.items())
        assert_same(command(f"all.csv --input u {flags}"), reference)
    for levels in (["run", "time"], ["time", "run"]):
        indexed = dated.set_index(levels)
        assert_same(sysid.identify(indexed[[*"abc"]], indexed["u"].sort_index()), reference)


def test_clocks_are_known_by_their_values():
    frame = pd.DataFrame(X, columns=[*"abc"])
    for title, ticks in (("elapsed", EVERY * 0.02), ("s", np.round(EVERY / 60, 3))):
        timed = frame.assign(**{title: ticks})
        assert_same(sysid.identify(timed), expected())
        assert_same(sysid.identify(timed[::-1], time=title), expected())
    for clock in (
        {"Year": MONTHS.year, "Month": MONTHS.month},
        {"Date": HOURS.tz_convert("UTC").date, "Time": HOURS.tz_convert("UTC").time},
        {"Unnamed: 0": EVERY, "day": DAYS},
    ):
        assert_same(sysid.identify(frame.assign(**clock)[::-1]), expected())
    assert sysid.identify(frame.assign(ramp=EVERY), time="none").state_names == (*"abc", "ramp")
    assert sysid.identify(frame, frame.assign(ramp=EVERY)["ramp"]).input_names == ("ramp",)


def test_a_clock_in_a_file_without_a_header():
    for step, flags in ((1, ""), (-1, "--time 1")):
        np.savetxt("x.txt", np.column_stack([EVERY / 50, X])[::step])
        record = command(f"x.txt {flags}")
        assert record["state_names"] is None
        assert_same(record, expected())


def test_dropped_rows_and_missing_values_end_a_run(with_gaps):
    frame = pd.DataFrame(X, columns=[*"abc"]).iloc[KEPT].reindex(EVERY)
    assert_same(sysid.identify(frame.dropna()), with_gaps)
    assert_same(sysid.identify(frame.to_numpy(), drop_missing=True), with_gaps)


def test_dates_are_ambiguous_only_if_their_readings_differ():
    one_year = pd.DataFrame(X[:12, :1], pd.Index([f"01/{m:02}/2020" for m in range(1, 13)]))
    assert_allclose(sysid.identify(one_year[::-1]).A, sysid.identify(X[:12, :1]).A)
    table(MONTHS.strftime("01/%m/%Y"))[[*"abc"]][::-1].to_csv("x.csv")
    assert "--date-format '%d/%m/%Y'" in command("x.csv", status=2)
    assert_same(command("x.csv --date-format %d/%m/%Y"), expected())


def test_groups_are_paired_with_the_columns_by_name():
    result = sysid.identify(
        table()[[*"abc"]], state_groups={"c": "late", "a": "early", "b": "early"}
    )
    assert result.edges == [("early", "late")]


PLAIN = pd.DataFrame(X, columns=[*"abc"])
DATED = table()[[*"abc"]]
IRREGULAR = pd.Index(np.random.default_rng(7).exponential(size=T).cumsum(), name="t")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"states": PLAIN[::-1]}, "may be no time"),
        ({"states": PLAIN.assign(Jahr=2400 - EVERY)}, "time='Jahr'"),
        ({"states": PLAIN.set_axis(IRREGULAR)}, "even steps"),
        ({"states": pd.concat([DATED, DATED]).sort_index()}, "times of states repeat"),
        ({"states": PLAIN.set_axis([*DAYS[1:].astype(str), "Total"])}, "'Total', which is no time"),
        ({"states": PLAIN.set_axis(DAYS.strftime("%G-W%V-%u x"))}, "date_format"),
        ({"states": PLAIN.set_axis(DAYS.where(EVERY != 5))}, "no value in row 6"),
        ({"states": PLAIN.assign(start=DAYS, end=DAYS)}, "may each give the time"),
        ({"states": PLAIN.assign(site="north")}, "'site'.*run='NAME'"),
        ({"states": DATED.replace(X[3, 1], np.nan)}, "2019-12-23.*column 'b' is NaN"),
        ({"states": DATED.T}, "transpose"),
        ({"states": [DATED, DATED[::7]]}, "another time step"),
        ({"states": [DATED, PLAIN.assign(t=EVERY)]}, "different kinds"),
        ({"states": DATED.assign(firm=EVERY % 2).set_index("firm", append=True)}, "may give the"),
        ({"states": PLAIN.assign(trial=X[:, 0])}, "check that column 'trial' gives the run"),
        ({"time": "hour"}, "no column 'hour'"),
        ({"inputs": table(DAYS + pd.Timedelta(hours=12))["u"]}, "no time in common"),
        ({"inputs": table(DAYS.tz_localize("CET"))["u"]}, "time zone"),
        ({"states": DATED[::-1], "inputs": U[:-1]}, "not in the order of time"),
        ({"states": X, "inputs": table()["u"][::-1]}, "go back"),
        ({"states": PLAIN, "inputs": pd.DataFrame(U)[1:]}, "row labels of inputs"),
    ],
)
def test_what_cannot_be_put_in_order_is_refused(arguments, message):
    with pytest.raises(bc.InputError, match=message):
        sysid.identify(**{"states": DATED} | arguments)


@pytest.mark.parametrize("title", ["fuel", "T"])
def test_a_falling_ramp_does_not_reverse_time(title):
    table = pd.DataFrame(X, columns=list("abc")).assign(**{title: 100 - EVERY / 8})
    with pytest.raises(bc.InputError, match=f"column '{title}' repeats or goes back"):
        sysid.identify(table, U)
    assert sysid.identify(table, U, time="none").edges == EDGES


@pytest.mark.parametrize("date_format", [None, "%G-W%V"])
def test_iso_weeks_order_the_rows(date_format):
    weeks = pd.date_range("2019-12-02", periods=T, freq="7D").strftime("%G-W%V")
    table = pd.DataFrame(X, weeks, list("abc"))[::-1]
    result = sysid.identify(table, date_format=date_format)
    assert_allclose(result.A, sysid.identify(X).A)


def test_a_state_that_differs_only_between_runs_needs_no_lags():
    table = pd.DataFrame(X, columns=list("abc")).assign(subject=EVERY // 100, time=EVERY % 100)
    assert sysid.identify(table, U).lags == 1
