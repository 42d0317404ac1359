"""Replays a deployment's workload on devices that are already serving, for `edge-tuner verify`."""
