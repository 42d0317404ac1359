"""Ranks models for a device, or devices for a model, and takes a row into the project."""
