"""Turns the bundled catalogue into profiles."""
