"""Finds Edge Tuner on a device, and installs, updates and removes its private copy there."""
