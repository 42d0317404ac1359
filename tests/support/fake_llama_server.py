"""Stands in for the `llama-server` that an installation brings."""

import sys
from itertools import pairwise

given = dict(pairwise(sys.argv))
if "--version" in sys.argv:
    sys.exit(print("version: 9222 (test)"))
if given.get("--port", "0") == "0":
    sys.exit()

from edge_tuner.simulation.cost import SimulatedEngine  # noqa: E402 (slow, so only when serving)
from edge_tuner.simulation.server import main  # noqa: E402

sizes = {"context_tokens": 1024, "max_running": 8, "blocks": 99, "block_tokens": 128, "kv_tokens": 4224}
main(int(given["--port"]), SimulatedEngine(model="fake", step_s=0.005, token_s=0, **sizes))
