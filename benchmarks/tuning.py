"""The tuner beside Optuna's TPE sampler, on real llama.cpp with the same settings and the same load.

Usage: tuning.py ENGINES_FOLDER commands|chat [tuner] [optuna] [duel] [--minutes 15] [--results FILE]

It needs `pip install optuna`. The three pieces can be run one at a time, since each keeps its result in the
file. Optuna gets the minutes, and the tuner a third of them, in which it must also calibrate. The duel runs
both winners and the untuned start again, in turns, since a search's own runs flatter its winner.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from pathlib import Path
from statistics import fmean, geometric_mean

from benchmarks.bench import EDGE_TUNER, judge, scratch_home
from edge_tuner.cli.options import PlanOptions
from edge_tuner.cli.run_console import RunConsole
from edge_tuner.cli.run_preparation import with_engine_checked
from edge_tuner.cli.typed_setup import build_setup
from edge_tuner.results.comparisons.noise import LEAST_PAIRS, mean_interval
from edge_tuner.search.calibration.refitting import run_noise
from edge_tuner.search.goals import GOALS, figures_of
from edge_tuner.search.rig import StopFlag
from edge_tuner.search.tuner.predicting.exploring import Explorer, behaviour_of
from edge_tuner.search.tuner.space import changes_to_try
from edge_tuner.search.tuner.standings import Standings
from edge_tuner.storage.tunings import read_tuning
from edge_tuner.worker.searches.context import SearchContext
from edge_tuner.worker.searches.rig import WorkerRig

# The tuner shortens no load of 20 requests, so every trial of both sides replays all of it.
# Neither side may change what the model answers, or gain from replies that are forced to a length.
SHARED = {"requests": 20, "warmup": 2, "lengths": "lognormal", "hold": "kv_dtype,speculation"}
WORKLOADS = {
    # Short prompts that arrive at random, and queue for the engine's slots.
    "commands": {"rate": 2.2, "input_tokens": 16, "output_tokens": 32},
    # Six users whose longer prompts get in each other's way.
    "chat": {"mode": "concurrency", "concurrency": 6, "input_tokens": 64, "output_tokens": 20},
}
PIECES = ("tuner", "optuna", "duel")
GOAL = GOALS["ttfb"]
START_AND_EXIT_S = 8  # of the tuner's process, which its budget does not cover
SAME_RESULT = 1.05  # times Optuna's p95 TTFB


def run_tuner(model, settings, minutes):
    """Runs the command in an empty home. If it has no time to finish, its leader counts as its answer."""
    budget_s = max(6, 60 * minutes - START_AND_EXIT_S)
    options = ["--engine=llamacpp", f"--model={model}", f"--budget={budget_s:.0f}s", "--json"]
    command = [*EDGE_TUNER, "tune", *options, *(f"--set={text}" for text in settings)]
    with scratch_home():
        began = time.monotonic()
        result = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
        took_s = time.monotonic() - began
        record = read_tuning(Path(result["folder"]))
    changes = result["changes"]
    if record.trials and not record.finding:
        changes = record.candidates[Standings(record).leader].changes
    print(result["verdict"], flush=True)
    return {"changes": changes, "took_s": took_s, "trials": len(record.trials), "output": result}


@contextmanager
def real_rig(model, settings):
    """Yields the rig that the tuner has: it plans alike, and keeps the same engines warm."""
    with scratch_home() as home, closing(RunConsole()) as console:
        options = PlanOptions(model=model, engine="llamacpp", settings=settings)
        setup = build_setup(options, prepare=with_engine_checked)
        context = SearchContext(lambda order: console.run_in_turn([order]), print, StopFlag())
        yield WorkerRig(setup, context, Path(home, "trials"))


def p95_ms(rig, arrangement):
    """Returns infinity for a run that crashed or lost a request."""
    summary = rig.measure(arrangement).summary
    return GOAL.score(summary and figures_of(summary, arrangement, real=True))


def suggested_arrangement(trial, rig, keys):
    """Offers Optuna the tuner's own values, less those that do not fit or change nothing.

    Numbers are offered by their place in the list, so that the sampler can make use of their order.
    """
    arrangement = rig.arrange({})
    for key in keys:
        offered = list(changes_to_try(arrangement, key))
        is_ordered = not any(isinstance(changes[key], str) for changes in offered)
        if is_ordered:
            offered.sort(key=lambda changes, key=key: changes[key])
        fitting = filter(None, map(rig.arrange, offered))
        choices = list({behaviour_of(choice): choice for choice in fitting}.values())
        name = f"{key} of {len(choices)}"  # A parameter must keep its range.
        if len(choices) > 1 and is_ordered:
            arrangement = choices[trial.suggest_int(name, 0, len(choices) - 1)]
        elif len(choices) > 1:
            arrangement = choices[trial.suggest_categorical(name, range(len(choices)))]
    return arrangement


def run_optuna(rig, minutes):
    import optuna

    current = rig.arrange({})
    keys = ["engines", *Explorer(rig, current, GOAL, {}, current.project.workload).searched_keys()]
    history = []
    began = time.monotonic()

    def objective(trial):
        arrangement = suggested_arrangement(trial, rig, keys)
        value = p95_ms(rig, arrangement)
        history.append({"at_s": time.monotonic() - began, "changes": arrangement.changes, "p95_ms": value})
        print(f"{history[-1]['at_s']:4.0f} s  {value:6.0f} ms  {arrangement.changes}", flush=True)
        return value

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0))
    study.optimize(objective, timeout=60 * minutes)
    return {
        "changes": history[study.best_trial.number]["changes"],
        "took_s": time.monotonic() - began,
        "minutes": minutes,
        "trials": len(history),
        "version": optuna.__version__,
        "history": history,
    }


def run_duel(rig, results, rounds):
    """Returns each side's p95 TTFB in every round. Each round begins with another side."""
    sides = {"start": {}, "tuner": results["tuner"]["changes"], "optuna": results["optuna"]["changes"]}
    names = list(sides)
    runs = {name: [] for name in names}
    for number in range(rounds):
        first = number % len(names)
        for name in names[first:] + names[:first]:
            runs[name].append(p95_ms(rig, rig.arrange(sides[name])))
    return runs


def ratio_of(ours, theirs):
    """Returns the ratio of two sides' runs, and its 95% interval as text."""
    logs = [math.log(one) - math.log(other) for one, other in zip(ours, theirs, strict=True)]
    if not all(map(math.isfinite, logs)):
        return geometric_mean(ours) / geometric_mean(theirs), "a run failed"
    low, high = map(math.exp, mean_interval(logs))
    return math.exp(fmean(logs)), f"{low:.2f} to {high:.2f}"


def report(results):
    runs = results["duel"]
    for name, own in runs.items():
        print(f"{name}: p95 TTFB {geometric_mean(own):,.0f} ms, from {[f'{value:.0f}' for value in own]}")
        if search := results.get(name):
            ratio, interval = ratio_of(own, runs["start"])
            print(f"  {ratio:.2f} × the start's ({interval}): {search['changes']}")
            print(f"  {search['trials']} trials in {search['took_s']:.0f} s")
    print(f"Noise between two runs of one set-up: {run_noise(runs.values()):.0%}")
    print(f"The tuner {'finished' if results['tuner']['output']['finished'] else 'DID NOT finish'}.")
    ratio, interval = ratio_of(runs["tuner"], runs["optuna"])
    time_share = results["tuner"]["took_s"] / (60 * results["optuna"]["minutes"])
    met = [
        judge(f"The tuner's p95 TTFB over Optuna's ({interval})", ratio, SAME_RESULT, "×"),
        judge("The tuner's time over Optuna's", time_share, 1 / 3, "×"),
    ]
    return all(met)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engines_folder")
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("pieces", nargs="*", help=f"any of {', '.join(PIECES)}; all by default")
    parser.add_argument("--minutes", type=float, default=15, help="Optuna's; the tuner gets a third")
    parser.add_argument("--rounds", type=int, default=LEAST_PAIRS, help="of the duel")
    parser.add_argument("--results", type=Path, help="default: build/tuning-WORKLOAD.json")
    given = parser.parse_args()
    if not set(given.pieces) <= set(PIECES) or given.rounds < LEAST_PAIRS:
        parser.error(f"The pieces are {', '.join(PIECES)}, and a duel has at least {LEAST_PAIRS} rounds.")
    os.environ["EDGE_TUNER_LLAMACPP"] = f"{given.engines_folder}/llama.cpp/bin/llama-server"
    model = f"{given.engines_folder}/smollm2-q8_0.gguf"
    settings = [f"{key}={value}" for key, value in (SHARED | WORKLOADS[given.workload]).items()]
    file = given.results or Path("build", f"tuning-{given.workload}.json")
    file.parent.mkdir(parents=True, exist_ok=True)
    results = json.loads(file.read_text()) if file.exists() else {}
    for piece in given.pieces or PIECES:
        results.pop("duel", None)  # It was about earlier winners.
        if piece == "tuner":
            results[piece] = run_tuner(model, settings, given.minutes / 3)
        elif piece == "optuna":
            with real_rig(model, settings) as rig:
                results[piece] = run_optuna(rig, given.minutes)
        elif {"tuner", "optuna"} <= results.keys():
            with real_rig(model, settings) as rig:
                results[piece] = run_duel(rig, results, given.rounds)
        else:
            parser.error(f"The duel needs the results of both searches in {file}.")
        file.write_text(json.dumps(results, indent=1))
    return report(results) if "duel" in results else True


if __name__ == "__main__":
    sys.exit(not main())
