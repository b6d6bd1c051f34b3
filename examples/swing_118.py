"""Swing dynamics on the IEEE 118-bus network: its lines, from fewer samples than variables.

The trajectories are simulated. The lines are $BLOCKCVX_DATA/ieee_grid/edges.csv, the branch table
of the IEEE PES Power Grid Library v23.07 (CC BY 4.0; case © 1999 Richard D. Christie, University
of Washington).
"""

import os
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

import blockcvx as bc

if "BLOCKCVX_DATA" not in os.environ:
    print("Skipped: set BLOCKCVX_DATA to a folder that holds ieee_grid/edges.csv")
    sys.exit()

lines = pd.read_csv(Path(os.environ["BLOCKCVX_DATA"], "ieee_grid", "edges.csv"))
grid = bc.sysid.swing_network(lines[["from_bus", "to_bus"]] - 1, 1 / lines["x"])
states, power = grid.simulate(runs=60, steps=5, noise=0.001, seed=118)

buses = [f"bus {number}" for number in range(1, 119)]
estimate = bc.sysid.identify(
    states, power, state_groups=[bus for bus in buses for _ in range(2)], input_groups=buses
)
print(estimate)
precision, recall = bc.sysid.precision_recall(estimate.graph, grid.graph)
print(f"Precision {precision:.3f}, recall {recall:.3f}")
print(f"Largest error in A: {abs(estimate.A - grid.A).max():.1e}")
print("Network: IEEE PES Power Grid Library v23.07, CC BY 4.0")

bc.plot.graph(estimate, truth=grid.graph)
plt.savefig("swing_118.png", bbox_inches="tight")
