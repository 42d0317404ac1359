"""Finds this very version of Edge Tuner on a device, and with the user's consent installs it there."""

from edge_tuner.machine.far.link import FindProgram
from edge_tuner.machine.provisioning.installing import install_copy
from edge_tuner.machine.provisioning.offers import InstallDialogue, make_offer, why_not_usable
from edge_tuner.machine.provisioning.survey import survey_for
from edge_tuner.machine.ssh.failures import NoPosixShellError, UserNeededError
from edge_tuner.machine.ssh.shell import Shell
from edge_tuner.storage.fingerprint import fingerprint

_WINDOWS_SYSTEMS = ("CYGWIN", "MINGW", "MSYS", "Windows")  # as the uname of a POSIX shell there begins


class NoCopyError(UserNeededError):
    """The device answers, but lacks this version of Edge Tuner, and nobody has agreed to install it."""


def program_finder(dialogue: InstallDialogue | None = None) -> FindProgram:
    """Returns the `find_program` of an SshMachine. Without a dialogue, it never installs."""

    def find_program(shell: Shell, attended: bool) -> list[str]:
        return [_find_or_install(shell, dialogue if attended else None)]

    return find_program


def _find_or_install(shell: Shell, dialogue: InstallDialogue | None) -> str:
    host = shell.address.host
    survey = survey_for(shell, fingerprint())
    for copy in survey.copies:
        if copy.fingerprint == fingerprint():
            return copy.program
    if survey.system not in ("Linux", "Darwin"):
        system = "Windows" if survey.system.startswith(_WINDOWS_SYSTEMS) else survey.system
        raise NoPosixShellError(
            f"{host} runs {system}. A device that is driven over SSH must run Linux or macOS."
        )
    if dialogue:
        offer = make_offer(survey, host)
        if dialogue.confirm(offer):
            install_copy(shell, offer, dialogue)
            return survey.private_program
    raise NoCopyError(
        f"{why_not_usable(survey, host)} To install it, run: edge-tuner connect {shell.address}"
    )
