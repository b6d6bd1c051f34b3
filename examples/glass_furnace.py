"""A glass furnace: which of three inputs and six temperatures drive each temperature?

The data is $BLOCKCVX_DATA/files/glassfurnace.dat, measured on a Philips furnace: DaISy database,
contributed by Peter Van Overschee, KU Leuven (Van Overschee and De Moor 1994, Automatica 30:75).
"""

import os
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import blockcvx as bc

if "BLOCKCVX_DATA" not in os.environ:
    print("Skipped: set BLOCKCVX_DATA to a folder that holds files/glassfurnace.dat")
    sys.exit()

INPUTS, SENSORS = ["heating 1", "cooling", "heating 2"], [f"T{k}" for k in range(1, 7)]
record = pd.read_csv(
    Path(os.environ["BLOCKCVX_DATA"], "files", "glassfurnace.dat"),
    sep=r"\s+",
    names=["sample", *INPUTS, *SENSORS],
    index_col="sample",
)
# In this record an input shows in the temperatures of its own row, so u is the next row's.
record[INPUTS] = record[INPUTS].shift(-1)
past, future = record.iloc[:900], record.iloc[900:]


def one_step_error(estimate):
    """A and B have a matrix for each lag, side by side. The first 24 rows only serve as a past."""
    lags = range(1, estimate.lags + 1)
    x, u = (np.hstack([future[names].shift(k) for k in lags]) for names in (SENSORS, INPUTS))
    forecast = x @ estimate.A.T + u @ estimate.B.T + estimate.offset
    return np.sqrt(np.square(future[SENSORS].to_numpy() - forecast)[24:].mean())


estimate = bc.sysid.identify(past[SENSORS], past[INPUTS])
print(estimate)
for sensor, driven in zip(SENSORS, estimate.input_graph, strict=True):
    print(f"{sensor} responds to: {', '.join(np.compress(driven, INPUTS)) or 'no input'}")

print("\nOne-step error on the samples held out:")
fits = {
    "selected": estimate,
    "one lag": bc.sysid.identify(past[SENSORS], past[INPUTS], lags=1),
    "least squares": bc.sysid.identify(past[SENSORS], past[INPUTS], lam=0),
    "each sensor alone": bc.sysid.identify(past[SENSORS], past[INPUTS], lam=1),
}
for name, fit in fits.items():
    size = np.count_nonzero(fit.A) + np.count_nonzero(fit.B)
    print(f"{name:18} {one_step_error(fit):.4f} with {size} coefficients")
print("Six sensors are not the furnace's whole state: an edge predicts, and need not cause.")
print("Data: DaISy, Peter Van Overschee, KU Leuven")

bc.plot.graph(estimate)
plt.savefig("glass_furnace.png", bbox_inches="tight")
