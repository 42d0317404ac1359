"""Writes a plan as the files that its engines start from."""
