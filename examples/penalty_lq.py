"""The ℓ1/ℓq family on rows whose entries have equal magnitudes, which favours a large q."""

from functools import partial

import cvxpy as cp

import blockcvx as bc

family = {"q = 1": bc.L1()}
family |= {f"q = {q}": bc.Custom(partial(cp.pnorm, p=q)) for q in (1.5, 4)}
family |= {"q = inf": bc.LInf()}

rows = bc.Partition([1] * 20, [4])
instance = partial(bc.datasets.make_block_regression, 60, blocks=rows, sigma=0.4)
table = bc.compare_penalties(family, instance, lam_ratios=[0.4], n_trials=3)
print(table.groupby("penalty")[["recovered", "error", "margin"]].mean().round(3))
