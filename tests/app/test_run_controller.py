"""The run controller in its synchronous mode, with a real worker and simulated engines."""

import subprocess
import sys

import pytest
from msgspec.structs import replace

from edge_tuner.app.project.setup import set_up
from edge_tuner.app.project.sources import read_host
from edge_tuner.app.runs.controller import RunController
from edge_tuner.app.runs.executor import SynchronousExecutor
from edge_tuner.app.runs.listener import RunListener
from edge_tuner.app.runs.progress import RunProgress
from edge_tuner.app.tuning.searches import sweep_order, tuning_order
from edge_tuner.engines.children import protocol
from edge_tuner.hardware.probe import probe
from edge_tuner.results.stored import open_run
from edge_tuner.schema.run.endpoints import Exposure
from edge_tuner.schema.run.workload import Message
from edge_tuner.schema.units import MIB
from edge_tuner.schema.worker_messages import ReplayStarted
from edge_tuner.storage.tunings import read_tuning
from tests.support.builders import cpu_device, setup_for
from tests.support.processes import descendants, named

PROMPT = ((Message(role="user", content="Hello"),),)


class Recording(RunListener):
    def __init__(self):
        self.refusals = []
        self.runs = []
        self.repeats = []
        self.answers = []
        self.learning = []
        self.on_replay = lambda: None

    def refused(self, message):
        self.refusals.append(message)

    def progressed(self, event):
        if isinstance(event, ReplayStarted):
            self.on_replay()

    def stored(self, run):
        self.runs.append(run)

    def repeated(self, folders):
        self.repeats.append(folders)

    def answered(self, ended):
        self.answers.append(ended)

    def learned(self):
        self.learning.append("learned")

    def learning_failed(self, message):
        self.learning.append(message)


@pytest.fixture
def executor():
    return SynchronousExecutor()


@pytest.fixture
def heard():
    return Recording()


@pytest.fixture
def controller(executor, heard):
    controller = RunController(executor, heard, RunProgress)
    yield controller
    controller.shut_down()


@pytest.fixture
def finish(executor, controller):
    return lambda: executor.wait_until(lambda: not (controller.running or controller.asking))


def short(place=None, **values):
    """It is for this machine, unless a place is given."""
    load = {"requests": 1, "rate": 99.0, "output_tokens": 2}
    setup = setup_for(probe(), **(load | values))
    if not place:
        return setup
    return set_up(replace(setup.project, device=place.device), read_host(place.machine), setup.resolved)


def endless(place=None):
    return short(place, requests=1000, rate=0.5)


def kill_worker():
    named(descendants(), "edge_tuner.worker")[0].kill()


def test_the_controller_needs_neither_qt_nor_numpy():
    script = "import sys, edge_tuner.app.runs.controller; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"PySide6", "numpy"} & set(loaded)


def test_set_ups_are_repeated_in_turn(place, controller, heard, finish):
    controller.start(short(place, requests=1), short(place, requests=2), rounds=2)
    finish()
    (folders,) = heard.repeats
    assert [open_run(folder).summary.requests.completed for folder in folders] == [1, 2, 1, 2]


def test_a_stop_ends_the_run_and_its_repeats_and_keeps_the_engines(place, controller, heard, finish):
    heard.on_replay = controller.stop
    controller.start(endless(place), rounds=3)
    finish()
    assert [run.state for run in heard.runs] == ["stopped"]
    assert (heard.repeats, controller.stopping, controller.has_engines) == ([], False, True)


def test_a_plan_that_does_not_fit_is_refused_and_starts_no_worker(controller, heard):
    controller.start(setup_for(cpu_device(ram=64 * MIB)))
    assert len(heard.refusals) == 1
    assert (controller.running, named(descendants(), "edge_tuner.worker")) == (False, [])


def test_warm_engines_are_stale_only_for_a_plan_that_would_restart_them(place, controller, executor, finish):
    controller.start(short(place))
    finish()
    assert not controller.is_stale(short(place, requests=7, policy="round_robin"))
    assert controller.is_stale(short(place, max_num_seqs=3))
    controller.stop_engines()
    executor.wait_until(lambda: not controller.has_engines)
    assert not controller.is_stale(short(place, max_num_seqs=3))


def test_a_lost_worker_ends_the_run_and_the_next_run_gets_a_new_one(controller, heard, finish):
    heard.on_replay = kill_worker
    controller.start(endless(), rounds=2)
    finish()
    assert "The worker ended unexpectedly" in controller.live.ended.error
    assert not controller.has_engines
    heard.on_replay = lambda: None
    controller.start(short())
    finish()
    assert [run.state for run in heard.runs] == ["finished"]


def test_a_lost_worker_ends_the_prompts(controller, heard, finish):
    controller.ask(short(), PROMPT)
    controller._worker._worker._process.kill()
    finish()
    assert "The worker ended unexpectedly" in heard.answers[0].error


def test_prompts_join_a_run_that_is_serving(place, controller, executor, heard, finish):
    controller.serve(short(place), Exposure(port=0))
    assert not controller.can_be_asked
    executor.wait_until(lambda: controller.can_be_asked)
    controller.ask(short(place, max_num_seqs=3), PROMPT, count_as="chat")
    executor.wait_until(lambda: heard.answers)
    assert (heard.answers[0].error, controller.running) == ("", True)
    controller.stop()
    finish()
    assert len(heard.runs) == 1


def test_a_search_holds_the_worker_between_trials_until_it_is_stopped(
    place, controller, executor, heard, finish
):
    controller.prepare_job(short(place, requests=4, max_num_seqs=1), tuning_order)
    executor.wait_until(lambda: heard.runs)
    job = controller.job
    controller.start(short(place))
    assert (controller.job, job.kind) == (job, "tuning")
    controller.stop()
    finish()
    search = controller.search
    assert (search.stopped, search.error, controller.stopping) == (True, None, False)
    assert search.tuning.record == read_tuning(search.tuning.folder)


def test_a_lost_worker_ends_a_search_with_an_error(controller, heard, finish):
    heard.on_replay = kill_worker
    controller.prepare_job(endless(), sweep_order)
    finish()
    assert "The worker ended unexpectedly" in str(controller.search.error)


def worker_with(monkeypatch, change):
    script = f"from edge_tuner.worker import __main__, jobs\njob = jobs.job\n{change}\n__main__.main()"
    monkeypatch.setattr(protocol, "own_program", lambda _: [sys.executable, "-c", script])


def test_a_stop_that_comes_too_late_for_a_run_still_ends_its_repeats(controller, heard, finish, monkeypatch):
    worker_with(monkeypatch, "job.ReplayRun.stop = lambda _: None")
    controller.start(short(), rounds=3)
    controller.stop()
    finish()
    assert [run.state for run in heard.runs] == ["finished"]


LEARNING = """
outcomes = [True, job.EdgeTunerError("The disk is full."), False]
def learn_from(_run):
    if isinstance(outcome := outcomes.pop(0), Exception):
        raise outcome
    return outcome
job.learn_from = learn_from
"""


def test_every_stored_run_is_learned_from_and_a_failure_ends_no_repeat(
    controller, heard, finish, monkeypatch
):
    worker_with(monkeypatch, LEARNING)
    controller.start(short(), rounds=3)
    finish()
    assert (heard.learning, len(heard.runs)) == (["learned", "The disk is full."], 3)
