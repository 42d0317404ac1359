"""Reads a checkpoint's config and headers, never its weights or its code."""
