"""Exports a set-up, and decides how a gateway is exposed."""
