"""Exam scores in 139 schools: does a multi-task fit predict better than pooled or separate ones?

Each school is a task, and a block holds one feature's effects in all schools. Every fit is tuned by
cross-validation on three quarters of each school's pupils, and scored on the others. The data is
$BLOCKCVX_DATA/school, from the Inner London Education Authority, as prepared for MALSAR.
"""

import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

import blockcvx as bc

if "BLOCKCVX_DATA" not in os.environ:
    print("Skipped: set BLOCKCVX_DATA to a folder that holds school/data.csv")
    sys.exit()

pupils = pd.read_csv(Path(os.environ["BLOCKCVX_DATA"], "school", "data.csv"))
features = pupils.columns.drop(["task", "y"])
train, test = train_test_split(pupils, test_size=0.25, stratify=pupils.task, random_state=0)


def tuned(rows, task=None):
    model = bc.BlockLassoCV(15, penalty=bc.L2(), standardize=True, eps=0.01, tol=1e-6)
    return model.fit(rows[features], rows.y, task=task)


separate = pd.Series(np.nan, test.index)
for school, rows in test.groupby("task"):
    separate[rows.index] = tuned(train[train.task == school]).predict(rows[features])

predictions = {
    "multi-task": tuned(train, train.task).predict(test[features], task=test.task),
    "pooled": tuned(train).predict(test[features]),
    "separate": separate,
}
print(f"Mean squared error on {len(test)} held-out pupils, whose variance is {test.y.var():.1f}")
for name, predicted in predictions.items():
    squares = (test.y - predicted) ** 2
    excess = squares - (test.y - predictions["multi-task"]) ** 2
    against = f"  ({excess.mean():+.1f}, standard error {excess.sem():.1f})" if excess.any() else ""
    print(f"  {name:<11}{squares.mean():6.1f}{against}")
print("Data: Inner London Education Authority; Jiayu Zhou (MALSAR)")
