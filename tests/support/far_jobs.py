"""Clients of a device's resident worker, and what they can be checked against on the device."""

from edge_tuner.app.machines.hosts import host_for
from edge_tuner.app.machines.pool import allow_host
from edge_tuner.app.project.services.setup import read_and_set_up
from edge_tuner.app.runs.controller import RunController
from edge_tuner.app.runs.executor import SynchronousExecutor
from edge_tuner.app.runs.listener import RunListener
from edge_tuner.app.runs.live import LiveRun
from edge_tuner.results.folder import MIRROR_FILE
from edge_tuner.schema.project.load import Load
from edge_tuner.schema.project.project import Project
from tests.support.processes import named, wait_for

RESIDENT = "edge_tuner.worker.resident"


class Client(RunListener):
    """A controller as a window has one, with what it has heard."""

    def __init__(self, address):
        allow_host(address)
        self.host = host_for(address)
        self.executor = SynchronousExecutor()
        self.controller = RunController(self.executor, self, LiveRun)
        self.refusals = []
        self.repeats = []
        self.answers = []
        self.controller.use(self.host.machine)
        self.wait(lambda: self.controller.worker_state)

    def setup(self, **load):
        load = {"mode": "concurrency", "concurrency": 4, "input_tokens": 8, "output_tokens": 2} | load
        project = Project(device=self.host.machine.address, engine="simulated", workload=Load(**load))
        return read_and_set_up(project, self.host)

    def wait(self, condition, timeout_s=60):
        def is_met_after_waiting_calls():
            is_drained = []
            self.executor.post(lambda: is_drained.append(True))
            self.executor.wait_until(lambda: is_drained or condition())
            return condition()

        return wait_for(is_met_after_waiting_calls, timeout_s)

    def finish(self):
        self.wait(lambda: not self.controller.running)
        return self.controller.live.ended

    def refused(self, message):
        self.refusals.append(message)

    def repeated(self, folders):
        self.repeats.append(folders)

    def answered(self, ended):
        self.answers.append(ended)


def residents(device):
    return named(device.processes(), RESIDENT)


def engines(device):
    return named(device.processes(), "guardian.py")


def runs_on(device):
    return sorted(path.parent for path in device.home.glob("runs/*/run.json"))


def requests_on(device):
    return sum(path.read_bytes().count(b"\n") for path in device.home.glob("runs/*/requests.jsonl"))


def contents(folder):
    """Returns what a mirror must have in common with its original."""
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != MIRROR_FILE)
    return {path.relative_to(folder): path.read_bytes() for path in files}
