"""Judges devices by what a replay of their deployment's workload showed."""
