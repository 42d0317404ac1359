"""Runs the command line, and watches the processes that a test has started."""

import json
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support.in_process import run_in_process

COMMAND = [sys.executable, "-m", "edge_tuner"]

_IN_PROCESS_OPTIONS = {"cwd", "input"}
_INTERRUPTED = 130


def cli(*arguments, status=0, own_process=False, **options):
    """Runs a command to its end, checks its exit status, and returns its `CompletedProcess`.

    The command runs inside the test's process, and so sees what the test has patched. It gets a process of
    its own with `own_process`, or with any option of `subprocess.run` besides `cwd` and `input`.
    """
    words = [str(argument) for argument in arguments]
    if own_process or options.keys() - _IN_PROCESS_OPTIONS:
        done = subprocess.run([*COMMAND, *words], capture_output=True, text=True, **options)
    else:
        done = run_in_process(words, **options)
        if done.returncode == _INTERRUPTED and status != _INTERRUPTED:
            raise KeyboardInterrupt  # the command caught a signal that was meant to end the tests
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, done.stderr
    return done


def cli_json(*arguments, **options):
    return json.loads(cli(*arguments, "--json", **options).stdout)


def start_cli(*arguments):
    """Starts a command in a process of its own, for a test that signals it or watches it at work."""
    return subprocess.Popen(
        [*COMMAND, *map(str, arguments)], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )


def wait_for(condition, timeout_s=30):
    """Returns the first true value that `condition` gives, and fails the test if none comes in time."""
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition did not come true"
        time.sleep(0.02)
    return result


def descendants(pid=None):
    return psutil.Process(pid).children(recursive=True)


def named(processes, word):
    """Returns the processes that have this word in their command line.

    A guardian's command line repeats that of its engine, so guardians count only when they are asked for.
    """
    found = []
    for process in processes:
        with suppress(psutil.Error):
            command = " ".join(process.cmdline())
            if word in command and (word == "guardian.py" or "guardian.py" not in command):
                found.append(process)
    return found


def alive(processes):
    """Returns the processes that still run. One that has ended and is not yet reaped does not count."""
    living = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                living.append(process)
    return living


def kill_all(find_processes):
    """Kills what the function finds, until it finds nothing."""

    def none_is_left():
        processes = find_processes()
        for process in processes:
            with suppress(psutil.Error):
                process.kill()
        return not processes

    wait_for(none_is_left)


def json_lines(path):
    """Leaves out a last line that has no end yet, since the file may still be being written."""
    text = path.read_text() if path.exists() else ""
    return [json.loads(line) for line in text.split("\n")[:-1]]


def write_fake_vllm(folder, before_serving=""):
    """Writes a program that takes vLLM's arguments and serves as a simulated engine.

    It also starts a child that ignores SIGTERM. `before_serving` is Python code to run before it listens.
    """
    script = Path(__file__).with_name("fake_vllm.py").read_text().replace("# BEFORE SERVING", before_serving)
    return _write_program(folder / "vllm", script)


def write_fake_docker(folder):
    """Writes a stand-in for Docker. Its containers run the programs that are in the same folder."""
    shutil.copy(Path(__file__).with_name("fake_container.py"), folder)
    return _write_program(folder / "docker", Path(__file__).with_name("fake_docker.py").read_text())


def _write_program(path, script):
    path.write_text(f"#!{sys.executable}\n{script}")
    path.chmod(0o755)
    return path
