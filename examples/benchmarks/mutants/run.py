"""The mutation test: solvers with one bug each must fail the battery, and pass without it."""

import argparse
import sys
from functools import partial

import after
import before
import last
import numpy as np

import blockcvx as bc

# The table says whether a bug is caught without the cases whose names start like these.
STRUCTURED = (
    *("suppressor", "strong_rule", "late_entry", "leaving", "path", "equal_", "correlated"),
    *("ill_conditioned_", "uneven_columns", "tall", "very_wide", "large_support"),
    *("combined", "mostly_zeros", "small_weights", "large_weights", "constant_column"),
    *("large_means", "ignored_outlier", "zero_sample_weight", "many_responses", "large_groups"),
)
SHOWN = 3


def not_passed(mutant, seed, bug):
    """The names of the cases that fail, and of those that are undecided."""
    solver = partial(mutant.solver, bug=bug)
    prefix = f"{getattr(mutant.penalty, 'name', mutant.penalty)}-"
    with np.errstate(all="ignore"):
        report = bc.testing.check_solver(solver, mutant.penalty, mutant.supports, seed=seed)
    return (
        [name.removeprefix(prefix) for name in report.names(result)]
        for result in ("failed", "undecided")
    )


def listed(names):
    more = f" and {len(names) - SHOWN} more" if len(names) > SHOWN else ""
    return ", ".join(f"`{name}`" for name in names[:SHOWN]) + more or "**none**"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "solvers", nargs="*", help="their names, or before, after or last; by default all"
    )
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print("| Bug | Written | Cases that catch it | Caught by the simple cases |")
    print("|---|---|---|---|")
    count = caught = sound = 0
    for module in (before, after, last):
        for mutant in module.MUTANTS:
            if options.solvers and not {module.__name__, mutant.solver.__name__} & {
                *options.solvers
            }:
                continue
            failed, _ = not_passed(mutant, options.seed, bug=True)
            by_simple = "no" if all(name.startswith(STRUCTURED) for name in failed) else "yes"
            print(
                f"| {mutant.bug} | {module.__name__} | {listed(failed)} | {by_simple} |", flush=True
            )
            false_alarms = [*np.concatenate([*not_passed(mutant, options.seed, bug=False)])]
            if false_alarms:
                print(f"Without its bug it does not pass {listed(false_alarms)}", flush=True)
            count, caught, sound = count + 1, caught + bool(failed), sound + (not false_alarms)
    print(f"\nOf {count} solvers, {caught} fail with their bug and {sound} pass without it.")
    sys.exit(not count == caught == sound)


if __name__ == "__main__":
    main()
