"""How many requests of a trace are simulated in a second of CPU time. Usage: simulating.py TRACE

Its peer is the same simulation when it wakes for every token.
"""

import os
import sys
import time
from statistics import median

from benchmarks.bench import scratch_home
from edge_tuner.app.runs.workloads import load_workload
from edge_tuner.cli.options import LoadOptions, PlanOptions
from edge_tuner.cli.typed_setup import build_setup
from edge_tuner.search.prediction.prediction import predict

TARGET_PER_S = 10_000
PLAN = {"device": "agx-orin", "model": "smollm2-135m-instruct"}
SETTINGS = ["max_num_seqs=32", "max_model_len_stage0=8192"]


def requests_per_s(setup, workload, *, jump):
    began = time.process_time()
    summary = predict(setup.project, setup.plan, workload, jump=jump)
    assert summary.requests.completed == len(workload.requests)
    return summary.requests.total / (time.process_time() - began)


def main(trace):
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    rates = []
    with scratch_home():
        for engines in "12":
            setup = build_setup(
                PlanOptions(**PLAN, engines=engines, settings=SETTINGS), LoadOptions(workload=trace)
            )
            workload = load_workload(setup.project.workload)
            rates.append(median(requests_per_s(setup, workload, jump=True) for _ in range(5)))
            ratio = rates[-1] / requests_per_s(setup, workload, jump=False)
            print(f"{engines} engines: {rates[-1]:,.0f} requests/s, {ratio:.1f} × that without jumps")
    print(f"Target {TARGET_PER_S:,}: {'met' if min(rates) >= TARGET_PER_S else 'MISSED'}")
    return min(rates) >= TARGET_PER_S


if __name__ == "__main__":
    sys.exit(not main(sys.argv[1]))
