"""The link to a child process: no fault on either side leaves the other waiting."""

import queue
import subprocess
import sys

import psutil
import pytest

from edge_tuner.app.faults.diagnostics import diagnostics
from edge_tuner.app.runs.orders import run_order
from edge_tuner.app.runs.workloads import workload_of
from edge_tuner.engines.children import protocol
from edge_tuner.engines.children.jobs import run_job
from edge_tuner.engines.children.protocol import ChildGone, ProtocolError
from edge_tuner.hardware.probe import probe
from edge_tuner.machine.worker_client import WorkerClient
from edge_tuner.schema.child_messages import Hello
from edge_tuner.schema.errors import BadInputError, DoesNotFitError, EdgeTunerError
from edge_tuner.schema.run.jobs import new_id
from edge_tuner.schema.worker_messages import RunEnded, StartJob, StartSeries, StopRun
from edge_tuner.storage.log import log_tail, session_log_path
from tests.support.builders import setup_for
from tests.support.processes import alive, wait_for

JOB = """
import subprocess, sys, time
from edge_tuner.engines.children.jobs import serve_job
from edge_tuner.schema.child_messages import Progress
from edge_tuner.schema.errors import *
from edge_tuner.schema.worker_messages import RunEnded, StopRun
def work(request, on_progress):
    BODY
serve_job("child", StopRun, work)
"""


@pytest.fixture
def child_runs(monkeypatch):
    """Has the next child run this script in place of its module."""
    return lambda script: monkeypatch.setattr(
        protocol, "own_program", lambda _: [sys.executable, "-c", script]
    )


def events_after(*commands):
    """Returns all that a worker's client reports, up to the worker's exit."""
    waiting = queue.SimpleQueue()
    client = WorkerClient(waiting.put)
    try:
        for command in commands:
            client.send(command)
        events = [waiting.get(timeout=60)]
        while not isinstance(events[-1], ChildGone):
            events.append(waiting.get(timeout=60))
        return events
    finally:
        client.close()


def short_run(folder=""):
    setup = setup_for(probe(), requests=1, output_tokens=2)
    return StartJob(new_id(), StartSeries((run_order(setup, workload_of(setup), folder=folder),)))


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ('{"type": "RunEnded", "exit_status": "one"}', "cannot read: Expected `int`"),
        ('{"type": "Unheard"}', "cannot read: Invalid value 'Unheard'"),
        ("not JSON", "cannot read"),
        ('{"type": "Hello", "version": 0}', "another release"),
    ],
)
def test_an_event_that_cannot_be_used_ends_the_wait_and_the_worker(child_runs, line, said):
    child_runs(f"import sys; print({line!r}, flush=True); sys.stdin.read()")
    (gone,) = events_after()
    assert isinstance(gone.error, ProtocolError)
    assert said in str(gone.error)


def test_half_a_line_is_only_the_workers_death(child_runs):
    child_runs("""import sys; print('{"type": "RunEn', end=""); sys.exit("Out of luck")""")
    (gone,) = events_after()
    assert str(gone.error) == "The worker ended unexpectedly, with status 1. Out of luck"


def test_a_command_that_the_worker_cannot_read_is_an_error_and_is_logged():
    (gone,) = events_after(Hello(1))
    assert "The app sent a message that the worker cannot read" in str(gone.error)
    assert str(gone.error) in log_tail(9, session_log_path())


@pytest.mark.parametrize(
    ("folder", "message"),
    [("\udc80", "is not valid UTF-8"), (object(), "StartJob cannot be sent to the worker")],
)
def test_a_command_that_cannot_be_encoded_is_an_error(folder, message):
    (gone,) = events_after(short_run(folder))
    assert message in str(gone.error)


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ("job.ReplayRun = lambda *_: 1 / 0", "ZeroDivisionError"),
        ("async def execute(_): 1 / 0\njob.ReplayRun.execute = execute", "ZeroDivisionError"),
        (
            "async def execute(_): return job.RunEnded(folder=_)\njob.ReplayRun.execute = execute",
            "RunEnded cannot be sent to the app",
        ),
    ],
)
def test_a_bug_in_the_worker_ends_the_wait_and_is_logged(child_runs, fault, said):
    child_runs(f"from edge_tuner.worker import __main__, jobs\njob = jobs.job\n{fault}\n__main__.main()")
    assert said in str(events_after(short_run())[-1].error)
    log = log_tail(99, session_log_path())
    assert said in log
    assert ("Traceback" in log) == (said == "ZeroDivisionError")


def test_commands_and_ends_of_runs_reach_the_diagnostics():
    events = queue.SimpleQueue()
    client = WorkerClient(events.put)
    client.send(short_run())
    wait_for(lambda: isinstance(events.get(timeout=60), RunEnded), timeout_s=120)
    client.close()
    assert "INFO StartRun: " in diagnostics(None)
    assert "ended as finished" in diagnostics(None)


@pytest.mark.parametrize("error", [EdgeTunerError, BadInputError, DoesNotFitError])
def test_a_jobs_error_keeps_its_type_and_exit_status(child_runs, error):
    child_runs(JOB.replace("BODY", f"raise {error.__name__}('No.')"))
    with pytest.raises(EdgeTunerError, match=r"^No\.$") as raised:
        run_job("", "child", StopRun(), RunEnded, cancelled=lambda: False)
    assert (type(raised.value), raised.value.exit_status) == (error, error.exit_status)


def test_a_jobs_stray_output_and_long_result_do_no_harm(child_runs):
    child_runs(JOB.replace("BODY", "print('stray', flush=True); return RunEnded(folder='x' * 200_000)"))
    assert run_job("", "child", StopRun(), RunEnded, cancelled=lambda: False).folder == "x" * 200_000


def test_a_job_and_its_tools_end_when_the_parent_dies():
    body = "on_progress(Progress(str(subprocess.Popen(['sleep', '600']).pid))); time.sleep(600)"
    parent_script = f"""
import sys
from edge_tuner.engines.children import jobs, protocol
from edge_tuner.schema.worker_messages import RunEnded, StopRun
protocol.own_program = lambda _: [sys.executable, "-c", {JOB.replace("BODY", body)!r}]
report = lambda progress: print(progress, flush=True)
jobs.run_job("", "child", StopRun(), RunEnded, cancelled=lambda: False, on_progress=report)
"""
    with subprocess.Popen([sys.executable, "-c", parent_script], stdout=subprocess.PIPE) as parent:
        tool = psutil.Process(int(parent.stdout.readline()))
        started = [tool, tool.parent()]
        parent.kill()
    wait_for(lambda: not alive(started))
