"""Chooses an engine for each request. State machines that are told the time."""
