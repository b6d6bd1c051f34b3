"""Whether default `cross_validate` chooses the λ of an exhaustive search at full tolerance.

    python examples/benchmarks/lambda_choice.py [NAME ...]

The search takes the default grid a decade past where it ended, and at least to 0.01·λ_max. The
excess is that of the default's λ over the least error, both in the search. Needs BLOCKCVX_DATA.
"""

import argparse
import os
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import cases, duration, print_header, print_row, timed

import blockcvx as bc


def table(name, file):
    return pd.read_csv(Path(os.environ["BLOCKCVX_DATA"], name, f"{file}.csv"))


def tables(name, x="X", y="Y", grouped=False, **options):
    if grouped:
        options["blocks"] = bc.Partition.from_labels(table(name, "groups")["group"].tolist())
    return {"X": table(name, x), "Y": table(name, y), **options}


def factors(X, Y, **options):
    """A block for each column of X, with an indicator for each level of a factor."""
    parts = [pd.get_dummies(X[[name]], dtype=float) for name in X]
    blocks = bc.Partition([part.shape[1] for part in parts])
    return {"X": pd.concat(parts, axis=1), "Y": Y, "blocks": blocks, **options}


def splice_donor(name):
    data = table(name, "data")
    return factors(data.drop(columns="y"), data["y"], loss=bc.Logistic())


def star(name):
    X = table(name, "X").astype({"sch": "category"})  # schools are numbered
    return factors(X, table(name, "Y"), missing="skip")


def tasks(name):
    case = cases.load(f"{name}-l2")
    return {"X": case.X, "Y": case.Y[:, 0], "task": case.task}


def one_lag(name):
    series = table(name, "series_stationary").to_numpy()
    return {"X": series[:-1], "Y": series[1:]}


# From a data set's name to the arguments of its `Problem`.
DATA = {
    **dict.fromkeys(["yeast", "mice", "nir", "atp1d", "alzheimer"], tables),
    **dict.fromkeys(["bardet", "birthwt"], partial(tables, grouped=True)),
    "riboflavin": partial(tables, y="y"),
    "alzheimer_class": lambda _: tables("alzheimer", y="class", loss=bc.Logistic()),
    "splice_donor": splice_donor,
    "srbct": partial(tables, x="X_train", y="y_train", loss=bc.Multinomial()),
    "dna_splice": partial(tables, y="y", grouped=True, loss=bc.Multinomial()),
    **dict.fromkeys(["school", "parkinsons"], tasks),
    "star_missing": star,
    "fredmd": one_lag,
}


def compare(problem, shuffle):
    """The cells of one row."""
    seconds, default = timed(lambda: bc.cross_validate(problem, shuffle=shuffle))
    top, step = problem.lambda_max, cases.PATH[1]
    last = min(default.lams.min() / top / 10, 0.01)
    lams = top * step ** np.arange(np.ceil(np.log(last) / np.log(step) - 1e-6) + 1)
    full_seconds, full = timed(lambda: bc.cross_validate(problem, lams, shuffle=shuffle, tol=1e-8))
    (chosen,) = np.flatnonzero(np.isclose(lams, default.lam, atol=0))
    excess = full.mean[chosen] / full.mean.min() - 1
    return (
        f"{default.lam / top:.3g}",
        f"{full.lam / top:.3g}",
        "same λ" if lams[chosen] == full.lam else f"{100 * excess:.2g}%",
        (~full.converged).sum(),
        f"{duration(seconds)}, {duration(full_seconds)}",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(DATA))
    names = parser.parse_args().names or list(DATA)
    if unknown := [name for name in names if name not in DATA]:
        parser.error(f"no data set {', '.join(unknown)}: choose from {', '.join(DATA)}")
    if "BLOCKCVX_DATA" not in os.environ:
        parser.error("set BLOCKCVX_DATA to the folder of the data sets")
    titles = "λ/λ_max", "Exhaustive", "Excess error", "Its unconverged solves", "Times"
    print_header("Data", "Scaled", "Penalty", "Folds", *titles)
    for name in names:
        data = DATA[name](name)
        for scaled, penalty, shuffle in product([True, False], [bc.L2, bc.LInf], [True, False]):
            problem = bc.Problem(**data, penalty=penalty(), fit_intercept=True, standardize=scaled)
            labels = "yes" if scaled else "no", f"`{penalty.__name__}`"
            folds = "shuffled" if shuffle else "consecutive"
            print_row(name, *labels, folds, *compare(problem, shuffle))


if __name__ == "__main__":
    main()
