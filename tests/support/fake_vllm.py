"""Stands in for the `vllm` program in tests of faults. `write_fake_vllm` makes it executable."""

import json
import os
import subprocess
import sys
from pathlib import Path

from edge_tuner.simulation.cost import SimulatedEngine
from edge_tuner.simulation.server import main

subprocess.Popen(
    [sys.executable, "-c", "import signal, time; signal.signal(15, signal.SIG_IGN); time.sleep(600)"]
)
given = dict(zip(sys.argv[3::2], sys.argv[4::2], strict=False))
started_with = {
    "arguments": sys.argv[1:],
    "config": Path(given["--config"]).read_text(),
    "environment": {name: value for name, value in os.environ.items() if name.startswith(("VLLM", "GLOO"))},
    "cpus": sorted(os.sched_getaffinity(0)),
}
print(json.dumps(started_with))
print("(Worker pid=1) INFO 01-01 00:00:00 [runner.py:1] Starting to load model", flush=True)
# BEFORE SERVING
sizes = {"context_tokens": 1024, "max_running": 8, "blocks": 99, "block_tokens": 128, "kv_tokens": 4224}
main(int(given["--port"]), SimulatedEngine(model="fake", step_s=0.005, token_s=0, **sizes))
