"""Run folders, and the metrics of a run."""
