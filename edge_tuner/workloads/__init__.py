"""Reads, generates and reshapes workloads."""
