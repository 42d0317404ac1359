"""Turns the bundled catalogue into profiles, and keeps it up to date."""
