"""Runs the containers of an export as local processes, since no container runtime can run here.

A reader for each format turns the exported files into `LocalContainer`s. Each process then has what its
container would have: the mounts at their true paths, its user, and only its own variables. Real engines stand
for the images. Limits on cores and memory, capabilities and GPUs are not applied.
"""

import ctypes
import json
import os
import shlex
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from tests.support.containers import require_namespaces

OWN_ADDRESS = "192.0.2.2"  # by which others would reach the containers. Only a private network has it

_NEW_NETWORK = 0x40000000
_IMAGE_PATH = "/image/bin"
_OFFLINE = {"HF_HUB_DISABLE_TELEMETRY": "1", "OLLAMA_NO_CLOUD": "1", "DO_NOT_TRACK": "1"}
# What this machine needs to reach Hugging Face.
_HUB_PREFIXES = ("HF_HUB_DISABLE_", "HF_ENDPOINT", "SSL_CERT_")

_libc = ctypes.CDLL(None, use_errno=True)


@dataclass(frozen=True)
class Mount:
    source: Path
    target: str
    read_only: bool = False


@dataclass(frozen=True)
class LocalContainer:
    """One container as its runtime would be told of it, with every variable already expanded."""

    name: str
    image: str
    command: list[str]
    environment: dict[str, str] = field(default_factory=dict)
    mounts: tuple[Mount, ...] = ()
    user: tuple[int, int] = (0, 0)
    read_only: bool = False  # all but its mounts
    working_folder: str = "/"


def programs_in(image, engines):
    """Returns the real programs that stand for an image's, by their names or paths in it."""
    python = {"python3": Path(sys.executable)}
    by_image = {
        "ggml-org/llama.cpp": {"/app/llama-server": engines / "llama.cpp/bin/llama-server"},
        "llama_cpp": {"llama-server": engines / "llama.cpp/bin/llama-server"},
        "wyoming-piper": {"/usr/src/.venv/bin/python3": engines / "piper/bin/python"},
        "wyoming-whisper": {"/usr/src/.venv/bin/python3": engines / "faster-whisper/bin/python"},
        "ollama": {"ollama": engines / "ollama/bin/ollama"},
        "vllm": {"vllm": engines / "vllm/bin/vllm", "python3": engines / "vllm/bin/python"},
        "library/python": python,
        "edge-tuner": {"edge-tuner": Path(sys.executable).with_name("edge-tuner"), **python},
    }
    return next((programs for part, programs in by_image.items() if part in image), {})


class PrivateNetwork:
    """A network namespace that the test's thread is inside, with whatever it starts or connects to.

    The export's own ports are therefore free, and a server that listens on every address is still private.
    """

    def __enter__(self):
        if os.getuid():
            pytest.skip("needs root, to make namespaces and to change users")
        require_namespaces()
        self._outer = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
        assert _libc.unshare(_NEW_NETWORK) == 0, os.strerror(ctypes.get_errno())
        self._inner = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
        commands = f"link set lo up\naddress add {OWN_ADDRESS}/32 dev lo\n"
        try:
            subprocess.run(["ip", "-batch", "-"], input=commands, text=True, check=True)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._enter(self._outer)
        os.close(self._outer)
        os.close(self._inner)

    @contextmanager
    def left(self):
        """Puts the thread back on the machine's own network for a while."""
        self._enter(self._outer)
        try:
            yield
        finally:
            self._enter(self._inner)

    @staticmethod
    def _enter(namespace):
        assert _libc.setns(namespace, _NEW_NETWORK) == 0, os.strerror(ctypes.get_errno())


class Started:
    """A container's process, as `LocalRuntime.start` returns it."""

    def __init__(self, container, process, log):
        self.container = container
        self.process = process
        self._log = log

    @property
    def log(self):
        return self._log.read_text(errors="replace")

    def require_alive(self):
        assert self.process.poll() is None, f"{self.container.name} has ended:\n{self.log}"

    def stop(self, grace_s=10):
        """Ends it as a runtime does, and returns its exit status."""
        self.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(grace_s)
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        return self.process.wait()


class LocalRuntime:
    """Starts containers on one private network, and stops them in reverse order when its block ends."""

    def __init__(self, folder, engines):
        self.folder = folder
        self._engines = engines
        self._stack = ExitStack()
        folder.mkdir(parents=True, exist_ok=True)

    def __enter__(self):
        self._network = self._stack.enter_context(PrivateNetwork())
        return self

    def __exit__(self, *_):
        self._stack.close()

    def new_folder(self, mode=0o755):
        """Returns an empty folder that belongs to root, as a new volume does."""
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        folder.chmod(mode)
        return folder

    def start(self, container, command=None, *, online=False):
        """Starts a container, or another command with its files. `online` lets it reach Hugging Face."""
        folder = self.new_folder()
        environment = {"PATH": f"{_IMAGE_PATH}:/usr/sbin:/usr/bin:/bin", "PYTHONDONTWRITEBYTECODE": "1"}
        environment |= {"PYTHONPATH": str(Path(__file__).parents[2]), **_OFFLINE}
        environment["HOME"] = "/" if container.user[0] else "/root"
        if online:
            environment |= {name: text for name, text in os.environ.items() if name.startswith(_HUB_PREFIXES)}
        words = self._isolated(container, command or container.command, folder)
        with (folder / "log").open("w") as log, self._network.left() if online else ExitStack():
            process = subprocess.Popen(
                words,
                env=environment | container.environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        started = Started(container, process, folder / "log")
        self._stack.callback(lambda: process.returncode is None and started.stop())
        return started

    def run(self, container, *, online=False, timeout_s=600):
        """Runs a container to its end, which must be a success, and returns what it printed."""
        started = self.start(container, online=online)
        assert started.process.wait(timeout_s) == 0, f"{container.name} failed:\n{started.log}"
        return started.log

    def passes(self, container, command, timeout_s=60):
        """Returns whether a health check's command succeeds in a container."""
        started = self.start(container, command)
        with suppress(subprocess.TimeoutExpired):
            return started.process.wait(timeout_s) == 0
        started.stop(grace_s=0)
        return False

    def _isolated(self, container, command, folder):
        """Returns the words that start a command inside a container's own root."""
        programs = programs_in(container.image, self._engines)
        mounts = [*_program_mounts(programs, folder), *container.mounts]
        if not any(mount.target == "/dev/shm" for mount in mounts):
            mounts.append(Mount(self.new_folder(0o1777), "/dev/shm"))
        installs = [real.parents[1] for real in programs.values()]
        interpreters = [real.with_name("python").resolve().parents[1] for real in programs.values()]
        (folder / "root").mkdir()
        described = {
            "root": str(folder / "root"),
            "mounts": [
                {"source": str(mount.source), "target": mount.target}
                | ({"readonly": ""} if mount.read_only else {})
                for mount in mounts
            ],
            "workdir": container.working_folder,
            "image_folders": [*map(str, installs + interpreters), "/etc/ssl", "/etc/resolv.conf"],
            "user": container.user,
            "read_only": container.read_only,
        }
        script = Path(__file__).with_name("fake_container.py")
        return [sys.executable, script, json.dumps(described), "/usr/bin/env", "--", *command]


def _program_mounts(programs, folder):
    """Puts a script that starts each real program where the image has that program."""
    for name, real in programs.items():
        path = Path(_IMAGE_PATH, name)  # An absolute name stays as it is.
        script = folder / "image" / path.relative_to("/")
        script.parent.mkdir(parents=True, exist_ok=True)
        script.write_text(f'#!/bin/sh\nexec {shlex.quote(str(real))} "$@"\n')
        script.chmod(0o755)
        # No mount point can be made inside the system's folders, so one that exists there is covered.
        top = Path(*path.parts[: 3 if path.is_relative_to("/usr") else 2])
        yield Mount(folder / "image" / top.relative_to("/"), str(top), read_only=True)
