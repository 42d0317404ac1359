"""What a command asks on the terminal."""

import sys

from edge_tuner.app.machines.askers import Askers, ask_with
from edge_tuner.cli.output import tell
from edge_tuner.machine.ssh.prompts import terminal_prompter
from edge_tuner.schema.errors import BadInputError, EdgeTunerError


def ask_on_terminal() -> None:
    """Without a terminal nothing is asked, and each error says which option takes the answer's place."""
    on_prompt = terminal_prompter()
    may_connect = _may_connect if on_prompt else None
    ask_with(Askers(may_connect, on_prompt, on_notice=lambda notice: tell(f"Note: {notice}")))


def confirm(question: str, *, yes: bool) -> None:
    """Returns only if the user agrees, or has agreed beforehand."""
    if yes:
        return
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline() if sys.stdin else ""
    if not answer:
        raise BadInputError("There was no answer, so nothing was changed. --yes agrees beforehand.")
    if answer.strip().lower() not in ("y", "yes"):
        raise EdgeTunerError("Nothing was changed.")


def agrees(question: str) -> bool:
    """Asks only on a terminal. Without one, the answer is no."""
    if not (sys.stdin and sys.stdin.isatty()):
        return False
    tell(f"{question} [y/N]")
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _may_connect(address: str) -> bool:
    return agrees(f"The project would connect to {address}, with your SSH keys. Allow that from now on?")
