"""Finds, starts, guards and stops engines, and streams from them."""
