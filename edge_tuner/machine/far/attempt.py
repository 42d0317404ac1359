"""One attempt to make a link."""

import secrets
import shlex
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import nullcontext
from functools import partial

from edge_tuner.machine.far.connection import Connection
from edge_tuner.machine.far.wire import FAR_COMMAND, Greeting
from edge_tuner.machine.ssh.address import Address
from edge_tuner.machine.ssh.failures import (
    FarProgramError,
    LinkDownError,
    last_words,
    login_cancelled,
)
from edge_tuner.machine.ssh.login import log_in
from edge_tuner.machine.ssh.prompts import OnPrompt, Prompt
from edge_tuner.machine.ssh.shell import Shell

# Returns the words that start Edge Tuner in this shell. Its second argument says whether it may ask the user.
FindProgram = Callable[[Shell, bool], Sequence[str]]

_GREETING_WITHIN_S = 60
_UNATTENDED_FINDING_S = 30  # The link has no beats yet, and no user is there to give up.


class Attempt:
    """One login, and the start of Edge Tuner in it. Any thread may abort it."""

    def __init__(self, address: Address, attended: bool, reaching_s: float | None) -> None:
        self.attended = attended
        self.outcome = Future[None]()
        self.login_text = ""
        self._address = address
        self._reaching_s = reaching_s
        self._aborted = threading.Event()
        self._shell: Shell | None = None
        self._prompt: Prompt | None = None

    def open(
        self, on_prompt: OnPrompt | None, find_program: FindProgram, share_connection: bool
    ) -> Connection:
        self._shell = shell = log_in(
            self._address,
            partial(self._ask, on_prompt) if self.attended and on_prompt else None,
            cancelled=self._aborted.is_set,
            share_connection=share_connection,
            reaching_s=self._reaching_s,
        )
        self.login_text = shell.login_text
        try:
            if self._aborted.is_set():
                shell.close()
            with nullcontext() if self.attended else shell.closing_after(_UNATTENDED_FINDING_S):
                program = find_program(shell, self.attended)
            _start_far_program(shell, program)
            return Connection(shell)
        except BaseException as error:
            shell.close()
            if isinstance(error, LinkDownError) and self._aborted.is_set():
                raise login_cancelled(self._address) from None
            raise

    def abort(self) -> None:
        self._aborted.set()
        if self._prompt:
            self._prompt.withdrawn.set()
        if self._shell:
            self._shell.close()

    def _ask(self, on_prompt: OnPrompt, prompt: Prompt) -> str | None:
        self._prompt = prompt
        answer = None if self._aborted.is_set() else on_prompt(prompt)
        return None if self._aborted.is_set() else answer


def _start_far_program(shell: Shell, program: Sequence[str]) -> None:
    """Returns once the device's Edge Tuner has greeted. The shell then carries its frames."""
    host = shell.address.host

    marker = secrets.token_hex(8)  # It tells a program that ended from a link that broke.
    command = shlex.join([*program, FAR_COMMAND])
    printed = b""
    with shell.closing_after(_GREETING_WITHIN_S):
        shell.write(f"{command}; echo {marker}; exit\n".encode())
        while not (greeting := Greeting.parse(line := shell.read_line())):
            if marker.encode() in line:
                words = shell.last_words() or last_words(printed.decode(errors="replace"))
                raise FarProgramError(f"Edge Tuner did not start on {host}. {words}".strip())
            printed = line
    if greeting != Greeting.ours():
        raise FarProgramError(
            f"{host} has another version of Edge Tuner: {greeting.release}, build {greeting.fingerprint}. "
            f"Update it with `edge-tuner connect {shell.address}`."
        )
