"""A running ssh. It and its proxy commands end with the app, however that ends."""

import os
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from edge_tuner.engines.children.protocol import kill_process_group
from edge_tuner.engines.own import NO_CONSOLE
from edge_tuner.machine.ssh.failures import NoSshError

_OWN_FAILURE = 255
_PIECE_BYTES = 65_536
_MOST_KEPT_BYTES = 262_144
# The read returns when the app's end of the pipe closes.
_KILL_GROUP_WHEN_INPUT_CLOSES = 'read -r _; kill -s KILL -- "-$0"'


class SshProcess:
    """Any thread may close it, which frees those that are reading and writing."""

    def __init__(self, command: Sequence[str], environment: Mapping[str, str]) -> None:
        try:
            # In a session of its own it has no terminal, and Ctrl-C leaves the link up to stop a job.
            self._process = subprocess.Popen(
                command,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env={**os.environ, **environment},
                start_new_session=True,
                creationflags=NO_CONSOLE,
            )
        except OSError as error:
            raise NoSshError(f"{command[0]} does not start: {error.strerror}.") from None
        self._release = _bind_to_app(self._process.pid)
        self._closing = threading.Lock()
        self._is_closed = False
        self._printed = b""
        self._collector = threading.Thread(target=self._collect_errors, name="ssh errors", daemon=True)
        self._collector.start()

    @property
    def printed(self) -> str:
        """The end of what ssh, and the programs on the device, have written to standard error."""
        return self._printed.decode(errors="replace")

    def forget_printed(self) -> None:
        self._printed = b""

    def read(self) -> bytes:
        """Returns the next bytes from the device, or none once ssh has ended."""
        assert self._process.stdout is not None
        try:
            return self._process.stdout.read(_PIECE_BYTES)
        except (OSError, ValueError):
            return b""

    def write(self, data: bytes) -> None:
        """Raises `OSError` once ssh has ended."""
        assert self._process.stdin is not None
        rest = memoryview(data)
        try:
            while rest:
                rest = rest[self._process.stdin.write(rest) :]
        except ValueError:
            raise BrokenPipeError from None

    def wait_for_last_words(self) -> None:
        """ssh closes its output a moment before it says why."""
        self._collector.join(timeout=1)  # A master that it started for a jump host may keep the pipe open.

    def passed_on_a_status(self) -> bool:
        """Tells whether ssh ended because the far command did, and not through a failure of its own."""
        try:
            return 0 <= self._process.wait(timeout=1) < _OWN_FAILURE
        except subprocess.TimeoutExpired:
            return False

    def close(self) -> None:
        with self._closing:
            if self._is_closed:
                return
            self._is_closed = True
            kill_process_group(self._process.pid)
            self._release()
            self._process.kill()
            self._process.wait()
            for stream in (self._process.stdin, self._process.stdout):
                assert stream is not None
                with suppress(OSError):
                    stream.close()

    def _collect_errors(self) -> None:
        assert self._process.stderr is not None
        with suppress(OSError), self._process.stderr as stream:
            while piece := stream.read(_PIECE_BYTES):
                self._printed = (self._printed + piece)[-_MOST_KEPT_BYTES:]


def _bind_to_app(pid: int) -> Callable[[], object]:
    """Has the process and its descendants killed if the app dies. Returns what ends that arrangement."""
    if sys.platform == "win32":
        from edge_tuner.engines.job_object import bind_process

        return bind_process(pid)
    watcher = subprocess.Popen(
        ["/bin/sh", "-c", _KILL_GROUP_WHEN_INPUT_CLOSES, str(pid)],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )

    def release() -> None:
        with watcher:
            watcher.kill()

    return release
