"""An undirected consensus network: recover its links and their weights, with no inputs."""

import matplotlib.pyplot as plt
import numpy as np

import blockcvx as bc

AGENTS = 30
rng = np.random.default_rng(2)
links = [(i, (i + 1) % AGENTS) for i in range(AGENTS)]
links += [rng.choice(AGENTS, size=2, replace=False) for _ in range(15)]
network = bc.sysid.consensus_network(links, weights=rng.uniform(0.5, 1.5, len(links)))

# The agents soon agree, and then reveal little: many short runs beat one long one.
opinions, _ = network.simulate(runs=30, steps=4, noise=0.01, seed=rng)
estimate = bc.sysid.identify(opinions)
print(estimate)

# Each direction is estimated separately, so symmetry is a check that needs no truth.
print("Links found in one direction only:", (estimate.graph & ~estimate.graph.T).sum())
weights = (estimate.A + estimate.A.T) / 2
print("The graph is exact:", (estimate.graph == network.graph).all())
print(f"Largest error of a weight: {np.abs(weights - network.A).max():.4f}")

bc.plot.graph(estimate, truth=network.graph)
plt.savefig("consensus.png", bbox_inches="tight")
