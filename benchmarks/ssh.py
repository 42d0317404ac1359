"""What a link with 50 ms of delay costs: in connecting, in a slider, in TTFB, and in the device's memory.

Usage: ssh.py ENGINES_FOLDER [connect] [slider] [ttfb] [memory] [--smallest]

The device is this machine behind a real sshd, with a home of its own. `connect` and `slider` need a display.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import closing, contextmanager, suppress
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from statistics import median, quantiles, stdev
from typing import NamedTuple

import psutil
from PySide6.QtWidgets import QApplication

from benchmarks.bench import EDGE_TUNER, judge, scratch_home
from benchmarks.window import drawn_ms
from edge_tuner.app.machines.pool import close_machines
from edge_tuner.gui.main import open_window
from edge_tuner.machine.ssh.command import PROGRAM_VARIABLE
from edge_tuner.results.comparisons.noise import difference
from edge_tuner.schema.units import MIB
from tests.support.far_window import start_connecting
from tests.support.processes import wait_for
from tests.support.ssh import Sshd

ROUND_TRIP_S = 0.05
FRAME_MS = 16
ENGINE_PROGRAM = "llama-server"


class Size(NamedTuple):
    connects: int
    moves: int
    pairs: int
    requests: int
    tuning_budget: str


FULL = Size(connects=5, moves=100, pairs=6, requests=12, tuning_budget="60s")
SMALLEST = Size(connects=1, moves=5, pairs=3, requests=2, tuning_budget="20s")


class Bench(NamedTuple):
    device: Sshd
    model: str
    size: Size

    def command(self, name, *options, far):
        place = ["--device", self.device.address] if far else []
        plan = ["--model", self.model, "--engine", "llamacpp", "--rules", "class"]
        lengths = ["--input-tokens", "32", "--output-tokens", "8"]
        return [*EDGE_TUNER, name, *place, *plan, *lengths, *map(str, options), "--json"]

    def stop_resident(self):
        subprocess.run(
            [self.device.program, "board", "edge-tuner _link --stop"], check=True, capture_output=True
        )
        wait_for(lambda: not self.device.processes())


def process_events_until(condition):
    def settled():
        QApplication.processEvents()
        return condition()

    wait_for(settled, timeout_s=60)


@contextmanager
def shown_window():
    window = open_window(None)
    try:
        process_events_until(window.windowHandle().isExposed)
        yield window
    finally:
        window.release()
        window.hide()
        close_machines()


def connect(window, address):
    """Types the address into the Connect dialog, and returns when the Device page has drawn the device."""
    start_connecting(window, address)
    process_events_until(lambda: window.document.setup.host.machine.address == address)
    window.show_page(window.device_page)
    drawn_ms(window.repaint)
    assert not window.document.setup.host.off_note


def seconds_of(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def measure_connecting(bench):
    def connect_s():
        with shown_window() as window:
            return seconds_of(partial(connect, window, bench.device.address))

    bare_login = partial(subprocess.run, [bench.device.program, "board", "true"], check=True)
    connect_s()  # which leaves the bytecode compiled, as an installation does
    cold, warm, bare = [], [], []
    for _ in range(bench.size.connects):
        bench.stop_resident()
        cold.append(connect_s())
        warm.append(connect_s())
        bare.append(seconds_of(bare_login))
    print(f"`ssh HOST true`: {median(bare):.2f} s")
    met = []
    for name, times in (("no worker running", cold), ("a worker running", warm)):
        spread = f"{min(times):.2f} to {max(times):.2f} s, {median(times) / median(bare):.1f} × a bare login"
        met.append(judge(f"Connect to Device page, {name} ({spread})", median(times), 3, "s"))
    return all(met)


def slider_times_ms(bench, *, far):
    with shown_window() as window:
        if far:
            connect(window, bench.device.address)
        window.document.choose("", model=bench.model)
        process_events_until(lambda: window.document.project.model == bench.model)
        window.show_page(window.plan_page)
        drawn_ms(window.repaint)
        slider = window.plan_page.split.sliders["max_cpus"].slider
        times = []
        for position in islice(cycle((1, 2)), bench.size.moves):
            times.append(drawn_ms(partial(slider.setValue, position)))
            assert window.document.setup.project.tuning.max_cpus == position
        return times


def measure_slider(bench):
    times = {False: [], True: []}
    for far in (False, True, True, False):
        times[far] += slider_times_ms(bench, far=far)
    local_ms, far_ms = (quantiles(times[far], n=20)[-1] for far in (False, True))
    medians = f"medians {median(times[True]):.1f} and {median(times[False]):.1f} ms"
    title = f"Slider step, p95 (local {local_ms:.1f} ms, ratio {far_ms / local_ms:.2f}; {medians})"
    return judge(title, far_ms, FRAME_MS, "ms")


def measure_ttfb(bench):
    """The engine gets one core. The other holds all that a real laptop would keep off the device."""

    def ttfb_ms(far):
        load = "--concurrency", "1", "--requests", bench.size.requests
        command = bench.command("run", "--set", "engines=1", "--set", "max_cpus=1", *load, far=far)
        result = json.loads(
            subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, check=True).stdout
        )
        assert result["requests"]["completed"] == bench.size.requests
        return result["ttfb_ms"]["p50"]

    medians = {False: [], True: []}
    for pair in range(bench.size.pairs):
        for far in (False, True) if pair % 2 else (True, False):
            medians[far].append(ttfb_ms(far))
    for name, far in (("local", False), ("far", True)):
        runs = ", ".join(f"{value:.1f}" for value in medians[far])
        print(f"TTFB p50 of each {name} run: {runs} ms, standard deviation {stdev(medians[far]):.1f} ms")
    found = difference(medians[False], medians[True], paired=True, lower_is_better=True)
    low, high = found.interval or (0, 0)
    is_equal = found.verdict in ("within noise", "no different")
    # Runs so noisy that they could hide the link's delay show nothing.
    verdict = "too noisy to tell" if high >= 1000 * ROUND_TRIP_S / 2 and is_equal else found.verdict
    met = verdict in ("within noise", "no different")
    print(
        f"TTFB p50: far {found.value:.1f} ms, local {found.baseline:.1f} ms, ratio "
        f"{found.value / found.baseline:.3f}, 95% interval {low:+.1f} to {high:+.1f} ms, {verdict}: "
        f"{'met' if met else 'MISSED'}"
    )
    return met


class Memory(NamedTuple):
    """What our processes on the device hold at one moment, in MiB.

    RSS counts a shared page for each process. PSS gives a share of it to the laptop's processes, which here
    load the same files. `alone` counts it once and in full, as a device of its own would.
    """

    alone: float
    rss: float
    pss: float
    by_process: list[str]
    has_engine: bool


def memory_on(device):
    private = rss = pss = 0
    shared_by_file = defaultdict(int)
    by_process = []
    has_engine = False
    for process in device.processes():
        with suppress(psutil.Error):
            if process.name() == ENGINE_PROGRAM:
                has_engine = True
                continue
            maps = process.memory_maps()
            role = role_of(process)
            for mapped in maps:
                private += mapped.private_clean + mapped.private_dirty
                shared = mapped.shared_clean + mapped.shared_dirty
                shared_by_file[mapped.path] = max(shared_by_file[mapped.path], shared)
            own_rss = sum(mapped.rss for mapped in maps)
            own_pss = sum(mapped.pss for mapped in maps)
            rss += own_rss
            pss += own_pss
            by_process.append(f"{role}: RSS {own_rss / MIB:.1f}, PSS {own_pss / MIB:.1f}")
    return Memory(
        (private + sum(shared_by_file.values())) / MIB, rss / MIB, pss / MIB, by_process, has_engine
    )


def role_of(process):
    ours = [
        word for word in process.cmdline() if word.startswith(("edge_tuner.", "_link")) or "guardian" in word
    ]
    return Path(ours[0]).name if ours else process.name()


def measure_memory_of(name, command, bench):
    bench.stop_resident()
    samples = []
    with tempfile.TemporaryFile("w+") as output:
        with subprocess.Popen(command, stdout=output, stderr=output) as process:
            while process.poll() is None:
                samples.append(memory_on(bench.device))
                time.sleep(0.25)
        output.seek(0)
        assert process.returncode == 0, output.read()[-3000:]
    beside_engines = [sample for sample in samples if sample.has_engine]
    peak = max(beside_engines)
    print(
        f"In {name}, at the peak: RSS {peak.rss:.1f} MiB, PSS {peak.pss:.1f} MiB",
        *peak.by_process,
        sep="\n  ",
    )
    usual = median(sample.alone for sample in beside_engines)
    context = f"median {usual:.1f} MiB; peak with or without an engine {max(samples).alone:.1f} MiB"
    return judge(f"Peak memory beside the engines in {name} ({context})", peak.alone, 80, "MiB")


def measure_memory(bench):
    """Runs two engines, since each has a guardian."""
    engines = "--set", "engines=2", "--set", "max_cpus=2"
    run = bench.command(
        "run", *engines, "--concurrency", "2", "--requests", 6 * bench.size.requests, far=True
    )
    search = "--hold", "engines,cores", "--budget", bench.size.tuning_budget
    tuning = bench.command("tune", *engines, "--rate", "4", "--requests", "20", *search, far=True)
    return all([measure_memory_of("a run", run, bench), measure_memory_of("a tuning", tuning, bench)])


PARTS = {
    "connect": measure_connecting,
    "slider": measure_slider,
    "ttfb": measure_ttfb,
    "memory": measure_memory,
}


def main(engines, *words):
    size = SMALLEST if "--smallest" in words else FULL
    parts = [PARTS[word] for word in words if word != "--smallest"] or list(PARTS.values())
    if {measure_connecting, measure_slider} & set(parts):
        QApplication([])
    with (
        scratch_home() as home,
        tempfile.TemporaryDirectory() as folder,
        closing(Sshd(Path(folder), round_trip_s=ROUND_TRIP_S, hidden=[home])) as device,
    ):
        os.environ[PROGRAM_VARIABLE] = str(device.program)
        for environment in (os.environ, device.environment):
            environment["EDGE_TUNER_LLAMACPP"] = f"{engines}/llama.cpp/bin/{ENGINE_PROGRAM}"
        bench = Bench(device, f"{engines}/smollm2-q8_0.gguf", size)
        met = [measure(bench) for measure in parts]
    return all(met)


if __name__ == "__main__":
    sys.exit(not main(*sys.argv[1:]))
