"""Which transcription factors explain gene expression over the yeast cell cycle?

A block holds one factor's effects at all 18 times. The data is $BLOCKCVX_DATA/yeast: binding from
Lee et al. 2002 (Science 298:799) and expression from Spellman et al. 1998 (Mol Biol Cell 9:3273),
as prepared by Chun and Keles 2010 (JRSS-B 72:3) for the R package spls.
"""

import os
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import blockcvx as bc

if "BLOCKCVX_DATA" not in os.environ:
    print("Skipped: set BLOCKCVX_DATA to a folder that holds yeast/X.csv and yeast/Y.csv")
    sys.exit()

folder = Path(os.environ["BLOCKCVX_DATA"], "yeast")
binding = pd.read_csv(folder / "X.csv").rename(columns=lambda name: name.removesuffix("_YPD"))
expression = pd.read_csv(folder / "Y.csv")
problem = bc.Problem(binding, expression, fit_intercept=True, standardize=True)

path = bc.solve_path(problem, n_lams=25, min_ratio=0.3)
selected = np.array([solution.support[:, 0] for solution in path])
order = [k for k in selected.argmax(axis=0).argsort(kind="stable") if selected[:, k].any()]
print("Factors in the order of entry:", ", ".join(binding.columns[order]))

# The witness proves that the exact optimum at this λ has no other factor.
certificate = bc.certify(problem, path.lams[-1], solver="prox")
print(certificate)
print("Data: Lee et al. 2002, Spellman et al. 1998, Chun and Keles 2010")

figure, (left, right) = plt.subplots(1, 2, figsize=(13, 5), layout="constrained")
bc.plot.path(path, ax=left)
bc.plot.witness(certificate, ax=right)
figure.savefig("yeast_factors.png")
