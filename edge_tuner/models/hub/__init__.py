"""Hugging Face: its repositories, its search, and its cache on this machine."""
