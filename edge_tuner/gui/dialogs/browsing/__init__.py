"""Choosing a file or a folder of a machine, and managing the files that were sent to it."""
