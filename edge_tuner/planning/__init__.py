"""Class rules and fit rules: pure functions from a device, a model and a tuning to a plan."""
