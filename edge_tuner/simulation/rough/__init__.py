"""Speeds before any calibration: from what a step reads and computes, and the figures of the device."""
