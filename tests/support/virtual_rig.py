"""A rig whose engines are simulations at hidden speeds, on a clock of its own.

The speeds of a project with services are a dictionary, by their names.
"""

import random
from pathlib import Path

from msgspec.structs import replace

from edge_tuner.schema.plan.device import Reading
from edge_tuner.schema.plan.evidence import Evidence
from edge_tuner.schema.plan.speeds import KNOTS, CoreCost, Speeds, StepCost
from edge_tuner.schema.run.trials import TuningRecord
from edge_tuner.search.prediction.figures import predict_summary
from edge_tuner.search.prediction.prediction import predict
from edge_tuner.search.rig import Measurement, StopFlag
from edge_tuner.search.tuner.tuner import Tuner
from edge_tuner.worker.searches.context import SearchContext
from edge_tuner.worker.searches.rig import WorkerRig

START_S = 10


def speeds_of(step_s=0.03, token_s=0.001, contention=0.25, serial=0.5):
    """Returns speeds on four cores and on two. `serial` is the share of a step that cores do not shorten."""
    cost = StepCost(
        step_s=tuple(step_s + tokens * token_s for tokens in KNOTS),
        prefill_pair_s=token_s / 2000,
        decode_pair_s=token_s / 100,
        request_s=0.01,
    )
    by_cores = (CoreCost(cores=4, cost=cost), CoreCost(cores=2, cost=cost.scaled(2 - serial)))
    return Speeds(by_cores=by_cores, contention=contention)


class VirtualRig(WorkerRig):
    def __init__(self, setup, speeds, noise=0.0, seed=0, model_files=()):
        self.stop = StopFlag()
        self.told = []
        self.measured = []
        super().__init__(
            setup, SearchContext(None, self.told.append, self.stop), Path(), model_files=model_files
        )
        self.simulated = False
        self.speeds = speeds
        self.noise = noise
        self.now = 0.0
        self.starts = 0
        self.celsius = None
        self._running = None
        self._random = random.Random(seed)

    def truth(self, arrangement):
        """Returns the speeds at which an arrangement really runs, or None for a crash. Tests replace it."""
        return self.speeds

    def word_errors(self, arrangement):
        """Returns the fields of a summary that say how well it heard. Tests replace it."""
        return {}

    def measure(self, arrangement):
        self.pause()
        self.measured.append(arrangement)
        project = arrangement.project
        if started_engines := arrangement.engines_to_start(self._running):
            self.starts += 1
            self.now += START_S * started_engines
        self._running = arrangement
        speeds = self.truth(arrangement)
        if not speeds:
            self._running = None
            return Measurement(None, error="It crashed.")
        factor = self._random.lognormvariate(0, self.noise)
        workload = self.workload(project.workload)
        records = []
        if project.services:
            scaled = {name: own.scaled(factor) for name, own in speeds.items()}
            summary = predict_summary(arrangement, workload, scaled)
        else:
            summary = predict(
                project, arrangement.plan, workload, speeds.scaled(factor), on_end=records.append
            )
        summary = replace(summary, **self.word_errors(arrangement))
        self.now += summary.duration_s
        return Measurement(summary, [record for record in records if record.state == "completed"])

    def sensors(self):
        return Reading(temperature_c=self.celsius)

    def clock(self):
        return self.now

    def pause(self, seconds=0):
        self.now += seconds
        self.stop.check()

    def tune(self, record=None, keep=lambda _: None, learns=False):
        """Unless it `learns`, which is slow, its calibration is for other settings than any trial's."""
        project = self._setup.project
        record = record or TuningRecord(
            version="", started="", engine="vllm", simulated=False, project=project, workload_digest=""
        )
        until_s = self.now + 60 * project.search.budget_min
        speeds = self.speeds if project.services else {"": self.speeds}
        settings = None if learns else {"precision": "another"}
        evidence = {name: Evidence(speeds=own, settings=settings) for name, own in speeds.items()}
        return Tuner(self, record, evidence, keep, start_s=START_S, until_s=until_s).tune()
