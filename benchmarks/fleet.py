"""`edge-tuner verify` on 50 devices beside 1, and how often its rule errs.

The devices are the ports of one server with known timing. The rule is tried on a simulated device.
An argument of `timing` or `rule` runs only that part.
"""

import asyncio
import json
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from statistics import median, quantiles
from urllib.request import urlopen

import uvloop
from aiohttp import web

from benchmarks import timed_server
from benchmarks.bench import EDGE_TUNER, cost_of, judge, scratch_home
from tests.support.gateway import export
from tests.support.noisy_device import TRAFFICS, share_failed

DEVICES = 50
ROUNDS = 3
WORKLOAD = ("--set", "requests=30", "--set", "rate=2", "--set", "api=completions")
MAX_WALL_RATIO = 1.25
MAX_ERROR_MS = 5  # of the device whose median TTFB is furthest from the truth

SEEDS = range(1_000_000, 1_001_000)  # The rule was chosen on seeds below 1,000.
SLOWDOWNS = (1, 1.25, 1.5, 2)
MAX_FALSE_ALARMS = 2  # per cent of identical devices
MAX_MISSES = 1  # per cent of devices that are twice as slow

# The devices have the gateway's route, so that `verify` also watches each of them.
REPORT = {
    "version": "0",
    "started": "",
    "deployment": None,
    "services": [{"name": "", "task": "chat", "model": {"id": "timed"}, "engine": "attached"}],
    "device": {"host": "timed", "hardware": "", "sensors": {}},
}


async def serve_devices():
    async def report(_):
        return web.json_response(REPORT)

    application = web.Application()
    application.router.add_post("/v1/completions", timed_server.complete)
    for route, answer in {"/v1/models": timed_server.models, "/truth": timed_server.truth}.items():
        application.router.add_get(route, answer)
    application.router.add_get("/serving", report)
    runner = web.AppRunner(application, access_log=None)
    await runner.setup()
    listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(DEVICES)]
    for listener in listeners:
        await web.SockSite(runner, listener).start()
    print(*(listener.getsockname()[1] for listener in listeners), flush=True)
    await asyncio.Event().wait()


@contextmanager
def devices():
    """Yields their URLs."""
    with subprocess.Popen(
        [sys.executable, "-m", "benchmarks.fleet", "serve"], stdout=subprocess.PIPE
    ) as server:
        try:
            yield [f"http://127.0.0.1:{int(port)}" for port in server.stdout.readline().split()]
        finally:
            server.terminate()


def measure(folder, urls):
    """Returns the wall time, and the largest error of any device's median TTFB and of its p95."""
    cost = cost_of([*EDGE_TUNER, "verify", folder, "--json", "--endpoint", *urls])
    with urlopen(f"{urls[0]}/truth") as answer:
        true_ms = [first_ms for _, first_ms in json.load(answer)]
    truth = {"p50": median(true_ms), "p95": quantiles(true_ms, n=20, method="inclusive")[-1]}
    reported = [device["ttfb_ms"] for device in json.loads(cost.output)["devices"]]
    errors_ms = [max(abs(ttfb[key] - truth[key]) for ttfb in reported) for key in truth]
    print(
        f"{len(urls)}: {cost.wall_s:.1f} s, {cost.cpu_s:.1f} s of CPU, errors",
        *map("{:.2f} ms".format, errors_ms),
    )
    return cost.wall_s, *errors_ms


def timing():
    with scratch_home() as home, devices() as urls:
        folder = export(Path(home, "deployment"), "--endpoint", urls[0], *WORKLOAD)
        rounds = [(measure(folder, urls[:1]), measure(folder, urls)) for _ in range(ROUNDS)]
    one, fleet = (
        [median(figure) for figure in zip(*runs, strict=True)] for runs in zip(*rounds, strict=True)
    )
    print(f"Error of the median and of the p95: {one[1]:.2f} and {one[2]:.2f} ms with one device,")
    print(f"and {fleet[1]:.2f} and {fleet[2]:.2f} ms on the worst of {DEVICES}")
    return [
        judge(f"Wall time of {DEVICES} devices beside one", fleet[0] / one[0], MAX_WALL_RATIO, "×"),
        judge("Error of the worst device's median TTFB", fleet[1], MAX_ERROR_MS, "ms"),
    ]


def rule():
    print("Devices failed, of", len(SEEDS), "that are this many times slower:", *SLOWDOWNS)
    failed = {}
    for name, traffic in TRAFFICS.items():
        failed[name] = [100 * share_failed(traffic, slowdown, SEEDS) for slowdown in SLOWDOWNS]
        print(f"{name}:", *map("{:.1f}%".format, failed[name]), flush=True)
    return [
        judge("False alarms, at worst", max(row[0] for row in failed.values()), MAX_FALSE_ALARMS, "%"),
        judge("Missed at twice as slow", max(100 - row[-1] for row in failed.values()), MAX_MISSES, "%"),
    ]


if __name__ == "__main__":
    if sys.argv[1:] == ["serve"]:
        uvloop.run(serve_devices())
    parts = {"timing": timing, "rule": rule}
    verdicts = [met for name in sys.argv[1:] or parts for met in parts[name]()]
    sys.exit(not all(verdicts))
