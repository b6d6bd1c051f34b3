"""A sparse vector autoregression of US monthly series: a block holds all lags of one series.

The data is $BLOCKCVX_DATA/fredmd/series_stationary.csv: FRED-MD, with its published
transformations (McCracken and Ng 2016, JBES 34:574; Federal Reserve Bank of St. Louis; modified
ODC-BY 1.0; as distributed with the R package BVAR by Kuschnig and Vashold).
"""

import os
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import blockcvx as bc

if "BLOCKCVX_DATA" not in os.environ:
    print("Skipped: set BLOCKCVX_DATA to a folder that holds fredmd/series_stationary.csv")
    sys.exit()

LAGS = 3
TARGETS = ["INDPRO", "PAYEMS", "UNRATE", "HOUST", "CPIAUCSL", "FEDFUNDS"]
series = pd.read_csv(Path(os.environ["BLOCKCVX_DATA"], "fredmd", "series_stationary.csv"))
series.index = pd.period_range("1960-03", periods=len(series), freq="M")  # the file has no dates
series = series.loc[:"2019"]  # the months of 2020 would outweigh all others
early = series.loc[:"1999"]
series = (series - early.mean()) / early.std()

X = pd.concat([series.shift(k).add_suffix(f" lag {k}") for k in range(1, LAGS + 1)], axis=1)[LAGS:]
Y = series[TARGETS][LAGS:]
blocks = bc.Partition.from_labels(list(series.columns) * LAGS, TARGETS)
# A series' own lags are not penalised.
weights = (series.columns.to_numpy()[:, None] != TARGETS).astype(float)
problem = bc.Problem(X.loc[:"1999"], Y.loc[:"1999"], blocks, bc.L2(), weights, fit_intercept=True)
path = bc.solve_path(problem, n_lams=15, min_ratio=0.1)


def squared_errors(solution, first, last):
    forecast = X.loc[first:last].to_numpy() @ solution.theta + solution.intercept
    return np.square(Y.loc[first:last] - forecast).mean()


# Fit until 1999, choose λ on the next ten years, and judge it on the ten after those.
own_lags = path[0]
best = min(path, key=lambda solution: squared_errors(solution, "2000", "2009").sum())
ratios = squared_errors(best, "2010", "2019") / squared_errors(own_lags, "2010", "2019")
print(f"lam = {best.lam:.3f}. Squared error in 2010-2019, relative to a series' own lags alone:")
for target, selected, weight in zip(TARGETS, best.support.T, weights.T, strict=True):
    drivers = series.columns[selected & (weight > 0)]
    print(f"{target:9} {ratios[target]:.2f}  from {', '.join(drivers) or 'no other series'}")
print("Data: FRED-MD, McCracken and Ng 2016, Federal Reserve Bank of St. Louis")

bc.plot.theta(best)
plt.savefig("fredmd_var.png", bbox_inches="tight")
