from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

from blockcvx import io, sysid
from tests.sysid.identifying import command

CHAIN = sysid.mass_spring_chain(3)
X, U = CHAIN.simulate(10, 5, seed=7)
STATES, INPUTS = ["p1", "v1", "p2", "v2", "p3", "v3"], ["f1", "f2", "f3"]
RUNS = [
    pd.DataFrame(x, columns=STATES).join(pd.DataFrame(u, columns=INPUTS))
    for x, u in zip(X, U, strict=True)
]
TABLE = pd.concat(dict(enumerate(RUNS)), names=["run", "t"]).reset_index()
MODEL = "--input f1 --input f2 --input f3 --state-sizes 2 --input-sizes 1"
EXPECTED = sysid.identify(X, U, 2, 1).A


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_file_for_each_run_with_inputs_apart():
    for k, run in enumerate(RUNS):
        run[STATES[:: -1 if k % 2 else 1]].to_csv(f"x{k}.csv", index=False)
        run[INPUTS].dropna().to_csv(f"u{k}.csv", index=False)
    Path("groups.csv").write_text("".join(f"{name},mass {name[1]}\n" for name in STATES[::-1]))
    files = " ".join(f"x{k}.csv --inputs u{k}.csv" for k in range(10))
    record = command(
        f"{files} --state-sizes groups.csv --input-sizes 1,1,1 --out-a A.csv --out-graph G.csv"
    )
    assert record["edges"][0] == ["mass 1", "mass 2"]
    assert_allclose(io.read_table("A.csv").values, EXPECTED, atol=1e-12)
    assert_array_equal(io.read_table("G.csv").values, CHAIN.graph)


@pytest.mark.parametrize(
    ("table", "index", "flags"),
    [
        (TABLE, False, ""),
        (TABLE, True, ""),
        (TABLE.rename(columns={"run": "RUN", "t": "T"}), False, ""),
        (TABLE.sample(frac=1, random_state=0), False, ""),
        (TABLE.drop(columns="run"), False, ""),
        (TABLE.drop(columns="t").rename(columns={"run": "run_id"}), True, ""),
        (TABLE.assign(run="day " + TABLE.run.astype(str)), False, ""),
        (TABLE.rename(columns={"run": "batch", "t": "s"}), False, "--run batch --time s"),
    ],
)
def test_one_table_of_many_runs(table, index, flags):
    table.to_csv("all.csv", index=index)
    record = command(f"all.csv {MODEL} {flags}")
    assert (record["n_runs"], record["n_samples"], record["state_names"]) == (10, 50, STATES)
    assert_allclose(record["A"], EXPECTED, atol=1e-12)


def test_no_pair_spans_a_missing_or_skipped_sample():
    TABLE.drop(index=2).to_csv("skipped.csv", index=False)
    TABLE.assign(p1=TABLE.p1.mask(TABLE.index == 2)).to_csv("missing.csv", index=False)
    assert "--drop-missing" in command(f"missing.csv {MODEL}", status=2)
    expected = sysid.identify([X[0, :2], X[0, 3:], *X[1:]], [U[0, :1], U[0, 3:], *U[1:]], 2, 1)
    for line in ("skipped.csv", "missing.csv --drop-missing"):
        assert_allclose(command(f"{line} {MODEL}")["A"], expected.A, atol=1e-12)


def test_empty_rows_need_a_meaning():
    parts = [run.to_csv(index=False, header=not k) for k, run in enumerate(RUNS)]
    Path("all.csv").write_text("\n".join(parts))
    assert "--blank-rows" in command(f"all.csv {MODEL}", status=2)
    assert_allclose(command(f"all.csv {MODEL} --blank-rows break")["A"], EXPECTED, atol=1e-12)


def test_witness_and_empty_groups_of_inputs():
    TABLE.to_csv("all.csv", index=False)
    record = command("all.csv --drop-column f2 --input f1 --input f3 --state-sizes 2 "
                      "--input-sizes 1,0,1 --lam 1 --witness")  # fmt: skip
    assert record["verdicts"] == ["success"] * 3
    assert_array_equal(record["input_graph"], np.diag([1, 0, 1]))
    assert "is an input" in command(f"all.csv {MODEL} --out-a all.csv", status=2)


def test_several_lags():
    noise = np.random.default_rng(8).standard_normal((500, 2))
    x = lfilter([1], [1, -1.6, 0.8], noise, axis=0)
    pd.DataFrame(x, columns=["a", "b"]).to_csv("x.csv", index=False)
    record = command("x.csv --out-a A.csv --witness --plot graph.png")
    assert (record["lags"], record["edges"], record["verdicts"]) == (2, [], ["success"] * 2)
    written = io.read_table("A.csv")
    assert written.columns == ("a lag 1", "b lag 1", "a lag 2", "b lag 2")
    assert_allclose(written.values, [[1.6, 0, -0.8, 0], [0, 1.6, 0, -0.8]], atol=0.1)
    assert command("x.csv --lags 1")["autocorrelated"] == [True, True]
    assert "--lags is '0'" in command("x.csv --lags 0", status=2)


def test_a_state_titled_like_a_clock():
    TABLE.drop(columns="t").rename(columns={"p1": "k"}).to_csv("all.csv", index=False)
    assert "--time none" in command(f"all.csv {MODEL}", status=2)
    assert_allclose(command(f"all.csv {MODEL} --time none")["A"], EXPECTED, atol=1e-12)


def test_the_offset_is_written():
    x = 10 * (1 - 0.9 ** np.arange(30))  # x⁺ = 0.9x + 1
    pd.DataFrame({"level": x}).to_csv("x.csv", index=False)
    command("x.csv --lags 1 --out-offset offset.csv")
    assert pd.read_csv("offset.csv", index_col=0).loc["level", "offset"] == pytest.approx(1)
