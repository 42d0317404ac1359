"""Finds the machine that a project's device stands for."""

from edge_tuner.machine.local import LOCAL
from edge_tuner.machine.machine import Machine


def machine_for(device: str) -> Machine:
    """Returns the machine that acts for a project's `device`. A bare profile is simulated on this machine."""
    del device
    return LOCAL
