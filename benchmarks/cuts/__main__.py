"""Cuts the link at random moments of runs and tunings on a device behind a real sshd, with 50 ms of delay.

A seed fixes the job, the way of cutting, the moment and how long the link stays away.
It needs Linux and sshd.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.bench import EDGE_TUNER, judge, results_as_they_come, scratch_home
from benchmarks.cuts.trial import FAULTS, Cut, engine_options, run_trial


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cuts", description=__doc__)
    parser.add_argument("engines", type=Path, help="the folder that scripts/setup-engines prints")
    parser.add_argument("--trials", type=int, default=100, help="runs the seeds below this number")
    parser.add_argument("--seed", type=int, action="append", help="runs only this seed; repeatable")
    parser.add_argument("--jobs", type=int, default=6, help="how many trials run side by side")
    return parser.parse_args()


def calibrate(real_engines):
    """The device is this machine too, so one calibration here serves every tuning of the real engine."""
    program = {"EDGE_TUNER_LLAMACPP": str(real_engines / "llama.cpp/bin/llama-server")}
    command = [*EDGE_TUNER, "calibrate", *engine_options("llama.cpp", real_engines)]
    subprocess.run(command, check=True, capture_output=True, env=os.environ | program)


def run_trials(cuts, real_engines, jobs):
    """Yields the results as they come."""
    with scratch_home() as home, ProcessPoolExecutor(jobs) as pool:
        if any((cut.command, cut.engine) == ("tune", "llama.cpp") for cut in cuts):
            calibrate(real_engines)
        trials = [pool.submit(run_trial, cut, real_engines, Path(home, "calibrations")) for cut in cuts]
        yield from results_as_they_come(pool, trials)


def report(results):
    def total(key):
        return sum(len(result[key]) if isinstance(result[key], list) else result[key] for result in results)

    for keys in (("command", "engine"), ("how",)):
        print(dict(Counter(" on ".join(result[key] for key in keys) for result in results).most_common()))
    print(f"The link stayed away until the job's end in {sum(each['outage_s'] is None for each in results)}.")
    print(f"The job was open at the moment of the cut in {total('was_open')}.")
    print(f"Records stored: {total('stored')}. Shown in the views that were checked: {total('shown')}.")
    verdicts = [judge(fault.replace("_", " ").capitalize(), total(fault), 0, "") for fault in FAULTS]
    return all(verdicts)


def main():
    arguments = parse_arguments()
    began_s = time.monotonic()
    results = []
    cuts = [Cut.of(seed) for seed in arguments.seed or range(arguments.trials)]
    for result in run_trials(cuts, arguments.engines.absolute(), arguments.jobs):
        results.append(result)
        if any(result[fault] for fault in FAULTS):
            print(json.dumps(result, indent=2), flush=True)
    print(f"{len(results)} cuts in {time.monotonic() - began_s:.0f} s.")
    return report(results)


if __name__ == "__main__":
    sys.exit(not main())
