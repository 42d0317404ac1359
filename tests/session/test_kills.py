"""What a kill leaves behind, and whether the benchmark of kills would see it."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.kills.audit import unreadable_files
from benchmarks.kills.commands import Run, prepare_engine
from benchmarks.kills.family import adopt_orphans, holders_of
from benchmarks.kills.trial import faults_of, reach
from edge_tuner.results.folder import REQUESTS_FILE, WORKLOAD_FILE
from edge_tuner.results.stored import open_run
from tests.support.builders import write_checkpoint
from tests.support.processes import descendants, named, start_cli, wait_for, write_fake_vllm
from tests.support.runs import RELEASED

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmark needs Linux")


def wreck_a_run(folder):
    """Returns what is found once a worker has died with its guardians, and after each harm to its records."""
    adopt_orphans()
    command = Run(prepare_engine("stand-in", folder)._replace(requests=10_000), folder)
    wait_for(lambda: command.progress() >= 10)
    (worker,) = holders_of("worker", command.process.pid)
    worker.suspend()
    for process in (*holders_of("guardian", command.process.pid), worker):
        process.kill()
    reach(command, "end")
    findings = [faults_of(command, grace_s=0.1)]
    (records,) = command.home.rglob(REQUESTS_FILE)
    first_line = records.read_bytes().splitlines(keepends=True)[0]
    for content in (first_line, first_line[:-9]):
        records.write_bytes(content)
        findings.append(faults_of(command))
    return findings


_WRECK = """
import json, pathlib, sys
from tests.session.test_kills import wreck_a_run
folder = pathlib.Path(sys.argv[1])
(folder / "findings.json").write_text(json.dumps(wreck_a_run(folder)))
"""


def test_the_benchmark_sees_orphans_and_lost_and_damaged_records(tmp_path):
    # In a process of its own, since it takes every child of its process for an orphan. multiprocessing would
    # leave its resource tracker running, which later tests would take for a leak of theirs.
    subprocess.run([sys.executable, "-c", _WRECK, tmp_path], cwd=Path(__file__).parents[2], check=True)
    orphaned, shortened, damaged = json.loads((tmp_path / "findings.json").read_text())
    assert sum("llama-server" in name for name in orphaned["orphans"]) == 2
    assert orphaned["orphans"].count("sleep 600") == 2
    assert orphaned["unreadable"] == []
    assert (shortened["orphans"], shortened["lost"] >= 7) == ([], True)
    assert REQUESTS_FILE in damaged["unreadable"][0]


_DIE_WHILE_STORING = """
import os, signal, sys
from pathlib import Path
from edge_tuner.results.folder import RunWriter
from edge_tuner.results.stored import read_listed_run
from edge_tuner.schema.run.workload import Workload

class Fatal(tuple):
    def __getitem__(self, _):
        os.kill(os.getpid(), signal.SIGKILL)

writer = RunWriter(Path(sys.argv[1]), read_listed_run(Path(sys.argv[2])).info, {})
try:
    writer.store_workload(Workload(requests=Fatal([None]), format="synthetic"))
finally:
    os._exit(1)  # The writer's thread would keep a script that failed alive.
"""


def test_a_run_that_is_killed_as_it_stores_its_workload_leaves_no_half_of_a_file(tmp_path):
    folder = tmp_path / "run"
    done = subprocess.run([sys.executable, "-c", _DIE_WHILE_STORING, folder, RELEASED])
    assert done.returncode == -signal.SIGKILL
    assert not (folder / WORKLOAD_FILE).exists()
    assert unreadable_files(folder) == []
    assert "missing." not in " ".join(open_run(folder).summary.warnings)


_CLOSE_THE_PORT_AT_A_SIGNAL = """
import psutil, signal, time
def close_and_linger(*_):
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    for connection in psutil.Process().net_connections():
        if connection.status == psutil.CONN_LISTEN:
            os.close(connection.fd)
    time.sleep(600)
signal.signal(signal.SIGUSR1, close_and_linger)
"""


def test_a_run_does_not_wait_on_an_engine_that_has_closed_its_port(tmp_path, monkeypatch):
    monkeypatch.setenv("EDGE_TUNER_VLLM", str(write_fake_vllm(tmp_path, _CLOSE_THE_PORT_AT_A_SIGNAL)))
    load = "--rate", 1, "--requests", 1000, "--output-tokens", 500, "--set", "stall_s=600"
    with start_cli("run", "--model", write_checkpoint(tmp_path / "model"), *load) as run:
        try:
            assert any("Replay:" in line for line in run.stderr)
            (engine,) = named(descendants(run.pid), "engine-0.yaml")
            engine.send_signal(signal.SIGUSR1)
            run.wait(60)
        finally:
            run.terminate()
        assert "Engine 0 stopped during the run. It closed its port." in run.stderr.read()
