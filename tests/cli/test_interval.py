"""Intervals of λ on the command line. With X = I, y = (3, 1), the window is 1/2 < λ < 3/2."""

import json
from pathlib import Path

import pytest


@pytest.fixture
def run(run_command):
    Path("X.csv").write_text("a,b\n1,0\n0,1\n")
    Path("y.csv").write_text("y\n3\n1\n")
    Path("support.csv").write_text("1\n0\n")
    return lambda command, options: run_command(
        f"{command} X.csv y.csv --support support.csv {options}"
    )


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        ("--lam 0.6:1.4 --require exact", 0, "success for every λ in [0.6, 1.4], margin at least"),
        ("--lam 0.6:inf", 0, "success for every λ in [0.6, inf)"),
        ("--lam-ratio 0.5:2 --require exact", 1, "support: disproved at λ = 3.0"),
        ("--lam 0.25:1 --window", 1, "failure at λ = 0.25 in [0.25, 1.0]"),
    ],
)
def test_certify_and_verify(run, run_command, options, status, words):
    found, out, _ = run("certify", f"{options} --save proof.npz")
    assert (found, words in out) == (status, True)
    require = "--require exact" * ("exact" in options)
    found, again, _ = run_command(f"verify proof.npz --data X.csv y.csv {require}")
    assert (found, words in again, out.split()[-1] in again) == (status, True, True)


def test_json(run, run_command):
    record = json.loads(run("certify", "--lam 0.25:inf --json --save proof.npz")[1])
    again = json.loads(run_command("verify proof.npz --json")[1])
    for found in (record, again):
        assert (found["verdict"], found["failing_lam"]) == ("failure", 0.25)
        assert (found["interval"], found["digest"]) == ([0.25, None], record["digest"])


def test_a_proved_window_prints_the_ends_that_are_proved(run):
    record = json.loads(run("window", "--prove --json")[1])
    ((low, high),) = record["exact"]
    assert record["rigorous"]
    assert 0.5 < low < 0.5 * (1 + 1e-6)
    assert 1.5 * (1 - 1e-6) < high < 1.5
    assert f"Exact recovery: λ {low} to {high} " in run("window", "--prove")[1]
    assert run("certify", f"--lam {low}:{high} --require exact")[0] == 0


@pytest.mark.parametrize(
    ("command", "options", "cause"),
    [
        ("certify", "--lam 1:", "LOW:HIGH"),
        ("certify", "--lam 1:2:3", "LOW:HIGH"),
        ("certify", "--lam-ratio x", "--lam-ratio is 'x'"),
        ("certify", "--lam 2:1", "low end first"),
        ("certify", "--lam 1:2 --lam-ratio 1", "exactly one"),
        ("certify", "--lam 1:2 --out theta.csv", "give one λ"),
        ("certify", "--lam 1:2 --loss huber", "certify single values"),
        ("window", "--prove --loss huber", "without --prove"),
    ],
)
def test_errors(run, command, options, cause):
    status, _, message = run(command, options)
    assert (status, cause in message) == (2, True)
