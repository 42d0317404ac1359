"""What the benchmarks share: a clean environment, and a report that fails when a target is missed."""

import os
import sys
import tempfile
from contextlib import contextmanager

EDGE_TUNER = [sys.executable, "-m", "edge_tuner"]


@contextmanager
def scratch_home():
    """An empty home for the app, and bytecode as an installed copy has it. Yields the folder."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["EDGE_TUNER_HOME"] = folder
        yield folder


def judge(name, value, limit, unit):
    met = abs(value) <= limit
    print(f"{name}: {value:.2f} {unit}, target {limit:g} {unit}: {'met' if met else 'MISSED'}")
    return met
