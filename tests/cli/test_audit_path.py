"""`blockcvx audit --lams`. With X = I and three samples, Θ is y less 3λ."""

import json
from pathlib import Path

import pytest

FILES = {
    "data.csv": "a,b,c,y\n1,0,0,9\n0,1,0,6\n0,0,1,1\n",
    "lams.csv": "2\n1\n",
    "three.csv": "2\n1\n0.5\n",
    "glmnet.csv": '"","s0","s1"\n"(Intercept)",0,0\n"b",0,3\n"a",3,6\n"c",0,0\n',
    "by_rows.csv": "3,0,0\n6,3,0\n",
    "screened.csv": "3,0,0\n6,0,0\n",
    "square.csv": "3,0,0\n6,3,0\n7.5,4.5,0\n",
    "named.csv": "a,b,c\n3,0,0\n6,3,0\n7.5,4.5,0\n",
    "first.csv": "3\n0\n0\n",
    "second.csv": "6\n3\n0\n",
}


@pytest.fixture
def audit(run_command):
    for name, text in FILES.items():
        Path(name).write_text(text)
    return lambda line: run_command(f"audit data.csv --target y {line}")


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("glmnet.csv --lams lams.csv", 0, "2 points, λ from 2 to 1: optimal"),
        ("by_rows.csv --lams lams.csv --require-support", 0, "Support: matches"),
        ("named.csv --lams three.csv", 0, ": optimal"),
        ("first.csv second.csv --lams lams.csv", 0, ": optimal"),
        ("screened.csv --lams lams.csv", 1, "Not optimal at 1 of 2: λ = 1"),
        ("square.csv --lams three.csv", 2, "is square"),
        ("first.csv second.csv --lams three.csv", 2, "takes 3 files"),
        ("first.csv second.csv --lam 1", 2, "--lams for a path"),
        ("by_rows.csv --lams lams.csv --lam 1", 2, "exactly one"),
        ("by_rows.csv --lams square.csv", 2, "one column"),
    ],
)
def test_each_form_and_each_refusal(audit, line, status, words):
    code, out, error = audit(line)
    assert code == status
    assert words in (error if status == 2 else out)


def test_json_and_the_lambdas_of_our_own_path(audit, run_command):
    assert run_command("path data.csv --target y --lam 2 --lam 1 --out path.csv")[0] == 0
    record = json.loads(audit("screened.csv --lams path.csv --json")[1])
    assert (record["lams"], record["first_failing_lam"]) == ([2, 1], 1)
    assert record["cause"] == "screened_wrongly"
    assert [point["cause"] for point in record["points"]] == [None, "screened_wrongly"]
