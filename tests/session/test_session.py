"""Starting, guarding and stopping engines. A fake `vllm` makes the faults; `real/` runs the real one."""

import json
import queue
import subprocess

import msgspec
import psutil
import pytest

from edge_tuner.app.runs.live import LiveRun
from edge_tuner.app.runs.orders import run_order
from edge_tuner.app.runs.progress import RunDescription
from edge_tuner.app.runs.workloads import load_workload
from edge_tuner.engines.own import own_program
from edge_tuner.hardware.probe import probe
from edge_tuner.machine.worker_client import WorkerClient
from edge_tuner.models.folder import read_folder
from edge_tuner.results.stored import open_run
from edge_tuner.schema.child_messages import VERSION
from edge_tuner.schema.plan.weights import Weights
from edge_tuner.schema.run.jobs import new_id
from edge_tuner.schema.units import GIB
from edge_tuner.schema.worker_messages import EngineStatus, StartJob, StartSeries
from tests.support.builders import setup_for, write_checkpoint
from tests.support.processes import (
    alive,
    cli,
    descendants,
    json_lines,
    named,
    start_cli,
    wait_for,
    write_fake_vllm,
)


@pytest.fixture
def model(tmp_path):
    return write_checkpoint(tmp_path / "model")


@pytest.fixture(autouse=True)
def vllm(tmp_path, monkeypatch, home):
    monkeypatch.setenv("EDGE_TUNER_VLLM", str(write_fake_vllm(tmp_path)))
    return lambda fault: write_fake_vllm(tmp_path, fault)


@pytest.fixture
def long_run(model, tmp_path):
    """Two engines in mid-replay, and every process that the run has started."""
    with start_cli(
        "run", "--model", model, "--engines", 2, "--duration", 600, "--rate", 20, "--out", tmp_path / "r"
    ) as run:
        wait_for(lambda: json_lines(tmp_path / "r/requests.jsonl"))
        started = descendants(run.pid)
        yield run, started
        run.terminate()
        run.communicate(timeout=30)
    wait_for(lambda: not alive(started), timeout_s=10)


def test_what_runs_is_what_is_exported(model, tmp_path, monkeypatch):
    monkeypatch.setenv("VLLM_CPU_KVCACHE_SPACE", "40")
    cli("export", "--model", model, "--engines", 2, "-o", tmp_path / "e")
    cli("run", "--model", model, "--engines", 2, "--requests", 1, "--out", tmp_path / "r")
    for index, engine in enumerate(setup_for(probe(), read_folder(model), engines=2).plan.engines):
        started = json.loads((tmp_path / f"r/engine-{index}.log").read_text().splitlines()[0])
        exported = (tmp_path / f"e/engine-{index}.yaml").read_text()
        assert started["config"] == exported == (tmp_path / f"r/engine-{index}.yaml").read_text()
        assert started["cpus"] == list(engine.cpus)
        assert "VLLM_HOST_IP" in started["environment"]
        assert all(f"{name}={value} " in exported for name, value in started["environment"].items())


def test_engines_start_in_turn_and_are_warmed_up(model):
    progress = cli("run", "--model", model, "--engines", 2, "--requests", 1).stderr.splitlines()
    phases = ["Starting", "Loading the model", "Allocating the KV cache", "Warming up", "Serving"]
    assert [line for line in progress if line.startswith("Engine")] == [
        f"Engine {n}: {phase}" for n in (0, 1) for phase in phases
    ]


def test_an_engine_that_fails_to_start_shows_its_cause_and_the_others_are_stopped(vllm, model):
    vllm("if 'engine-1' in given['--config']: sys.exit('ValueError: no such rope\\nclosing')")
    with start_cli("run", "--model", model, "--engines", 2) as run:
        wait_for(lambda: any("Engine 0: Serving" in line for line in iter(run.stderr.readline, "")))
        started = descendants(run.pid)
        errors = run.stderr.read()
    assert "Engine 1 did not start. ValueError: no such rope\n" in errors
    assert (run.returncode, alive(started)) == (1, [])


@pytest.mark.parametrize(
    "victims", [["client"], ["worker"], ["client", "worker"], ["guardians"]], ids="+".join
)
def test_nothing_is_left_whichever_process_is_killed(long_run, victims, tmp_path):
    run, started = long_run
    processes = {
        "client": [psutil.Process(run.pid)],
        "worker": named(started, "edge_tuner.worker"),
        "guardians": named(started, "guardian.py"),
    }
    assert len(named(started, "SIG_IGN")) == 2
    for victim in victims:
        for process in processes[victim]:
            process.kill()
    wait_for(lambda: not alive(started), timeout_s=10)
    assert json.loads((tmp_path / "r/run.json").read_text())["state"] != "finished"


def test_a_killed_server_loses_its_children_and_its_traffic(long_run, tmp_path):
    run, started = long_run
    (server,) = named(started, "engine-0.yaml")
    children = [*server.children(), server.parent()]
    server.kill()
    wait_for(lambda: not alive(children), timeout_s=10)
    wait_for(
        lambda: (
            [record.get("engine") for record in json_lines(tmp_path / "r/requests.jsonl")[-12:]] == [1] * 12
        )
    )
    so_far = len(json_lines(tmp_path / "r/requests.jsonl"))
    wait_for(lambda: len(json_lines(tmp_path / "r/requests.jsonl")) > so_far + 40)
    assert {record["state"] for record in json_lines(tmp_path / "r/requests.jsonl")[-20:]} == {"completed"}
    run.terminate()
    assert "Engine 0 stopped during the run. It was killed by signal 9" in run.stderr.read()
    for record in json_lines(tmp_path / "r/requests.jsonl"):
        if record["state"] == "failed":  # only those that had output, as the others moved
            assert ("first_output_s" in record, "signal 9" in record["error"]) == (True, True)


@pytest.mark.parametrize("victim", ["edge_tuner.worker", "edge_tuner run"])
def test_a_kill_while_engines_start_leaves_nothing_but_a_partial_run(vllm, model, tmp_path, victim):
    vllm("import time; time.sleep(600)")
    with start_cli("run", "--model", model, "--out", tmp_path / "r") as run:
        started = wait_for(lambda: named(tree := descendants(run.pid), "SIG_IGN") and tree)
        named([psutil.Process(run.pid), *started], victim)[0].kill()
        run.communicate(timeout=30)
    wait_for(lambda: not alive(started), timeout_s=10)
    assert open_run(tmp_path / "r").info.partial


def test_an_engine_whose_port_was_taken_gets_another(vllm, model, tmp_path):
    vllm(
        f"if not (tried := Path({str(tmp_path / 'tried')!r})).exists():"
        " tried.touch(), sys.exit('OSError: Address already in use')"
    )
    assert "1 completed" in cli("run", "--model", model, "--requests", 1).stdout


def test_two_copies_never_run_real_engines_at_once(long_run, model):
    assert "Another copy" in cli("run", "--model", model, status=1).stderr
    assert alive(long_run[1]) == long_run[1]


def test_engines_are_stopped_at_the_memory_floor(model, home):
    home.mkdir()
    (home / "settings.yaml").write_text(f"memory_floor_bytes: {2 * psutil.virtual_memory().total}")
    assert "below the floor" in cli("run", "--model", model, status=1).stderr


@pytest.fixture
def worker(vllm):
    events = queue.SimpleQueue()
    client = WorkerClient(events.put)

    def run(setup):
        order = run_order(setup, load_workload(setup.project.workload))
        client.send(StartJob(new_id(), StartSeries((order,))))
        live, phases = LiveRun(RunDescription.of(order.project, order.services)), []
        while not live.ended:
            live.take(event := events.get(timeout=30))
            phases += [event.phase] if isinstance(event, EngineStatus) else []
        return live, phases

    yield run
    client.close()


def test_engines_stay_warm_until_their_settings_change(worker, model):
    def restarted(**values):
        live, phases = worker(setup_for(probe(), read_folder(model), requests=2, rate=99.0, **values))
        assert live.summary().requests.completed == len(live.closed) == 2
        assert live.log
        return "Starting" in phases

    assert [restarted(), restarted(policy="round_robin"), restarted(max_num_seqs=3)] == [True, False, True]


def test_free_memory_is_checked_again_before_a_launch(worker, model):
    once_roomy = msgspec.structs.replace(
        probe(),
        ram_total_bytes=9000 * GIB,
        ram_available_bytes=9000 * GIB,
        cgroup_limit_bytes=0,
        numa_node_bytes=0,
        accelerator="none",
    )
    huge = msgspec.structs.replace(read_folder(model), stages=(Weights(fixed_bytes=8000 * GIB),))
    live, phases = worker(setup_for(once_roomy, huge))
    assert (live.ended.exit_status, "Starting" in phases) == (3, False)
    assert "than is free now" in live.ended.error


def test_a_client_that_never_reads_loses_no_record(vllm, model, home):
    vllm("print(('x' * 999 + '\\n') * 3000)")  # far more than a pipe holds
    setup = setup_for(probe(), read_folder(model), requests=50, rate=500.0, output_tokens=2)
    with subprocess.Popen(
        own_program("edge_tuner.worker"), stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as worker:
        order = run_order(setup, load_workload(setup.project.workload))
        worker.stdin.write(msgspec.json.encode(StartJob(new_id(), StartSeries((order,)))) + b"\n")
        worker.stdin.flush()
        wait_for(lambda: [path for path in home.glob("runs/*/requests.jsonl") if len(json_lines(path)) == 50])
        worker.stdin.close()
        assert worker.wait(30) == 0


def test_children_import_nothing_from_the_current_folder(tmp_path):
    (tmp_path / "aiohttp.py").write_text("raise SystemExit('imported')")
    done = subprocess.run(
        own_program("edge_tuner.worker"), stdin=subprocess.DEVNULL, capture_output=True, cwd=tmp_path
    )
    assert (done.returncode, json.loads(done.stdout)) == (0, {"type": "Hello", "version": VERSION})
