"""A plan's engines behind a router, and the replay of a workload on them."""
