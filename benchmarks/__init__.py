"""Measurements against the targets. Run each alone: python -m benchmarks.NAME"""
