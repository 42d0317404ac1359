"""The state of the link to any machine, and what to tell the user while it is down."""

from collections.abc import Callable

from edge_tuner.machine.far.link import LinkState
from edge_tuner.machine.far.ssh_machine import SshMachine
from edge_tuner.machine.machine import Machine
from edge_tuner.schema.run.jobs import OpenJob


def link_of(machine: Machine) -> LinkState:
    """It never waits. This machine's link is always up."""
    return machine.link if isinstance(machine, SshMachine) else LinkState("up")


def login_notice_of(machine: Machine) -> str:
    """Returns a few sentences if something was amiss with a login that worked, and otherwise nothing."""
    return machine.login_notice if isinstance(machine, SshMachine) else ""


def listen_to(machine: Machine, listener: Callable[[LinkState], object]) -> Callable[[], None]:
    """Returns what ends the listening. The listener is called on any thread, and must not block."""
    return machine.listen(listener) if isinstance(machine, SshMachine) else lambda: None


def link_news(label: str, link: LinkState, job: OpenJob | None, *, stop_is_unsent: bool = False) -> str:
    """Returns a few short sentences, or nothing while the link is up. `link.error` has the cause."""
    if link.status == "up":
        return ""
    if link.status == "gone":
        return f"Disconnected from {label}. Plans use its last probe."
    if not job:
        consequence = "Plans use its last probe."
    elif stop_is_unsent:
        consequence = "The job will be stopped once the link is back."
    else:
        consequence = "The job goes on there, and the charts will catch up."
    attempt = "Reconnecting…" if link.connecting or link.retrying else "Reconnect to log in again."
    return f"The link to {label} is down. {consequence} {attempt}"
