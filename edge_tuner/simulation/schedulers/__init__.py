"""One module for each way of scheduling an engine's work."""
