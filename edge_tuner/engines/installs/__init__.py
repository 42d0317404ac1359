"""Puts engines and starter models into a private folder."""
