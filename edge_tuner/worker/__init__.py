"""The worker process, which runs on the machine and owns the session."""
