"""Calibrations, tunings and capacity sweeps, which the worker carries to their end by itself."""
