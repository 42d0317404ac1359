"""Keeps a link to a device up: connects, notices its end, and connects again."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

from edge_tuner.machine.far.attempt import Attempt
from edge_tuner.machine.far.attempt import FindProgram as FindProgram
from edge_tuner.machine.far.connection import Connection
from edge_tuner.machine.far.sockets import in_background
from edge_tuner.machine.ssh.address import Address
from edge_tuner.machine.ssh.failures import (
    LinkDownError,
    UnreachableError,
    UserNeededError,
    login_cancelled,
)
from edge_tuner.machine.ssh.prompts import OnPrompt
from edge_tuner.machine.ssh.shell import Shell
from edge_tuner.schema.errors import EdgeTunerError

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
        self._up_since = 0.0
        self._retries = 0
        self._attempt: Attempt | None = None  # the one that is under way
        self._listeners: list[Callable[[LinkState], object]] = []
        self._changed = threading.Condition()  # It guards all of the above, and keeps the states in order.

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
            with self._changed, suppress(ValueError):
                self._listeners.remove(listener)

        return stop_listening

    def connect(self, reaching_s: float | None = None) -> None:
        """Returns when the link is up, or raises why it is not.

        It takes the place of an automatic attempt, and shares the outcome of one that the user asked for.
        """
        with self._changed:
            if self.state.status == "gone":
                raise login_cancelled(self._address)
            if self.state.status == "up":
                return
            earlier = self._attempt
            is_joining = earlier is not None and earlier.attended
            attempt = earlier if earlier and is_joining else self._begin(attended=True, reaching_s=reaching_s)
        if not is_joining:
            if earlier:
                earlier.abort()
            self._carry_out(attempt)
        attempt.outcome.result()

    def reconnect(self) -> None:
        """Does as `connect` in the background, and leaves the outcome to the listeners."""

        def connect_quietly() -> None:
            with suppress(EdgeTunerError):
                self.connect()

        in_background("reconnect", connect_quietly)

    def cancel_login(self) -> None:
        """Ends an attempt that the user asked for. Another can be made."""
        attempt = self._attempt
        if attempt and attempt.attended:
            self._stay_down(attempt, login_cancelled(self._address))  # At once, so that no one joins it.
            attempt.abort()

    def close(self) -> None:
        with self._changed:
            self._set_state(LinkState("gone"))
            attempt = self._attempt
            self._attempt = None
        if attempt:
            attempt.abort()
        if self._connection:
            self._connection.close("It was closed.")

    def _begin(self, *, attended: bool, reaching_s: float | None = None) -> Attempt:
        self._attempt = attempt = Attempt(self._address, attended, reaching_s)
        self._set_state(replace(self.state, connecting=True))
        return attempt

    def _carry_out(self, attempt: Attempt) -> None:
        share_connection = not (self._connection and self._connection.fell_silent)
        try:
            connection = attempt.open(self._on_prompt, self._find_program, share_connection)
            self._come_up(attempt, connection)
        except BaseException as error:
            self._stay_down(attempt, error)
            attempt.outcome.set_exception(error)
        else:
            attempt.outcome.set_result(None)

    def _come_up(self, attempt: Attempt, connection: Connection) -> None:
        with self._changed:
            if self._attempt is not attempt:
                connection.close("It was closed.")
                raise login_cancelled(self._address)
            if not self._connection:
                in_background("link keeper", self._keep_up)
            self._attempt = None
            self._connection = connection
            self._up_since = time.monotonic()
            self.login_text = attempt.login_text
            _log.info("The link to %s is up", self._address)
            connection.start(self._go_down)
            self._set_state(LinkState("up"))

    def _stay_down(self, attempt: Attempt, error: BaseException) -> None:
        if isinstance(error, EdgeTunerError):
            _log.info("Connecting to %s failed: %s", self._address, type(error).__name__)
            reason = error
        elif isinstance(error, Exception):
            _log.error("An unexpected error in connecting to %s", self._address, exc_info=error)
            reason = EdgeTunerError(f"There was an unexpected error. {type(error).__name__}: {error}")
        else:  # Ctrl-C
            reason = login_cancelled(self._address)
        may_pass = isinstance(reason, UnreachableError) and not isinstance(reason, UserNeededError)
        with self._changed:
            if self._attempt is attempt:
                self._attempt = None
                self._set_state(LinkState("down", reason, retrying=may_pass and self._connection is not None))

    def _go_down(self, error: LinkDownError) -> None:
        with self._changed:
            if self.state.status == "up":
                _log.info("%s", error)  # The listeners tell the user. A warning would be printed too.
                if time.monotonic() - self._up_since > _SOUND_AFTER_S:
                    self._retries = 0
                self._set_state(LinkState("down", error, retrying=True))

    def _keep_up(self) -> None:
        while attempt := self._wait_to_retry():
            self._carry_out(attempt)

    def _wait_to_retry(self) -> Attempt | None:
        """Begins the next automatic attempt when it is due. Returns None once the link is gone."""
        with self._changed:
            while self.state.status != "gone":
                is_wanted = self.state.retrying and not self.state.connecting
                delay_s = RETRY_AFTER_S[min(self._retries, len(RETRY_AFTER_S) - 1)]
                state = self.state
                self._changed.wait(delay_s if is_wanted else None)
                if is_wanted and self.state is state:
                    self._retries += 1
                    return self._begin(attended=False)
        return None

    def _set_state(self, state: LinkState) -> None:
        if self.state.status != "gone":
            self.state = state
            self._changed.notify_all()
            for listener in list(self._listeners):
                listener(state)
