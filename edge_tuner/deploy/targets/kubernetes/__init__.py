"""Writes a description as a Kustomize folder: a DaemonSet with one pod for all that runs, and its Service."""
