"""The latency that the gateway adds, beside `vllm-router` before the same server.

VLLM_ROUTER names its program.
"""

import os
import sys
from pathlib import Path
from statistics import median

from benchmarks.bench import free_port, judge, running, scratch_home
from benchmarks.observer import LOAD, measure
from benchmarks.peers import edge_tuner
from benchmarks.timed_server import timed_server
from tests.support.gateway import export, serving

ROUNDS = 7  # a p99 rests on 20 requests of each
ERRORS = "error p50 ms", "error p99 ms"


def vllm_router(url):
    port = free_port()
    options = (
        f"--worker-urls {url} --host 127.0.0.1 --port {port} --policy round_robin --log-level error "
        f"--prometheus-host 127.0.0.1 --prometheus-port {free_port()}"
    )
    return running([os.environ["VLLM_ROUTER"], *options.split()], port)


def main():
    with (
        scratch_home() as home,
        timed_server() as url,
        vllm_router(url) as peer,
        serving(export(Path(home, "deployment"), "--endpoint", url)) as ours,
    ):
        routes = {"direct": url, "Edge Tuner": ours.url, "vllm-router": peer}
        rounds = {name: [] for name in routes}
        for name, route in [*routes.items()] * ROUNDS:
            rounds[name].append(measure(lambda _, load, route=route: edge_tuner(route, load), url, LOAD))
            print(name, *(f"{rounds[name][-1][key]:.2f}" for key in ERRORS), flush=True)
    met = []
    for key in ERRORS:
        direct, gateway, router = (median(each[key] for each in runs) for runs in rounds.values())
        print(
            f"Added at {key.split()[1]}: {gateway - direct:.2f} ms, by vllm-router {router - direct:.2f} ms"
        )
        met.append(judge("The ratio", max(0, gateway - direct) / (router - direct), 1.5, "×"))
    return all(met)


if __name__ == "__main__":
    sys.exit(not main())
