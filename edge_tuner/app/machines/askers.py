"""How the user is asked while a machine is being connected to. The window and the commands each say how."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from edge_tuner.machine.ssh.prompts import OnPrompt

if TYPE_CHECKING:
    from edge_tuner.machine.far.link import FindProgram


class Askers(NamedTuple):
    """Each is called on the connecting thread, and blocks until it has the answer. None asks nothing."""

    may_connect: Callable[[str], bool] | None = None  # to an address that a file names, from now on
    on_prompt: OnPrompt | None = None  # ssh's own questions
    find_program: "FindProgram | None" = None  # one that may offer to install Edge Tuner on the device
    on_notice: Callable[[str], object] | None = None  # of something amiss with a login that worked


_askers = Askers()


def ask_with(askers: Askers) -> None:
    global _askers
    _askers = askers


def current_askers() -> Askers:
    return _askers
