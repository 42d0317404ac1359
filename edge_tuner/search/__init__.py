"""Prediction, calibration, the automatic tuner and the capacity sweep."""
