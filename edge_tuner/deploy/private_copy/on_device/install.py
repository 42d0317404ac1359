"""Unpacks the private copy of Edge Tuner from its standard input.

    app/current -> copy-1a2b3c4d    the one link whose change replaces an earlier copy
    app/copy-1a2b3c4d/              a virtual environment with the app, and a link to its libraries
    app/libraries-KEY-5e6f7a8b/     shared by copies that need the same wheels

It reads an order as a line of JSON, reports "ready", and reads the archives that the order lists.
Each report is a line of JSON. The last is "done" or "failed".
"""

import contextlib
import errno
import fcntl
import io
import json
import os
import py_compile
import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_BUSY = 75  # the exit status of `_link --stop` while a job is open
_SITE = f"lib/python{sys.version_info[0]}.{sys.version_info[1]}/site-packages"
_TRIAL = "import aiohttp, httptools, msgspec, numpy, psutil, uvloop, yaml, edge_tuner.cli.main"
_FILES_PER_REPORT = 50


class RefusedError(Exception):
    """Its arguments are a cause, which the laptop puts into words, and a detail."""


def report(event: str, **facts: object) -> None:
    os.write(1, json.dumps({"event": event, **facts}).encode() + b"\n")


def install(order: dict[str, Any]) -> None:
    folder = Path(order["folder"])
    stop_residents(order["other_programs"])
    with changing(folder, order["data_folders"]):
        copy = folder / f"copy-{os.urandom(4).hex()}"
        libraries = folder / order["libraries"]
        receive(order, libraries, copy / _SITE)
        make_environment(copy, libraries)
        compile_modules([copy / _SITE, libraries] if order["wheel_bytes"] else [copy / _SITE])
        try_out(copy)
        os.sync()  # A board is often switched off at the wall.
        stop_residents(order["other_programs"])  # A job may have begun meanwhile.
        (copy / "current").symlink_to(copy.name)
        (copy / "current").replace(folder / "current")


def stop_residents(programs: list[str]) -> None:
    for program in programs:
        stopped = run(program, "_link", "--stop")
        if stopped.returncode == _BUSY:
            raise RefusedError("busy", stopped.stdout.strip())
        if stopped.returncode:
            raise RefusedError("stuck", stopped.stdout.strip().rpartition("\n")[2])


def run(*command: str | Path) -> "subprocess.CompletedProcess[str]":
    return subprocess.run(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace"
    )


@contextlib.contextmanager
def changing(folder: Path, data_folders: list[str]) -> Iterator[None]:
    """Keeps other installations out, and clears away what is not used, before and after."""
    existing = [Path(name) for name in data_folders if Path(name).is_dir()]
    found = [path for parent in existing for path in (parent, *parent.iterdir())]
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise RefusedError("locked", "") from None
        remove_unused(folder)
        try:
            if not (folder / "found-here").exists():  # These are not ours to remove later.
                (folder / "found-here").write_bytes(b"".join(os.fsencode(path) + b"\n" for path in found))
            yield
        finally:
            remove_unused(folder)
            if not any(folder.glob("copy-*")):
                shutil.rmtree(folder, ignore_errors=True)


def remove_unused(folder: Path) -> None:
    """Keeps the current copy, any that a process was started from, and their libraries."""
    commands = running_commands()
    copies = [path for path in folder.glob("copy-*") if f"/{path.name}/" in commands]
    kept = {path.resolve() for copy in (folder / "current", *copies) for path in (copy, copy / "libraries")}
    for path in (*folder.glob("copy-*"), *folder.glob("libraries-*")):
        if path.resolve() not in kept:
            shutil.rmtree(path, ignore_errors=True)


def running_commands() -> str:
    if sys.platform == "darwin":
        return run("/bin/ps", "-Awwo", "command").stdout
    commands = []
    for process in Path("/proc").iterdir():
        with contextlib.suppress(OSError):
            commands.append(os.fsdecode((process / "cmdline").read_bytes()))
    return "\n".join(commands)


def receive(order: dict[str, Any], libraries: Path, site: Path) -> None:
    """After a failure it still reads all that is sent, since the laptop listens only when it has sent all."""
    if not order["wheel_bytes"] and not libraries.is_dir():
        raise RefusedError("locked", "")  # Another installation has replaced them since the survey.
    report("ready")
    archives = [*((size, libraries) for size in order["wheel_bytes"]), (order["app_bytes"], site)]
    failure = None
    for size, destination in archives:
        content = sys.stdin.buffer.read(size)
        if len(content) < size:
            raise EOFError
        try:
            if not failure:
                unpack(content, destination)
        except OSError as error:
            failure = error
    if failure:
        raise failure


def unpack(content: bytes, folder: Path) -> None:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        for member in archive.infolist():
            member.filename = re.sub(r"^[^/]+\.data/(purelib|platlib)/(?=.)", "", member.filename)
            if not re.match(r"[^/]+\.data/|numpy/(.+/)?tests/", member.filename):
                archive.extract(member, folder)


def make_environment(copy: Path, libraries: Path) -> None:
    """Does without the venv module. Children that the app starts with `sys.executable` find all they need."""
    python = Path(sys.executable)
    (copy / "pyvenv.cfg").write_text(f"home = {python.parent}\ninclude-system-site-packages = false\n")
    (copy / "libraries").symlink_to(f"../{libraries.name}")
    (copy / _SITE / "libraries.pth").write_text("../../../libraries\n")
    (copy / "bin").mkdir()
    (copy / "bin/python").symlink_to(python)
    launcher = copy / "bin/edge-tuner"
    lasting_name = shlex.quote(str(copy.with_name("current") / "bin/edge-tuner"))
    launcher.write_text(
        f"#!/bin/sh\nexport EDGE_TUNER_COMMAND={shlex.quote(lasting_name)}\n"
        f'exec {shlex.quote(str(copy / "bin/python"))} -I -m edge_tuner "$@"\n'
    )
    launcher.chmod(0o755)


def compile_modules(folders: list[Path]) -> None:
    """Not compileall, which hides a full disk."""
    sizes = {path: path.stat().st_size for folder in folders for path in folder.rglob("*.py")}
    total_bytes = sum(sizes.values())
    done_bytes = 0
    for count, (path, size) in enumerate(sizes.items()):
        if count % _FILES_PER_REPORT == 0:
            report("compiling", done_bytes=done_bytes, total_bytes=total_bytes)
        py_compile.compile(str(path), quiet=2)  # A library may hold a module for another Python.
        done_bytes += size


def try_out(copy: Path) -> None:
    trial = run(copy / "bin/python", "-I", "-c", _TRIAL)
    if trial.returncode:
        raise RefusedError("broken", trial.stdout.strip().rpartition("\n")[2] or f"status {trial.returncode}")


def main() -> None:
    report("listening")  # Until now, the shell would have taken the order for its own input.
    try:
        install(json.loads(sys.stdin.buffer.readline()))
    except RefusedError as error:
        report("failed", cause=error.args[0], detail=error.args[1])
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        report("failed", cause="full" if is_full else "unwritable", detail=error.strerror or str(error))
    else:
        report("done")


if __name__ == "__main__":
    main()
