"""A machine that is reached over SSH."""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

from edge_tuner.machine.far.forwarding import Forward
from edge_tuner.machine.far.link import FindProgram, Link, on_the_path
from edge_tuner.machine.far.link import LinkState as LinkState
from edge_tuner.machine.far.signatures import public_methods, signature_of
from edge_tuner.machine.far.worker_link import FarWorkerLink
from edge_tuner.machine.machine import Machine, OnEvent, WorkerLink
from edge_tuner.machine.parts.table import PARTS
from edge_tuner.machine.ssh.address import Address
from edge_tuner.machine.ssh.failures import last_words
from edge_tuner.machine.ssh.prompts import OnPrompt


class SshMachine(Machine):
    """Its parts pass each call to the device, and raise `LinkDownError` at once while there is no link.

    Making one connects nothing. Once `connect` has worked, a link that breaks is made again by itself.
    """

    def __init__(
        self, address: Address, *, on_prompt: OnPrompt | None = None, find_program: FindProgram = on_the_path
    ) -> None:
        self.address = str(address)
        self.label = address.host
        self._link = Link(address, on_prompt, find_program)
        self._forwards: list[Forward] = []
        for name, part in PARTS.items():
            methods = {method: partial(self._call, name, method) for method in public_methods(part)}
            setattr(self, name, SimpleNamespace(**methods))

    @property
    def link(self) -> LinkState:
        return self._link.state

    @property
    def login_notice(self) -> str:
        """A few sentences for the user if the device's login scripts print text, and otherwise nothing."""
        if not (words := last_words(self._link.login_text)):
            return ""
        return (
            f"A login script on {self.label} prints text: {words!r}. Edge Tuner passes over it, but it can "
            "break scp and rsync. Make the script, such as ~/.bashrc, print only in interactive shells."
        )

    def connect(self, reaching_s: float | None = None) -> None:
        """Returns when the link is up, or raises why it is not. The user may be asked on this thread.

        `reaching_s` is how long the SSH server may take to answer, if that is not the usual time.
        """
        self._link.connect(reaching_s)

    def reconnect(self) -> None:
        """Does as `connect` in the background."""
        self._link.reconnect()

    def cancel_login(self) -> None:
        """Ends a `connect` that another thread is waiting for."""
        self._link.cancel_login()

    def listen(self, listener: Callable[[LinkState], object]) -> Callable[[], None]:
        """Returns what ends the listening. The listener is called on any thread, and must not block."""
        return self._link.listen(listener)

    def forward(self, device_port: int, local_port: int = 0, device_host: str = "127.0.0.1") -> Forward:
        """Opens a port on this machine's loopback, any free one by default, that leads to the device's."""
        self._forwards.append(forward := Forward(self._link, device_port, local_port, device_host))
        return forward

    def open_worker(self, on_event: OnEvent) -> WorkerLink:
        return FarWorkerLink(self._link, on_event)

    def close(self) -> None:
        """Ends the link for good, and any attempt to make it."""
        for forward in self._forwards:
            forward.close()
        self._link.close()

    def _call(self, part: str, method: str, /, *arguments: Any, **keywords: Any) -> Any:
        signature = signature_of(PARTS[part], method)
        given = signature.parameters.bind(*arguments, **keywords).arguments
        return self._link.connection().call(part, method, signature, given)
