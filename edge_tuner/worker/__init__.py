"""The worker process, which owns the session, and its client."""
