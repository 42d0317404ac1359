"""One trial: a job on a device of its own, behind a real sshd, whose link is cut at one moment."""

import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.kills.audit import missing_from_summaries, stored_requests, unreadable_files
from edge_tuner.results.folder import RUN_FILE
from edge_tuner.results.stored import open_run
from edge_tuner.worker.resident.resident import IDLE_VARIABLE
from tests.support.far_jobs import contents
from tests.support.ssh import Sshd

CUTS = ("ssh killed", "link reset", "link frozen", "client killed")
FAULTS = ("lost", "doubled", "unfinished", "unequal_mirrors", "unreadable", "orphans", "client_failures")
LOAD = ("--concurrency", "2", "--input-tokens", "24", "--output-tokens", "7")
PATIENCE_S = 300  # for anything that takes seconds on an idle machine

_ROUND_TRIP_S = 0.05
_IDLE_S = 2  # in place of the resident's minute
_LONGEST_OUTAGE_S = 9  # past the silence after which a client gives a link up
_REQUESTS = {
    ("run", "simulated"): 150,
    ("run", "llama.cpp"): 16,
    ("tune", "simulated"): 30,
    ("tune", "llama.cpp"): 6,
}


class Cut(NamedTuple):
    """All that a seed decides."""

    seed: int
    command: str
    engine: str
    how: str
    requests_before: int  # the cut comes once the device has stored so many, and `delay_s` later
    delay_s: float
    outage_s: float | None  # None to stay away until the job has ended and the resident has gone

    @classmethod
    def of(cls, seed):
        chance = random.Random(seed)
        command = chance.choices(("run", "tune"), (2, 1))[0]
        engine = chance.choices(("simulated", "llama.cpp"), (6, 1))[0]
        trials = 2 if command == "tune" else 1  # A tuning measures the start and at least one other set-up.
        at_start = chance.random() < 0.25
        requests_before = 0 if at_start else chance.randrange(trials * _REQUESTS[command, engine] - 2)
        delay_s = chance.uniform(0, 1.5 if at_start else 0.02)
        outage_s = chance.choice((None, chance.uniform(0, _LONGEST_OUTAGE_S), chance.uniform(0, 1)))
        return cls(seed, command, engine, CUTS[seed % len(CUTS)], requests_before, delay_s, outage_s)


def engine_options(engine, real_engines):
    if engine == "simulated":
        return ["--engine", "simulated"]
    return ["--model", str(real_engines / "smollm2-q8_0.gguf"), "--set", "max_cpus=1"]


def wait_until(condition):
    """Returns False if it has not come true in time."""
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    return True


class Trial:
    def __init__(self, cut, folder, device):
        self.cut = cut
        self.device = device
        self.laptop = folder / "laptop"
        self.witness = folder / "witness"
        self.output = folder / "output"
        self.client_failures = []

    def start_client(self, *arguments):
        command = [sys.executable, "-m", "benchmarks.cuts.client", self.witness, *arguments]
        variables = {"EDGE_TUNER_HOME": str(self.laptop), "EDGE_TUNER_SSH": str(self.device.program)}
        with self.output.open("ab") as output:
            return psutil.Popen(
                [*map(str, command), "--device", self.device.address],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=os.environ | variables,
            )

    def finish_client(self, client):
        if not wait_until(lambda: client.poll() is not None):
            client.kill()
        if status := client.wait():
            self.client_failures.append(f"exit status {status}: {self.output.read_text()[-600:]}")

    def journals(self):
        return [json.loads(path.read_text()) for path in self.device.home.glob("resident/jobs/*.json")]

    def job_has_ended(self):
        return any(journal["ended"] for journal in self.journals())

    def app_processes(self):
        """Returns what runs on the device, but for sshd's own processes."""
        found = []
        for process in self.device.processes():
            with suppress(psutil.Error):
                found.append(" ".join(process.cmdline()))
        return found

    def carry_out(self, options):
        """Returns whether the job was open at the moment of the cut."""
        cut = self.cut
        client = self.start_client(cut.command, *options)
        wait_until(lambda: self.journals() or client.poll() is not None)
        wait_until(
            lambda: stored_requests(self.device.home) >= cut.requests_before or client.poll() is not None
        )
        time.sleep(cut.delay_s)
        was_open = not self.job_has_ended()
        self.strike(client)
        if cut.outage_s is None:
            if not wait_until(self.job_has_ended):
                self.client_failures.append("The job did not end by itself.")
            if cut.how != "link frozen":  # Its relay would first wait out 20 s of silence.
                wait_until(lambda: not self.device.processes())
        else:
            time.sleep(cut.outage_s)
        self.device.restore()
        if cut.how == "client killed":
            client.wait()
            client = self.start_client("jobs", "--follow")
        self.finish_client(client)
        return was_open

    def strike(self, client):
        how = self.cut.how
        with suppress(psutil.NoSuchProcess):
            if how == "client killed":
                client.kill()
            elif how == "link frozen":
                self.device.freeze()
            else:
                if how == "ssh killed":
                    for ssh in client.children():
                        if ssh.name() == "ssh":
                            ssh.kill()
                self.device.cut()

    def audit(self):
        wait_until(lambda: not self.device.processes())
        home = self.device.home
        runs = {run.info.started: run for run in (open_run(path.parent) for path in home.rglob(RUN_FILE))}
        views = map(json.loads, self.witness.read_text().splitlines() if self.witness.exists() else ())
        lost = missing_from_summaries(home)
        doubled = 0
        shown = 0
        for view in views:
            stored = Counter(record.id for record in runs[view["started"]].records)
            lost += (stored - Counter(view["ids"])).total()
            doubled += (Counter(view["ids"]) - stored).total()
            shown += len(view["ids"])
        if self.cut.command == "run":
            lost += _REQUESTS["run", self.cut.engine] - sum(
                run.summary.requests.completed for run in runs.values()
            )
        ends = [journal["ended"] for journal in self.journals()]
        is_whole = len(ends) == 1 and ends[0] and not (ends[0]["error"] or ends[0]["stopped"])
        return {
            "stored": stored_requests(home),
            "shown": shown,
            "lost": abs(lost),
            "doubled": doubled,
            "unfinished": [] if is_whole else [ends],
            "unequal_mirrors": self.unequal_mirrors(),
            "unreadable": [*unreadable_files(home), *unreadable_files(self.laptop)],
            "orphans": self.app_processes(),
            "client_failures": self.client_failures,
        }

    def unequal_mirrors(self):
        def results_in(home):
            folders = (*home.glob("runs/[!.]*"), *home.glob("**/tunings/[!.]*"))
            return {
                folder.name: {name: text for name, text in contents(folder).items() if name.name != ".lock"}
                for folder in folders
            }

        originals = results_in(self.device.home)
        mirrors = results_in(self.laptop)
        unequal = [name for name in originals | mirrors if originals.get(name) != mirrors.get(name)]
        return unequal if originals else ["The device has no result."]


def run_trial(cut, real_engines, calibrations):
    """`calibrations` is a folder of them, which a tuning of a real engine needs."""
    began_s = time.monotonic()
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Sshd(Path(folder, "device"), round_trip_s=_ROUND_TRIP_S)) as device,
    ):
        device.environment[IDLE_VARIABLE] = _IDLE_S
        device.environment["EDGE_TUNER_LLAMACPP"] = real_engines / "llama.cpp/bin/llama-server"
        options = [
            *engine_options(cut.engine, real_engines),
            *LOAD,
            "--requests",
            _REQUESTS[cut.command, cut.engine],
        ]
        if cut.command == "tune":
            options += ["--budget", "20s"]
            if cut.engine != "simulated":
                shutil.copytree(calibrations, device.home / calibrations.name)
        trial = Trial(cut, Path(folder), device)
        was_open = trial.carry_out(options)
        return cut._asdict() | {"was_open": was_open, **trial.audit(), "took_s": time.monotonic() - began_s}
