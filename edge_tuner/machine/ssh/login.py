"""One login: starts ssh, passes its questions to the user, and waits for a shell on the device."""

import dataclasses
import queue
import re
import secrets
import threading
from collections.abc import Callable
from contextlib import closing, suppress

from edge_tuner.machine.ssh import ASKPASS_VARIABLE, failures
from edge_tuner.machine.ssh.address import Address
from edge_tuner.machine.ssh.command import ssh_command
from edge_tuner.machine.ssh.process import SshProcess
from edge_tuner.machine.ssh.prompts import OnPrompt, Prompt, plain
from edge_tuner.machine.ssh.questions import Question, Questions
from edge_tuner.machine.ssh.shell import Shell

# The time that each stage may take, not counting the user's.
REACHING_S = 15.0
AUTHENTICATING_S = 90.0  # An agent or a phone may be waiting for the user's approval.
LOGIN_SCRIPTS_S = 30.0

_TICK_S = 0.02
_REACHED = re.compile(r"^debug1: Remote protocol version", re.MULTILINE)
_LOGGED_IN = re.compile(
    r"^debug1: (Sending command|mux_client_request_session: master session id)", re.MULTILINE
)


def log_in(
    address: Address,
    on_prompt: OnPrompt | None = None,
    *,
    cancelled: Callable[[], bool] = lambda: False,
    share_connection: bool = True,
    reaching_s: float | None = None,
) -> Shell:
    """Returns a shell on the device, or raises an `UnreachableError`. `on_prompt` is called on this thread.

    Without `share_connection`, a master connection of the user's is passed by, as it may be the dead one.
    `reaching_s` takes the place of `REACHING_S`.
    """
    command = ssh_command(address, share_connection=share_connection)
    with closing(Questions(address.host)) as questions:
        process = SshProcess(command.words, command.environment | questions.environment)
        try:
            return _Login(address, process, on_prompt, reaching_s or REACHING_S).wait_for_shell(
                questions, cancelled
            )
        except BaseException:
            process.close()
            raise


class _Login:
    def __init__(
        self, address: Address, process: SshProcess, on_prompt: OnPrompt | None, reaching_s: float
    ) -> None:
        self._address = address
        self._reaching_s = reaching_s
        self._process = process
        self._on_prompt = on_prompt
        self._shell = Shell(address, process)
        self._has_shell = False
        self._ended = threading.Event()
        self._last_secret: Prompt | None = None
        self._last_secret_was_the_devices = False  # rather than a jump host's
        self._locked_key: Prompt | None = None

    def wait_for_shell(self, questions: Questions, cancelled: Callable[[], bool]) -> Shell:
        threading.Thread(target=self._call_shell, name="ssh login", daemon=True).start()
        stage_s = self._stage_limit_s()
        waited_s = 0.0
        while not self._ended.wait(_TICK_S):
            if cancelled():
                raise failures.login_cancelled(self._address)
            waited_s += _TICK_S
            with suppress(queue.Empty):
                self._answer(questions.waiting.get_nowait())
                waited_s = 0.0
            if stage_s != (stage_s := self._stage_limit_s()):
                waited_s = 0.0
            if waited_s > stage_s:
                raise self._out_of_time()
        if not self._has_shell:
            raise self._failure()
        self._process.forget_printed()  # What the login printed explains no later failure.
        return self._shell

    def _call_shell(self) -> None:
        """Has the shell print a marker. Whatever comes before it is from the login scripts."""
        marker = secrets.token_hex(8)
        try:
            # A stand-in for ssh, or `SendEnv *`, passes on the variable that makes Edge Tuner an askpass.
            # The quotes keep a program that only repeats its input from passing for a shell.
            self._shell.write(f"unset {ASKPASS_VARIABLE}; echo {marker}''.\n".encode())
            before = self._shell.read_until(f"{marker}.\n".encode())
            self._shell.login_text = plain(before.decode(errors="replace"))
            self._has_shell = True
        except failures.LinkDownError:
            pass
        finally:
            self._ended.set()

    def _answer(self, question: Question) -> None:
        """Giving up raises, which kills ssh. Left with no answer, ssh would try an empty password."""
        prompt = question.prompt
        if prompt.kind == "notice":
            if self._on_prompt:
                threading.Thread(target=self._on_prompt, args=(prompt,), daemon=True).start()
        elif self._on_prompt:
            self._ask_user(question, self._on_prompt)
        elif prompt.kind == "passphrase":
            self._locked_key = prompt
            question.answer("")  # ssh goes on to its next key.
        else:
            raise failures.unanswered(self._address, self._locked_key or prompt)

    def _ask_user(self, question: Question, on_prompt: OnPrompt) -> None:
        prompt = question.prompt
        if self._was_refused(prompt):
            prompt = dataclasses.replace(prompt, is_repeated=True)
        answer = on_prompt(prompt)
        if prompt.withdrawn.is_set():
            return
        if answer is None and prompt.kind == "host_key":
            raise failures.unknown_host_key(self._address)
        if answer is None:
            raise failures.login_cancelled(self._address)
        if prompt.secret:
            self._last_secret = prompt
            self._last_secret_was_the_devices = self._is_reached()
        question.answer(answer)

    def _was_refused(self, prompt: Prompt) -> bool:
        """A jump host that has let the user in may have asked in the same words."""
        is_same = self._last_secret is not None and self._last_secret.text == prompt.text
        return is_same and self._is_reached() == self._last_secret_was_the_devices

    def _stage_limit_s(self) -> float:
        if self._is_logged_in():
            return LOGIN_SCRIPTS_S
        return AUTHENTICATING_S if self._is_reached() else self._reaching_s

    def _is_reached(self) -> bool:
        return bool(_REACHED.search(self._process.printed))

    def _is_logged_in(self) -> bool:
        return bool(_LOGGED_IN.search(self._process.printed))

    def _out_of_time(self) -> failures.UnreachableError:
        if self._is_logged_in():
            return self._no_shell()
        return failures.timed_out(self._address, self._process.printed)

    def _no_shell(self) -> failures.UnreachableError:
        return failures.no_shell(self._address, f"{self._process.printed}\n{self._shell.unread_text}")

    def _failure(self) -> failures.UnreachableError:
        printed = self._process.printed
        if self._is_logged_in():
            if self._process.passed_on_a_status():
                return self._no_shell()
            return failures.LinkDownError(f"The link to {self._address.host} broke just after the login.")
        failure = failures.failure_of(self._address, printed, self._last_secret)
        if self._locked_key and isinstance(failure, failures.WrongKeyError):
            return failures.unanswered(self._address, self._locked_key)
        return failure
