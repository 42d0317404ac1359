"""Keeps a link to a device up: connects, notices its end, and connects again."""

import logging
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

from edge_tuner.machine.far.connection import Connection
from edge_tuner.machine.far.sockets import in_background
from edge_tuner.machine.ssh.address import Address
from edge_tuner.machine.ssh.failures import (
    LinkDownError,
    LoginCancelledError,
    UnreachableError,
    UserNeededError,
)
from edge_tuner.machine.ssh.login import log_in
from edge_tuner.machine.ssh.prompts import OnPrompt, Prompt
from edge_tuner.machine.ssh.shell import Shell
from edge_tuner.schema.errors import EdgeTunerError

# Returns the words that start Edge Tuner in this shell. Its second argument says whether it may ask the user.
FindProgram = Callable[[Shell, bool], Sequence[str]]

RETRY_AFTER_S = (0.2, 1.0, 2.0, 4.0, 8.0, 15.0)  # The last one repeats.
_SOUND_AFTER_S = 10  # A link that breaks sooner goes on with the longer waits.

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LinkState:
    status: Literal["up", "down", "gone"]  # A link is gone once it has been closed.
    error: EdgeTunerError | None = None  # why it is down, unless it has never been tried
    connecting: bool = False  # whether an attempt is under way
    retrying: bool = False  # whether it tries again by itself. If not, it waits for the user


def on_the_path(_shell: Shell, _attended: bool) -> list[str]:
    return ["edge-tuner"]


class Link:
    """`SshMachine` has one. Only an attempt that the user asked for may ask them anything."""

    def __init__(self, address: Address, on_prompt: OnPrompt | None, find_program: FindProgram) -> None:
        self.state = LinkState("down")
        self.login_text = ""
        self._address = address
        self._on_prompt = on_prompt
        self._find_program = find_program
        self._connection: Connection | None = None  # the latest, which may have ended
        self._shell: Shell | None = None  # of the latest attempt
        self._prompt: Prompt | None = None
        self._listeners: list[Callable[[LinkState], object]] = []
        self._changing = threading.RLock()  # It keeps the states in order for the listeners.
        self._attempting = threading.Lock()
        self._user_is_waiting = threading.Event()
        self._closed = threading.Event()
        self._keeper: threading.Thread | None = None

    def connection(self) -> Connection:
        """Raises at once while the link is down."""
        connection = self._connection
        if connection and not connection.error:
            return connection
        cause = self.state.error or (connection and connection.error) or ""
        raise LinkDownError(f"There is no link to {self._address.host}. {cause}".strip())

    def listen(self, listener: Callable[[LinkState], object]) -> Callable[[], None]:
        """Returns what ends the listening. The listener is called on any thread, and must not block."""
        self._listeners.append(listener)

        def stop_listening() -> None:
            with self._changing:
                if listener in self._listeners:
                    self._listeners.remove(listener)

        return stop_listening

    def connect(self) -> None:
        """Returns when the link is up, or raises why it is not. It cuts short an automatic attempt."""
        self._user_is_waiting.set()
        with self._attempting:
            self._user_is_waiting.clear()
            self._attempt(attended=True)

    def reconnect(self) -> None:
        """Does as `connect` in the background, and leaves the outcome to the listeners."""

        def connect_quietly() -> None:
            try:
                self.connect()
            except EdgeTunerError as error:
                _log.info("Connecting to %s failed: %s", self._address, type(error).__name__)

        in_background("reconnect", connect_quietly)

    def close(self) -> None:
        self._set_state(LinkState("gone"))
        self._closed.set()
        if self._prompt:
            self._prompt.withdrawn.set()
        if self._connection:
            self._connection.close("It was closed.")
        if self._shell:
            self._shell.close()

    def _attempt(self, *, attended: bool) -> None:
        if self._connection and not self._connection.error:
            return
        self._raise_if_closed()
        was_up_before = self._connection is not None
        self._set_state(LinkState("down", self.state.error, connecting=True, retrying=was_up_before))
        try:
            connection = self._open(attended)
        except BaseException as error:
            known = error if isinstance(error, EdgeTunerError) else LinkDownError(f"It failed: {error!r}")
            may_pass = isinstance(error, UnreachableError) and not isinstance(error, UserNeededError)
            gave_way = not attended and isinstance(error, LoginCancelledError)
            if not gave_way:
                self._set_state(LinkState("down", known, retrying=was_up_before and may_pass))
            raise
        with self._changing:
            self._connection = connection
            self._set_state(LinkState("up"))
        _log.info("The link to %s is up", self._address)
        if not self._keeper:
            self._keeper = in_background("link keeper", self._keep_up)

    def _open(self, attended: bool) -> Connection:
        def cancelled() -> bool:
            return self._closed.is_set() or (not attended and self._user_is_waiting.is_set())

        self._shell = shell = log_in(
            self._address,
            partial(self._ask, self._on_prompt) if attended and self._on_prompt else None,
            cancelled=cancelled,
            share_connection=not (self._connection and self._connection.fell_silent),
        )
        try:
            self._raise_if_closed()
            self.login_text = shell.login_text
            return Connection(shell, self._find_program(shell, attended))
        except BaseException:
            shell.close()
            raise

    def _ask(self, on_prompt: OnPrompt, prompt: Prompt) -> str | None:
        self._prompt = prompt
        answer = None if self._closed.is_set() else on_prompt(prompt)
        return None if self._closed.is_set() else answer

    def _raise_if_closed(self) -> None:
        if self._closed.is_set():
            raise LoginCancelledError(f"Connecting to {self._address.host} was cancelled.")

    def _keep_up(self) -> None:
        failures = 0
        while not self._closed.is_set():
            connection = self._connection
            assert connection is not None
            if not connection.ended.wait(_SOUND_AFTER_S):
                failures = 0
                continue
            self._note_end(connection)
            if self._closed.wait(RETRY_AFTER_S[min(failures, len(RETRY_AFTER_S) - 1)]):
                return
            if self.state.retrying:
                failures += 1
                self._retry()
            else:
                failures = 0

    def _note_end(self, connection: Connection) -> None:
        with self._changing:
            if self.state.status == "up" and self._connection is connection:
                _log.warning("%s", connection.error)
                self._set_state(LinkState("down", connection.error, retrying=True))

    def _retry(self) -> None:
        with self._attempting:
            try:
                if self.state.retrying:  # The user's own attempt may have ended that meanwhile.
                    self._attempt(attended=False)
            except EdgeTunerError as error:
                _log.info("Reconnecting to %s failed: %s", self._address, type(error).__name__)

    def _set_state(self, state: LinkState) -> None:
        with self._changing:
            if self.state.status != "gone":
                self.state = state
                for listener in list(self._listeners):
                    listener(state)
