"""The work of `edge-tuner connect`: shows what would change on a device, asks, and tells how it went."""

from collections.abc import Iterable, Sequence

from edge_tuner import __version__
from edge_tuner.app.machines.askers import ask_with, current_askers
from edge_tuner.app.machines.removing import remove_from_device
from edge_tuner.app.runs.mirror import mirror_new_runs
from edge_tuner.cli.devices import typed_host
from edge_tuner.cli.output import ProgressPrinter, print_json, say, tell
from edge_tuner.cli.own_command import own_command
from edge_tuner.cli.questions import confirm
from edge_tuner.machine.provisioning.finding import program_finder
from edge_tuner.machine.provisioning.offers import CopyOffer, InstallDialogue, version_name
from edge_tuner.machine.provisioning.removing import RemovalOffer
from edge_tuner.machine.ssh.address import Address
from edge_tuner.machine.ssh.shell import Shell
from edge_tuner.schema.units import count_of
from edge_tuner.storage.fingerprint import fingerprint


class _Finder:
    """Finds or installs the device's program, and keeps the outcome."""

    def __init__(self, *, yes: bool) -> None:
        self.program = ""
        self.change = "none"
        self._yes = yes

    def __call__(self, shell: Shell, attended: bool) -> Sequence[str]:
        # Ctrl-C needs no handler: it ends the login, and the device then undoes what was begun.
        dialogue = InstallDialogue(self._confirm, ProgressPrinter(), cancelled=lambda: False)
        (self.program,) = program_finder(dialogue)(shell, attended)
        return [self.program]

    def _confirm(self, offer: CopyOffer) -> bool:
        tell(offer.reason)
        _show(offer.facts())
        confirm(f"{offer.title}?", yes=self._yes)
        self.change = "updated" if offer.is_update else "installed"
        return True


def connect_device(device: str, *, yes: bool, as_json: bool) -> None:
    address = str(Address.parse(device))
    finder = _Finder(yes=yes)
    ask_with(current_askers()._replace(find_program=finder))
    host = typed_host(address)
    runs, problems = mirror_new_runs(host.machine)
    for problem in problems:
        tell(f"Warning: {problem}")
    if as_json:
        print_json(
            {
                "device": address,
                "hardware_class": host.device.hardware_class,
                "program": finder.program,
                "version": __version__,
                "build": fingerprint(),
                "change": finder.change,
                "fetched_runs": [str(folder) for folder in runs],
            }
        )
        return
    say(f"Connected to {host.machine.label} ({host.device.hardware_class}).")
    say(f"Edge Tuner {version_name(__version__, fingerprint())}: {finder.program}")
    if runs:
        say(f"Fetched {count_of(len(runs), 'run')}.")
    say(f"\nTo see its engines:\n  {own_command('doctor', '--device', address)}")


def remove_copy(device: str, *, yes: bool, as_json: bool) -> None:
    def ask(offer: RemovalOffer) -> bool:
        _show(offer.facts())
        for note in offer.notes:
            tell(f"Note: {note}")
        confirm(f"{offer.title}?", yes=yes)
        return True

    removal = remove_from_device(device, ask)
    assert removal is not None  # `confirm` raises at a refusal.
    if as_json:
        removed = [
            {"name": sort.name.lower(), "paths": list(map(str, sort.paths)), "size_bytes": sort.size_bytes}
            for sort in removal.going
        ]
        print_json({"device": str(Address.parse(device)), "removed": removed, "notes": removal.notes})
    elif removal.going:
        say(f"Removed from {removal.host}.")
    else:
        say("\n".join([f"There was nothing to remove from {removal.host}.", *removal.notes]))


def _show(facts: Iterable[tuple[str, str]]) -> None:
    for name, fact in facts:
        tell(f"{name + ':':9}{fact}")
