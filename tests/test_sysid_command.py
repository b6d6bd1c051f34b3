import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from blockcvx import io, sysid
from blockcvx.cli import main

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


@pytest.fixture
def identify(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def call(line, status=0):
        with pytest.raises(SystemExit) as stop:
            main(["identify", *line.split(), "--json"])
        out, err = capsys.readouterr()
        assert stop.value.code == status, err
        return json.loads(out) if out else err

    return call


def test_a_file_for_each_run_with_inputs_apart(identify):
    for k, run in enumerate(RUNS):
        run[STATES[:: -1 if k % 2 else 1]].to_csv(f"x{k}.csv", index=False)
        run[INPUTS].dropna().to_csv(f"u{k}.csv", index=False)
    Path("groups.csv").write_text("".join(f"{name},mass {name[1]}\n" for name in STATES[::-1]))
    files = " ".join(f"x{k}.csv --inputs u{k}.csv" for k in range(10))
    record = identify(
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
def test_one_table_of_many_runs(identify, table, index, flags):
    table.to_csv("all.csv", index=index)
    record = identify(f"all.csv {MODEL} {flags}")
    assert (record["n_runs"], record["n_samples"], record["state_names"]) == (10, 50, STATES)
    assert_allclose(record["A"], EXPECTED, atol=1e-12)


def test_no_pair_spans_a_missing_or_skipped_sample(identify):
    TABLE.drop(index=2).to_csv("skipped.csv", index=False)
    TABLE.assign(p1=TABLE.p1.mask(TABLE.index == 2)).to_csv("missing.csv", index=False)
    assert "--drop-missing" in identify(f"missing.csv {MODEL}", status=2)
    expected = sysid.identify([X[0, :2], X[0, 3:], *X[1:]], [U[0, :1], U[0, 3:], *U[1:]], 2, 1)
    for line in ("skipped.csv", "missing.csv --drop-missing"):
        assert_allclose(identify(f"{line} {MODEL}")["A"], expected.A, atol=1e-12)


def test_empty_rows_need_a_meaning(identify):
    parts = [run.to_csv(index=False, header=not k) for k, run in enumerate(RUNS)]
    Path("all.csv").write_text("\n".join(parts))
    assert "--blank-rows" in identify(f"all.csv {MODEL}", status=2)
    assert_allclose(identify(f"all.csv {MODEL} --blank-rows break")["A"], EXPECTED, atol=1e-12)


def test_witness_and_empty_groups_of_inputs(identify):
    TABLE.to_csv("all.csv", index=False)
    record = identify("all.csv --drop-column f2 --input f1 --input f3 --state-sizes 2 "
                      "--input-sizes 1,0,1 --lam 1 --witness")  # fmt: skip
    assert record["verdicts"] == ["success"] * 3
    assert_array_equal(record["input_graph"], np.diag([1, 0, 1]))
    assert "is an input" in identify(f"all.csv {MODEL} --out-a all.csv", status=2)


def test_a_state_titled_like_a_clock(identify):
    TABLE.drop(columns="t").rename(columns={"p1": "k"}).to_csv("all.csv", index=False)
    assert "--time none" in identify(f"all.csv {MODEL}", status=2)
    assert_allclose(identify(f"all.csv {MODEL} --time none")["A"], EXPECTED, atol=1e-12)
