"""The command line, which also writes down each ended request that its view of a run is shown.

Usage: python -m benchmarks.cuts.client WITNESS_FILE ARGUMENT...
"""

import json
import sys
from pathlib import Path

from edge_tuner.__main__ import main
from edge_tuner.app.runs.progress import RunProgress
from edge_tuner.cli import run_console
from edge_tuner.schema.worker_messages import RunEnded, RunUpdate

WITNESS = Path(sys.argv.pop(1))


class WitnessedRun(RunProgress):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self._ids = []

    def take(self, event):
        super().take(event)
        if isinstance(event, RunUpdate):
            self._ids += [record.id for record in event.records if record.ended_s is not None]
        elif isinstance(event, RunEnded) and event.run:
            with WITNESS.open("a") as lines:
                lines.write(json.dumps({"started": event.run.started, "ids": self._ids}) + "\n")


run_console.RunProgress = WitnessedRun
main()
