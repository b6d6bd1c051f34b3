"""What a proof costs beside a solve, on the cases of the peer benchmark.

    python examples/benchmarks/certify_cost.py [case ...]

Each time is the least of several runs after a warm-up, and includes building the `Problem`.
A path is certified at its smallest λ. Time in exact arithmetic is shown apart.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path
from unittest.mock import patch

from measuring import available_cases, cases, problem_of, process_cost, timed

import blockcvx as bc
from blockcvx.certificate import certifying

SECONDS_PER_TIMING = 0.3


def least_time(run):
    """The best (seconds, seconds of them in exact arithmetic), and the result."""
    decide = certifying._decide_in_rationals
    times, exact = [], []

    def timed_decide(primal, proof):
        seconds, proof = timed(partial(decide, primal, proof))
        exact.append(seconds)
        return proof

    with patch.object(certifying, "_decide_in_rationals", timed_decide):
        while len(times) < 2 or sum(total for total, _ in times[1:]) < SECONDS_PER_TIMING:
            exact.clear()
            seconds, result = timed(run)
            times.append((seconds, sum(exact)))
    return *min(times), result


def on_case(function, case, solver="prox"):
    return function(problem_of(case), case.lam, solver=solver)


def compare_with_solve(names):
    print("| case | solve, ms | certify, ms | ratio | exact arithmetic, ms | verdict |")
    print("|---|--:|--:|--:|--:|---|")
    for name, case in available_cases(names):
        solving = least_time(partial(on_case, bc.solve, case))[0]
        total, exact, cert = least_time(partial(on_case, bc.certify, case))
        print(
            f"| {name} | {solving * 1e3:.1f} | {(total - exact) * 1e3:.1f} | "
            f"{(total - exact) / solving:.1f} | {exact * 1e3:.0f} | {cert.verdict} |",
            flush=True,
        )


def time_section_iv():
    seconds, _, cert = least_time(partial(on_case, bc.certify, cases.load("section-iv"), "auto"))
    print("\n| Section IV | seconds |\n|---|--:|")
    print(f"| certify through {cert.solver} | {seconds:.2f} |")
    with tempfile.TemporaryDirectory() as folder:
        cert.save(file := Path(folder, "proof.npz"))
        command = [sys.executable, "-m", "blockcvx", "verify", file]
        seconds = process_cost(command, limit=60, runs=2).seconds
    print(f"| blockcvx verify, whole process | {seconds:.2f} |")


if __name__ == "__main__":
    plain = [
        name
        for name, (kind, _) in cases.CASES.items()
        if kind not in ("classes", "defaults", "sources", "tasks")
    ]
    chosen = sys.argv[1:] or plain
    compare_with_solve(chosen)
    if "section-iv" in chosen:
        time_section_iv()
