"""What commands write: it is checked before the work, and nothing is lost."""

import inspect
import os
import pkgutil
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd
import pytest

import blockcvx as bc
from blockcvx.cli import commands
from blockcvx.cli.destinations import Output
from blockcvx.cli.option_groups import expand_groups

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs /dev and links")


@pytest.fixture
def run(run_command):
    """X and Y of an exact fit: u = 100 + 2a − b and v = −7 + 3b."""
    X = pd.DataFrame(np.random.default_rng(0).normal(5, 1, (30, 3)), columns=list("abc"))
    Y = pd.DataFrame({"u": 100 + 2 * X.a - X.b, "v": -7 + 3 * X.b})
    X.to_csv("X.csv", index=False)
    Y.to_csv("Y.csv", index=False)
    return run_command


def read_matrix(file):
    if file.endswith(".npy"):
        return np.load(file)
    separator = "," if file.endswith(".csv") else "\t"
    # Before 3.1, pandas' own parser could miss the last digit.
    return pd.read_csv(file, sep=separator, index_col=0, dtype=str).to_numpy().astype(float)


@pytest.mark.parametrize("file", ["theta.csv", "theta.tsv", "theta.txt", "theta.dat", "theta.npy"])
@pytest.mark.parametrize("command", ["solve", "solve --refit", "certify --no-window"])
def test_the_intercept_is_printed_and_saved_and_the_file_reads_back(run, command, file):
    problem = "X.csv Y.csv --intercept --standardize --lam 1e-6"
    status, out, _ = run(f"{command} {problem} --out {file}")
    assert status == 0
    printed = re.search(r"^Intercept: u (\S+), v (\S+)$", out, re.MULTILINE).groups()
    assert list(map(float, printed)) == pytest.approx([100, -7], abs=1e-3)
    saved = read_matrix(file)
    np.testing.assert_allclose(saved, [[2, 0], [-1, 3], [0, 0], [100, -7]], atol=1e-3)
    assert (bc.io.read_theta(file, (3, 2), list("abc"), list("uv")).values == saved[:-1]).all()
    assert run(f"certify {problem} --no-window --truth {file}")[0] in (0, 1)
    if "--refit" not in command:
        assert run(f"audit {problem} {file}")[0] == 0


@pytest.mark.parametrize("file", ["theta.csv", "theta.npy"])
@pytest.mark.parametrize("names", [None, ["(Intercept)", "b", "c"], ["400", "410", "420"]])
@pytest.mark.parametrize("theta", [[1.0, 2, 3], [[1.0, 4], [2, 5], [3, 6]]])
def test_an_intercept_is_told_from_predictors_of_any_names(tmp_path, file, names, theta):
    theta = np.array(theta)
    bc.io.write_theta(tmp_path / file, theta, theta.sum(axis=0), names)
    matrix = theta.reshape(3, -1)
    assert read_matrix(str(tmp_path / file))[-1] == pytest.approx(theta.sum(axis=0))
    assert (bc.io.read_theta(tmp_path / file, matrix.shape, names).values == matrix).all()


def test_without_an_intercept_the_file_is_theta_alone(run):
    _, out, _ = run("solve X.csv Y.csv --lam 1 --out theta.csv")
    assert "Intercept" not in out
    assert pd.read_csv("theta.csv")["name"].tolist() == list("abc")


def test_a_row_too_many_is_left_out_only_if_it_is_marked_as_the_intercept(run):
    Path("glmnet.csv").write_text('"","s0"\n"(Intercept)",9\n"b",2\n"a",1\n')
    assert bc.io.read_theta("glmnet.csv", (2, 1), ["a", "b"]).values.tolist() == [[1], [2]]
    np.save("unmarked.npy", [9.0, 1, 2])
    with pytest.raises(bc.InputError, match="give a table of 2 × 1"):
        bc.io.read_theta("unmarked.npy", (2, 1))


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def assert_refused_before_reading(run, line, cause):
    before = contents()
    status, out, err = run(line)
    assert (status, out) == (2, "")
    assert err.startswith("Error")  # the note of what was read would come first
    assert cause in err
    assert contents() == before


WRITERS = [
    ("solve X.csv Y.csv --lam 1 --out", ".csv"),
    ("solve X.csv Y.csv --lam 1 --plot", ".png"),
    ("path X.csv Y.csv --out", ".csv"),
    ("certify X.csv Y.csv --lam 1 --out", ".npy"),
    ("certify X.csv Y.csv --lam 1 --save", ".npz"),
    ("window X.csv Y.csv --truth Y.csv --plot", ".svg"),
    ("verify X.csv --plot", ".pdf"),
    ("identify X.csv --out-a", ".csv"),
    ("identify X.csv --inputs Y.csv --out-b", ".tsv"),
    ("identify X.csv --out-graph", ".csv"),
]


@pytest.mark.parametrize(("line", "suffix"), WRITERS)
def test_an_output_that_cannot_be_written_is_refused_before_the_work(run, line, suffix):
    Path(f"kept{suffix}").write_text("kept")
    Path(f"kept{suffix}").chmod(0o444)
    Path(f"folder{suffix}").mkdir()
    os.link("X.csv", f"link{suffix}")
    for name, cause in {
        "kept": "write-protected",
        "absent/new": "folder that exists",
        "folder": "name a file",
        "link": "is an input",
    }.items():
        assert_refused_before_reading(run, f"{line} {name}{suffix}", cause)
    if "--save" not in line:
        assert_refused_before_reading(run, f"{line} new.xlsx", "end the name in")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("certify X.csv Y.csv --lam 1 --save p.png --plot p.png", "--plot and --save are one"),
        ("certify X.csv Y.csv --lam 1 --save t.npy --out sub/../t.npy", "one file"),
        ("identify X.csv --out-a m.csv --out-graph m.csv", "one file"),
        ("solve data.npz:X Y.csv --lam 1 --weights w.csv --out w.csv", "is an input"),
        ("certify data.npz:X Y.csv --lam 1 --save data.npz", "is an input"),
        ("identify X.csv --inputs w.csv --out-a w.csv", "is an input"),
    ],
)
def test_no_output_replaces_another_file_of_the_command(run, line, cause):
    Path("sub").mkdir()
    Path("w.csv").write_text("1\n1\n1\n")
    np.savez("data.npz", X=np.eye(30))
    assert_refused_before_reading(run, line, cause)


def test_an_experiment_checks_every_file_before_its_first_trial(run):
    Path("transition.png").write_text("kept")
    Path("transition.png").chmod(0o444)
    assert_refused_before_reading(run, "experiment group-lasso transition --quick", "protected")


def test_every_option_that_writes_a_file_is_declared_as_an_output():
    declared = []
    for _, name, _ in pkgutil.iter_modules(commands.__path__):
        command = expand_groups(import_module(f"{commands.__name__}.{name}").command)
        for parameter in inspect.signature(command).parameters.values():
            _, option, *marks = get_args(parameter.annotation)
            if (option.help or "").startswith(("Write", "Draw")) and option.metavar != "FOLDER":
                declared.append((name, parameter.name, [type(mark) for mark in marks]))
    assert ("solve", "out", [Output]) in declared
    assert [entry for entry in declared if entry[2] != [Output]] == []


def test_the_library_leaves_a_write_protected_file_alone(tmp_path):
    file = tmp_path / "kept.csv"
    file.write_text("kept")
    file.chmod(0o444)
    with pytest.raises(bc.InputError, match="write-protected"):
        bc.io.write_table(file, [1.0])
    assert file.read_text() == "kept"


def run_appending_to_log(line):
    Path("log").write_text("earlier\n")
    with open("log", "a") as log:
        command = [sys.executable, "-m", "blockcvx", *line.split()]
        finished = subprocess.run(command, stdout=log, stderr=subprocess.PIPE, text=True)
    return finished, Path("log").read_text("utf-8")


@posix_only
def test_standard_output_is_added_to_a_log(run):
    finished, log = run_appending_to_log("solve X.csv Y.csv --lam 0 --out /dev/stdout")
    assert finished.returncode == 0, finished.stderr
    assert log.startswith('earlier\n"name","u","v"\n')
    assert "Objective" in log


@posix_only
def test_the_log_itself_is_no_output(run):
    finished, log = run_appending_to_log("solve X.csv Y.csv --lam 0 --out log")
    assert "standard output and --out are one file" in finished.stderr
    assert log == "earlier\n"


@posix_only
def test_an_archive_reaches_a_descriptor_whole(tmp_path):
    with (
        open(tmp_path / "a.npz", "ab") as file,
        bc.io.atomic_write(f"/dev/fd/{file.fileno()}") as s,
    ):
        np.savez(s, x=[1, 2])
    with np.load(tmp_path / "a.npz") as archive:
        assert archive["x"].tolist() == [1, 2]
