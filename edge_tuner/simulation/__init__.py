"""The simulated engine: a scheduler, its cost model, and a server that runs them on the real clock."""
