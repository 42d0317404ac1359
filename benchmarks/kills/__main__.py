"""Kills the command, the worker, a guardian or an engine at random moments of `run`, `tune` and `serve`.

A seed fixes what a trial kills, with which signal, and how far into which stage. It needs Linux.
"""

import argparse
import json
import signal
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.bench import judge, results_as_they_come, scratch_home
from benchmarks.kills.commands import prepare_engine
from benchmarks.kills.family import adopt_orphans
from benchmarks.kills.trial import Kill, has_faults, rehearse, run_trial


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.kills", description=__doc__)
    parser.add_argument("engines", type=Path, help="the folder that scripts/setup-engines prints")
    parser.add_argument("--trials", type=int, default=1000, help="runs the seeds below this number")
    parser.add_argument("--seed", type=int, action="append", help="runs only this seed; repeatable")
    parser.add_argument("--jobs", type=int, default=4, help="how many trials run side by side")
    parser.add_argument(
        "--results", type=Path, help="gets a line for each trial; its seeds are not run again"
    )
    return parser.parse_args()


def become_trial_host():
    """Each job is a process that runs one trial at a time, so all of its descendants are that trial's."""
    adopt_orphans()
    # A background job ignores SIGINT, and its commands would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def run_trials(kills, real_engines, jobs):
    """Yields the results as they come."""
    with scratch_home() as folder, ProcessPoolExecutor(jobs, initializer=become_trial_host) as pool:
        names = {kill.engine for kill in kills}
        engines = {name: prepare_engine(name, Path(folder), real_engines.absolute()) for name in names}
        rehearsals = {
            (command, name): pool.submit(rehearse, command, engines[name])
            for command, name in {(kill.command, kill.engine) for kill in kills}
        }
        lengths_s = {pair: rehearsal.result() for pair, rehearsal in rehearsals.items()}
        trials = [
            pool.submit(run_trial, kill, engines[kill.engine], lengths_s[kill.command, kill.engine])
            for kill in kills
        ]
        yield from results_as_they_come(pool, trials)


def report(results):
    def total(key, count=int):
        return sum(count(result[key]) for result in results)

    print(f"{len(results)} trials, of {total('cpu_s', float) / len(results):.1f} s of CPU time each.")
    for key in ("command", "engine", "victim", "signal", "struck_in"):
        print(f"{key}: {dict(Counter(result[key] for result in results).most_common())}")
    print(f"Records that were owed: {total('owed')}")
    verdicts = [
        judge("Orphans", total("orphans", len), 0, ""),
        judge("Lost records", total("lost"), 0, ""),
        judge("Unreadable files", total("unreadable", len), 0, ""),
        judge("Hangs", total("hang", bool), 0, ""),
        judge("Tracebacks", total("traceback"), 0, ""),
        judge("Trials that found nothing to kill", len(results) - total("struck_in", bool), 0, ""),
    ]
    return all(verdicts)


def main():
    arguments = parse_arguments()
    file = arguments.results
    results = [json.loads(line) for line in file.read_text().splitlines()] if file and file.exists() else []
    done = {result["seed"] for result in results}
    kills = [Kill.of(seed) for seed in arguments.seed or range(arguments.trials) if seed not in done]
    for result in run_trials(kills, arguments.engines, arguments.jobs):
        results.append(result)
        if file:
            with file.open("a") as lines:
                lines.write(json.dumps(result) + "\n")
        if has_faults(result):
            print(json.dumps(result, indent=2), flush=True)
    return report(results)


if __name__ == "__main__":
    sys.exit(not main())
