"""Calibration, prediction and the tuner, beside an exhaustive real grid.

Usage: tuning.py ENGINES_FOLDER vllm|llamacpp

The tuner goes first, from the class rules and an empty home. Its calibration then predicts the grid's
runs and two more workloads. The grid repeats each set-up on warm engines, the quickest that a grid can be.
"""

import json
import math
import os
import subprocess
import sys
import time
from contextlib import closing
from itertools import product
from pathlib import Path
from statistics import fmean, geometric_mean, median
from typing import NamedTuple

from benchmarks.bench import EDGE_TUNER, judge, scratch_home
from edge_tuner.app.tuning.calibrations import read_calibration_status
from edge_tuner.cli.options import PlanOptions
from edge_tuner.cli.run_console import RunConsole
from edge_tuner.cli.run_preparation import with_engine_checked
from edge_tuner.cli.typed_setup import build_setup
from edge_tuner.results.comparisons.noise import LEAST_PAIRS, mean_interval
from edge_tuner.schema.project.load import Load
from edge_tuner.search.prediction.prediction import predict
from edge_tuner.search.rig import StopFlag
from edge_tuner.storage.tunings import read_tuning
from edge_tuner.worker.searches.context import SearchContext
from edge_tuner.worker.searches.rig import WorkerRig

MODELS = {"vllm": "smollm2-135m-instruct", "llamacpp": "{folder}/smollm2-q8_0.gguf"}
GRID = [
    {"engines": engines, "max_num_seqs": sequences, "max_num_batched_tokens": budget}
    for engines, sequences, budget in product((1, 2), (2, 4, 8), (0, 128))
]
# Near what one engine can do with the class rules' two sequences.
BUSY = {"requests": 20, "input_tokens": 100, "output_tokens": 16, "lengths": "lognormal", "warmup": 2}
RATES = {"vllm": 2.5, "llamacpp": 1.3}
CLOSED = Load(
    mode="concurrency",
    concurrency=3,
    requests=9,
    input_tokens=220,
    output_tokens=20,
    lengths="uniform",
    seed=1,
)
LIGHT = Load(
    requests=6, rate=0.6, arrival="constant", input_tokens=300, output_tokens=6, lengths="uniform", seed=2
)
MORE_LOADS = {2: {"closed": CLOSED}, 4: {"light": LIGHT}, 8: {"closed": CLOSED}}  # by sequences
FIGURES = {
    "TTFB p50": lambda summary: summary.ttfb_ms.p50,
    "total time p50": lambda summary: summary.e2e_ms.p50,
    "closed-loop throughput": lambda summary: summary.output_tokens_per_s,
}


def tune(kind, model):
    """Runs the tuner, and returns its JSON and its seconds. Graph mode is held, since the grid lacks it."""
    settings = [f"--set={key}={value}" for key, value in (BUSY | {"rate": RATES[kind]}).items()]
    options = f"--engine {kind} --rules class --hold enforce_eager_stage0 --budget 20m --json".split()
    began = time.monotonic()
    done = subprocess.run(
        [*EDGE_TUNER, "tune", "--model", model, *options, *settings], stdout=subprocess.PIPE, check=True
    )
    result = json.loads(done.stdout)
    print(result["verdict"], flush=True)
    return result, time.monotonic() - began


class Miss(NamedTuple):
    load_name: str
    error: float  # of the prediction, against the mean of the real runs
    noise: float  # of two real runs, against each other


class PredictionErrors:
    """Runs arrangements for real, and collects how far their predictions are off."""

    def __init__(self, rig, speeds):
        self.rig = rig
        self.speeds = speeds
        self.misses = {figure: [] for figure in FIGURES}

    def measure(self, load_name, arrangement, repeats):
        project = arrangement.project
        predicted = predict(project, arrangement.plan, self.rig.workload(project.workload), self.speeds)
        runs = [self.rig.measure(arrangement).summary for _ in range(repeats)]
        assert all(run.requests.completed == run.requests.total for run in runs)
        real_p95 = [round(run.ttfb_ms.p95) for run in runs]
        line = [load_name, arrangement.changes, "p95", round(predicted.ttfb_ms.p95), real_p95]
        for figure, value_of in FIGURES.items():
            if figure == "closed-loop throughput" and load_name != "closed":
                continue
            real = [value_of(run) for run in runs]
            error = value_of(predicted) / fmean(real) - 1
            noise = (real[0] - real[1]) / fmean(real[:2])
            self.misses[figure].append(Miss(load_name, error, noise))
            line += [figure, round(value_of(predicted), 1), [round(value, 1) for value in real]]
        print(*line, flush=True)
        return runs

    def judge(self):
        met = []
        for figure, misses in self.misses.items():
            error = 100 * median(abs(miss.error) for miss in misses)
            noise = 100 * median(abs(miss.noise) for miss in misses)
            title = f"{figure}, median error of {len(misses)} (two real runs: {noise:.1f}%)"
            met.append(judge(title, error, 15, "%"))
            for name in dict.fromkeys(miss.load_name for miss in misses):
                signed = median(miss.error for miss in misses if miss.load_name == name)
                print(f"  {name}: signed median {signed:+.1%}")
        return all(met)


def duel(rig, pick, best):
    """Returns whether the pick matches the grid's best in fresh runs: a noisy grid flatters its best."""
    if (pick.identity, pick.project.routing) == (best.identity, best.project.routing):
        print("The pick is the grid's best.")
        return True
    logs = []
    for pair in range(LEAST_PAIRS):
        sides = {"pick": pick, "best": best} if pair % 2 else {"best": best, "pick": pick}
        p95_ms = {name: rig.measure(arrangement).summary.ttfb_ms.p95 for name, arrangement in sides.items()}
        logs.append(math.log(p95_ms["pick"] / p95_ms["best"]))
    ratio, low, high = map(math.exp, (fmean(logs), *mean_interval(logs)))
    met = ratio <= 1.1 or low <= 1
    told = f"{ratio:.2f} × that of the grid's best ({low:.2f} to {high:.2f})"
    print(f"The pick's p95 TTFB: {told}: {'met' if met else 'MISSED'}")
    return met


def main(folder, kind):
    os.environ["EDGE_TUNER_VLLM"] = f"{folder}/vllm/bin/vllm"
    os.environ["EDGE_TUNER_LLAMACPP"] = f"{folder}/llama.cpp/bin/llama-server"
    model = MODELS[kind].format(folder=folder)
    with scratch_home() as home, closing(RunConsole()) as console:
        setup = build_setup(PlanOptions(model=model, engine=kind), prepare=with_engine_checked)
        result, tuner_s = tune(kind, model)
        load = read_tuning(Path(result["folder"])).load
        calibration = read_calibration_status(setup).fresh
        print(json.dumps(result["candidates"]), calibration.speeds, sep="\n")
        met = [judge(f"Calibration, with an error of {calibration.error:.1%}", calibration.took_s, 300, "s")]
        context = SearchContext(lambda order: console.run_in_turn([order]), print, StopFlag())
        rig = WorkerRig(setup, context, Path(home, "grid"))
        errors = PredictionErrors(rig, calibration.speeds)
        grid_s = 0
        scores = []
        for changes in GRID:
            arrangement = rig.arrange(changes)
            began = time.monotonic()
            runs = errors.measure("busy", arrangement.with_load(load), LEAST_PAIRS)
            grid_s += time.monotonic() - began
            scores.append(geometric_mean(run.ttfb_ms.p95 for run in runs))
            for name, other in MORE_LOADS[changes["max_num_seqs"]].items():
                errors.measure(name, arrangement.with_load(other), 2)
        best = GRID[scores.index(min(scores))]
        print(f"The grid's best is {best}, at {min(scores):.0f} ms. The pick is {result['changes']}.")
        pick = rig.arrange({"rules": "class"} | result["changes"])
        met += [
            errors.judge(),
            judge(
                f"The tuner's {tuner_s:.0f} s over the grid's {grid_s:.0f} s", tuner_s / grid_s, 1 / 3, "×"
            ),
            duel(rig, pick.with_load(load), rig.arrange(best).with_load(load)),
        ]
    return all(met)


if __name__ == "__main__":
    sys.exit(not main(*sys.argv[1:]))
