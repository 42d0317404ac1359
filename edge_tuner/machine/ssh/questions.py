"""The app's end of `askpass`: a port on loopback that takes ssh's questions during one login."""

import hmac
import queue
import secrets
import shlex
import shutil
import socket
import sys
import sysconfig
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from edge_tuner.engines.own import own_program
from edge_tuner.machine.far.sockets import accept_forever, hang_up
from edge_tuner.machine.ssh import ASKPASS_VARIABLE
from edge_tuner.machine.ssh.prompts import Prompt, prompt_of
from edge_tuner.storage.places import cache_folder

_LONGEST_QUESTION_BYTES = 65_536


class _Asked(msgspec.Struct):
    token: str
    text: str
    hint: str


@dataclass(frozen=True)
class Question:
    """A prompt that ssh is waiting at."""

    prompt: Prompt
    _asker: socket.socket

    def answer(self, text: str) -> None:
        with suppress(OSError):
            self._asker.sendall(text.encode(errors="surrogateescape") + b"\n")


class Questions:
    """ssh is started with `environment`. Its questions, and those of its jump hosts, then join `waiting`."""

    def __init__(self, host: str) -> None:
        self.waiting: queue.SimpleQueue[Question] = queue.SimpleQueue()
        self._host = host
        self._token = secrets.token_hex()
        self._cleanup = ExitStack()
        program = self._cleanup.enter_context(_askpass_program())
        listener = socket.create_server(("127.0.0.1", 0))
        self._cleanup.callback(hang_up, listener)
        self.environment = {
            "SSH_ASKPASS": program,
            "SSH_ASKPASS_REQUIRE": "force",
            ASKPASS_VARIABLE: f"{listener.getsockname()[1]}:{self._token}",
        }
        accept_forever(listener, self._hold_question)

    def close(self) -> None:
        self._cleanup.close()

    def _hold_question(self, asker: socket.socket) -> None:
        with suppress(OSError, ValueError, msgspec.DecodeError), asker, asker.makefile("rb") as stream:
            asked = msgspec.json.decode(stream.readline(_LONGEST_QUESTION_BYTES), type=_Asked)
            if not hmac.compare_digest(asked.token.encode(), self._token.encode()):
                return
            prompt = prompt_of(asked.text, asked.hint, self._host)
            self.waiting.put(Question(prompt, asker))
            try:
                stream.read(1)  # It returns when `askpass` has gone.
            finally:
                prompt.withdrawn.set()


@contextmanager
def _askpass_program() -> Iterator[str]:
    """Yields a program that runs `askpass`. ssh takes only a path, with no arguments."""
    if sys.platform == "win32":
        yield _windows_command()
        return
    with _private_folder() as folder:
        script = Path(folder, "askpass")
        command = shlex.join(own_program("edge_tuner.machine.ssh.askpass"))
        script.write_text(f'#!/bin/sh\nexec {command} "$@"\n', errors="surrogateescape")
        script.chmod(0o700)
        yield str(script)


def _private_folder() -> "tempfile.TemporaryDirectory[str]":
    """The cache comes first, because programs in /tmp often may not run."""
    try:
        cache_folder().mkdir(parents=True, exist_ok=True)
        return tempfile.TemporaryDirectory(prefix="askpass-", dir=cache_folder())
    except OSError:
        return tempfile.TemporaryDirectory(prefix="askpass-")


def _windows_command() -> str:
    """Returns edge-tuner.exe, which acts as `askpass`. A batch file would let cmd read the server's text."""
    folders = (
        Path(sys.executable).parents[1] / "bin",  # of the installer
        sysconfig.get_path("scripts"),
        sysconfig.get_path("scripts", "nt_user"),
    )
    found = (shutil.which(str(Path(folder, "edge-tuner.exe"))) for folder in folders)
    return next(filter(None, found), "edge-tuner.exe")
