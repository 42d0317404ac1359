"""Simulated engines: schedulers and their cost model, for a virtual clock or for the real one."""
