"""The machines that are in use, and the way from a project to its machine."""
