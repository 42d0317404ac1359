"""Stored runs as files to hand on: HTML, CSV, JSON and pictures."""
