"""Reading options reach the file that needs them, and the remedy that an error names works."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from blockcvx.cli import main

# X = 2I, so least squares halves Y.
X = "a,b,c\n2,0,0\n0,2,0\n0,0,2\n"
Y = "u,v\n1.5,2.5\n3.5,0.5\n4.5,1.5\n"
THETA = [[0.75, 1.25], [1.75, 0.25], [2.25, 0.75]]
CODED_X = "code,a,b,c\n71,2,0,0\n35,0,2,0\n90,0,0,2\n"
CODED_Y = "code,u,v\n90,4.5,1.5\n71,1.5,2.5\n35,3.5,0.5\n"
TEXT_Y = "u,v,sex\n1.5,2.5,M\n3.5,0.5,F\n4.5,1.5,M\n"


@pytest.fixture
def solve(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def call(x, y, options="", encoding="utf-8"):
        Path("X.csv").write_text(x, encoding)
        Path("Y.csv").write_text(y)
        with pytest.raises(SystemExit) as stop:
            main(shlex.split(f"solve X.csv Y.csv --lam 0 --json {options}"))
        out, err = capsys.readouterr()
        return err if stop.value.code else json.loads(out)["theta"]

    return call


@pytest.mark.parametrize(
    ("x", "y", "options"),
    [
        (CODED_X, Y, "--row-names"),
        (CODED_X, CODED_Y, "--row-names"),
        (X, TEXT_Y, "--drop-column sex"),
        ("a,b,c,sex\n2,0,0,M\n0,2,0,F\n0,0,2,M\n", TEXT_Y, "--drop-column sex"),
        (X.replace("a,b,c", "400,402,404"), Y.removeprefix("u,v\n"), "--header"),
        (X.replace("c\n", "c\nkg,m,s\n"), Y, "--skip-line 2"),
        (X.replace("c\n", "c\nkg,m,s\n"), Y.replace("v\n", "v\nkg,m\n"), "--skip-line 2"),
        (X.replace(",", ":"), Y, "--separator :"),
        (X.replace(",", "¦"), Y, "--separator ¦"),
    ],
)
def test_an_option_costs_the_other_file_nothing(solve, x, y, options):
    np.testing.assert_allclose(solve(x, y, options), THETA)


@pytest.mark.parametrize(
    ("x", "y", "options", "remedy"),
    [
        (X, TEXT_Y, "", "--y-drop-column 'sex'"),
        (X, Y.replace("v\n", "v\nkg,m\n"), "", "--y-skip-line 2"),
        (X, Y.replace("u,v", "2019,2020"), "", "--y-header"),
        (X, Y.replace(",", ";").replace("\n4", "\nsee;note\n4"), "", "--y-skip-line 4"),
        (X, Y.replace("v\n", "v\nkg,m\nraw,raw\n"), "", "--y-skip-line 2,3"),
        (CODED_X, CODED_Y.replace("code", "key"), "--row-names", "--y-row-names"),
    ],
)
def test_a_remedy_for_y_names_a_flag_that_works(solve, x, y, options, remedy):
    assert remedy in solve(x, y, options)
    np.testing.assert_allclose(solve(x, y, f"{options} {remedy}"), THETA)


def test_the_flags_for_an_encoding_and_for_doubtful_values(solve):
    russian = X.replace("a,", "рост,")
    assert "--encoding 'cp1251'" in solve(russian, Y, encoding="cp1251")
    np.testing.assert_allclose(solve(russian, Y, "--encoding cp1251", encoding="cp1251"), THETA)
    low = Y.replace("0.5", "-999")
    assert "--trust-values" in solve(X, low)
    assert solve(X, low, "--trust-values")[1][1] == pytest.approx(-499.5)


def test_a_misspelt_column_is_reported_for_x(solve):
    assert "X.csv: no columns are named 'd'" in solve(X, Y, "--drop-column d")


def test_a_support_file_is_offered_no_flag(solve):
    Path("S.csv").write_text("block,on\na,1\nb,1\nc,0\nTotal,2\n")
    message = solve(X, Y, "--support S.csv").splitlines()[-1]
    assert "'Total'" in message
    assert not re.search(r"--\w", message)


def test_help_on_a_terminal_without_greek():
    run = subprocess.run(
        [sys.executable, "-m", "blockcvx", "solve", "--help"],
        capture_output=True,
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
    )
    assert b"Estimate Theta at one lambda" in run.stdout
