"""The kinds of job that a worker carries to their end."""
