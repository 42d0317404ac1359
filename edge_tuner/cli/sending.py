"""Sends a command's model to its device, if the user has said so or agrees."""

from edge_tuner.app.machines.sending import Wanted, needed, send_models, sendable, size_to_send
from edge_tuner.app.project.services.setup import AnySetup
from edge_tuner.app.project.verdict import blocker
from edge_tuner.cli.output import ProgressPrinter, tell
from edge_tuner.cli.questions import agrees


def send_if_wanted(whole: AnySetup, *, was_told_to: bool, may_ask: bool) -> bool:
    """Returns whether anything was sent, after which the models must be read again."""
    if was_told_to:
        wanted = [lacking for setup in whole.services.values() for lacking in sendable(setup)]
    else:
        wanted = _agreed(whole) if may_ask else []
    # Ctrl-C ends the command, and what has arrived is kept.
    for note in send_models(wanted, on_progress=ProgressPrinter(), cancelled=lambda: False):
        tell(f"Note: {note}")
    return bool(wanted)


def _agreed(whole: AnySetup) -> Wanted:
    """Asks only if nothing else is in the way, since sending may take many minutes."""
    wanted = needed(whole)
    if not (wanted and whole.fits):
        return []
    blockers = list(filter(None, map(blocker, whole.services.values())))
    if any(blocked.fix != "send" for blocked in blockers):
        return []
    reasons = " ".join(dict.fromkeys(blocked.message for blocked in blockers))
    return wanted if agrees(f"{reasons} Send {size_to_send(wanted)} now?") else []
