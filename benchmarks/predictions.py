"""How far predictions are from real runs, on loads that are drawn at random.

Usage: predictions.py ENGINES_FOLDER llamacpp|vllm|ollama SEED [LOADS]

It calibrates in an empty home, for the default workload. Each load is then predicted twice before it runs:
by the calibration alone, and by the model that has learned from the earlier loads. It is run twice.
"""

import math
import os
import random
import subprocess
import sys
from contextlib import closing, redirect_stderr
from io import StringIO
from pathlib import Path
from statistics import fmean, median
from typing import NamedTuple

from msgspec.structs import replace

from benchmarks.bench import EDGE_TUNER, judge, scratch_home
from edge_tuner.app.tuning.calibrations import read_calibration_status
from edge_tuner.cli.options import PlanOptions
from edge_tuner.cli.run_console import RunConsole
from edge_tuner.cli.run_preparation import with_engine_checked
from edge_tuner.cli.typed_setup import build_setup
from edge_tuner.schema.project.load import Load
from edge_tuner.search.prediction.prediction import predict
from edge_tuner.search.rig import StopFlag
from edge_tuner.worker.searches.context import SearchContext
from edge_tuner.worker.searches.rig import WorkerRig

GGUF = "{folder}/smollm2-q8_0.gguf"
MODELS = {"vllm": "smollm2-135m-instruct", "llamacpp": GGUF, "ollama": GGUF}
PROGRAMS = {"vllm": "vllm/bin/vllm", "llamacpp": "llama.cpp/bin/llama-server", "ollama": "ollama/bin/ollama"}
FIGURES = {"TTFB p50": lambda run: run.ttfb_ms.p50, "total time p50": lambda run: run.e2e_ms.p50}
SHORTEST_PROMPT = 4
LONGEST_PROMPT = 1000
CONTEXT_TOKENS = 2048
RUN_S = 9
FEWEST_REQUESTS = 4


class Case(NamedTuple):
    """One figure of one load."""

    calibrated: float
    learned: float
    real: list

    def error_of(self, predicted):
        return predicted / fmean(self.real) - 1

    @property
    def noise(self):
        return abs(self.real[0] - self.real[1]) / fmean(self.real)

    def __str__(self):
        real = " and ".join(f"{value:,.0f}" for value in self.real)
        errors = (
            f"calibrated {self.error_of(self.calibrated):+.0%}, learned {self.error_of(self.learned):+.0%}"
        )
        return f"real {real} ms, {errors}"


def prompt_lengths(draw, count):
    """Returns one length from each of `count` equal parts of the range, on a logarithmic scale."""
    span = LONGEST_PROMPT / SHORTEST_PROMPT
    lengths = [round(SHORTEST_PROMPT * span ** ((part + draw.random()) / count)) for part in range(count)]
    return draw.sample(lengths, count)


def drawn_load(draw, prompt_tokens, is_open, predicted):
    """Returns a load that lasts about `RUN_S`. An open one comes at 30% to 90% of its closed rate."""
    load = Load(
        mode="concurrency",
        concurrency=draw.randint(1, 6),
        requests=24,
        input_tokens=prompt_tokens,
        output_tokens=draw.randint(4, 32),
        lengths=draw.choice(["fixed", "uniform"]),
        seed=draw.randrange(2**31),
    )
    rate = predicted(load).requests_per_s
    if is_open:
        rate *= draw.uniform(0.3, 0.9)
        load = replace(load, mode="trace", rate=round(rate, 3))
    return replace(load, requests=max(FEWEST_REQUESTS, math.ceil(rate * RUN_S)))


def title_of(changes, load):
    pace = f"{load.concurrency} at once" if load.mode == "concurrency" else f"{load.rate:.2f} a second"
    lengths = f"{load.input_tokens} + {load.output_tokens} tokens ({load.lengths})"
    return f"{changes['engines']} × {changes['max_num_seqs']} users, {load.requests} of {lengths}, {pace}"


def measure_loads(rig, setup, draw, count):
    """Gives the cases of each load, by figure. Those on two engines come first, and then those on one."""
    calibrated = read_calibration_status(setup).speeds
    lengths = prompt_lengths(draw, count)
    for engines, own_lengths in ((2, lengths[: count // 2]), (1, lengths[count // 2 :])):
        changes = {"engines": engines, "max_num_seqs": draw.choice([2, 4, 8])}
        arrangement = rig.arrange({**changes, "max_model_len_stage0": CONTEXT_TOKENS})

        def predicted(load, speeds=calibrated, arrangement=arrangement):
            project = arrangement.with_load(load).project
            return predict(project, arrangement.plan, rig.workload(load), speeds)

        for number, prompt_tokens in enumerate(own_lengths):
            load = drawn_load(draw, prompt_tokens, (number + engines) % 2, predicted)
            guesses = predicted(load), predicted(load, read_calibration_status(setup).speeds)
            runs = [rig.measure(arrangement.with_load(load)).summary for _ in range(2)]
            assert all(run and run.requests.completed == load.requests for run in runs)
            cases = {
                figure: Case(*map(value_of, guesses), [value_of(run) for run in runs])
                for figure, value_of in FIGURES.items()
            }
            busy = ", ON A BUSY MACHINE" if any(run.busy_machine for run in runs) else ""
            rows = (f"  {figure}: {case}" for figure, case in cases.items())
            print(title_of(changes, load) + busy, *rows, sep="\n", flush=True)
            yield cases


def report(loads):
    met = []
    for figure in FIGURES:
        cases = [cases[figure] for cases in loads]
        noise = [case.noise for case in cases]
        print(f"{figure}, between two real runs: median {median(noise):.1%}, worst {max(noise):.1%}")
        for model in ("calibrated", "learned"):
            errors = [100 * abs(case.error_of(getattr(case, model))) for case in cases]
            met.append(judge(f"  {model}, median error", median(errors), 10, "%"))
            met.append(judge(f"  {model}, worst error", max(errors), 35, "%"))
    return all(met)


def main(folder, kind, seed, count="12"):
    os.environ[f"EDGE_TUNER_{kind.upper()}"] = f"{folder}/{PROGRAMS[kind]}"
    model = MODELS[kind].format(folder=folder)
    with scratch_home() as home, redirect_stderr(StringIO()), closing(RunConsole()) as console:
        calibrating = [*EDGE_TUNER, "calibrate", "--engine", kind, "--model", model]
        subprocess.run(calibrating, check=True)
        setup = build_setup(PlanOptions(model=model, engine=kind), prepare=with_engine_checked)
        context = SearchContext(lambda order: console.run_in_turn([order]), print, StopFlag())
        rig = WorkerRig(setup, context, Path(home, "loads"))
        loads = list(measure_loads(rig, setup, random.Random(seed), int(count)))
        print(read_calibration_status(setup))
    return report(loads)


if __name__ == "__main__":
    sys.exit(not main(*sys.argv[1:]))
