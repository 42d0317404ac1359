"""Probes the device."""
