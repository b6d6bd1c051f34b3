"""A chain of masses and springs: find who pulls on whom, and how hard, from short experiments."""

import matplotlib.pyplot as plt

import blockcvx as bc

STEP, STIFFNESS = 0.2, 1.5
chain = bc.sysid.mass_spring_chain(12, stiffness=STIFFNESS, step=STEP)
states, forces = chain.simulate(runs=15, steps=5, noise=0.01, seed=1)

# Each mass has a position and a velocity, and one force of its own.
estimate = bc.sysid.identify(states, forces, state_sizes=2, input_sizes=1)
print(estimate)
print("The graph is exact:", (estimate.graph == chain.graph).all())

# A neighbour's position changes a velocity by step × stiffness.
springs = estimate.A[1::2, ::2].diagonal(1) / STEP
print(f"Stiffness: {springs.min():.3f} to {springs.max():.3f}, for a true {STIFFNESS}")

print("\nThe witness for mass 5, which covers the penalised fit only:")
print(estimate.certify(5, solver="prox"))

bc.plot.graph(estimate, truth=chain.graph)
plt.savefig("mass_spring.png", bbox_inches="tight")
