"""Runs the command line, and watches the processes that a test has started."""

import json
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

COMMAND = [sys.executable, "-m", "edge_tuner"]


def cli(*arguments, status=0, **options):
    done = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, **options)
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, done.stderr
    return done


def cli_json(*arguments, **options):
    return json.loads(cli(*arguments, "--json", **options).stdout)


def start_cli(*arguments):
    return subprocess.Popen(
        [*COMMAND, *map(str, arguments)], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )


def wait_for(condition, timeout_s=30):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition did not come true"
        time.sleep(0.02)
    return result


def descendants(pid=None):
    return psutil.Process(pid).children(recursive=True)


def named(processes, word):
    """Those with this word in their command, guardians left out."""
    found = []
    for process in processes:
        with suppress(psutil.Error):
            command = " ".join(process.cmdline())
            if word in command and (word == "guardian.py" or "guardian.py" not in command):
                found.append(process)
    return found


def alive(processes):
    living = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                living.append(process)
    return living


def json_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def write_fake_vllm(folder, before_serving=""):
    """A program that takes vLLM's arguments, starts a child that ignores SIGTERM, and serves as simulated."""
    script = Path(__file__).with_name("fake_vllm.py").read_text().replace("# BEFORE SERVING", before_serving)
    return _write_program(folder / "vllm", script)


def write_fake_docker(folder):
    """Its images hold the programs that lie beside it."""
    return _write_program(folder / "docker", Path(__file__).with_name("fake_docker.py").read_text())


def _write_program(path, script):
    path.write_text(f"#!{sys.executable}\n{script}")
    path.chmod(0o755)
    return path
