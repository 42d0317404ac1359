"""The ssh command. It leaves to the user's config all that says where to go and whom to trust."""

import os
import re
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path
from typing import NamedTuple

from edge_tuner.engines.own import NO_CONSOLE
from edge_tuner.machine.ssh.address import Address
from edge_tuner.machine.ssh.failures import NoSshError

PROGRAM_VARIABLE = "EDGE_TUNER_SSH"

# These undo what a config may set for sessions at a terminal. There is no ConnectTimeout, because that one
# also runs while the user types the password of a jump host.
_OPTIONS = (
    "RequestTTY=no",  # A terminal would alter the bytes.
    "RemoteCommand=none",
    "PermitLocalCommand=no",
    "ClearAllForwardings=yes",  # Their ports may be held by the user's own session.
    "ForwardAgent=no",
    "ForwardX11=no",
    "ControlMaster=no",  # A master would outlive the app. One that the user has open is still used.
    "LogLevel=DEBUG1",  # It shows how far a login has come, and why it failed.
    "ServerAliveInterval=15",
    "ServerAliveCountMax=4",
)
_OPTIONS_SINCE_8_7 = ("SessionType=default", "StdinNull=no", "ForkAfterAuthentication=no")
_CAN_FORCE_ASKPASS = (8, 4)


class SshCommand(NamedTuple):
    words: list[str]
    environment: dict[str, str]  # beyond the app's own


def ssh_command(address: Address, *, share_connection: bool = True) -> SshCommand:
    """Returns the command that starts `sh` on the device. Every login shell can read that one word."""
    program = _find_program()
    version = _version_of(program)
    options = list(_OPTIONS)
    if version >= (8, 7):
        options += _OPTIONS_SINCE_8_7
    environment: dict[str, str] = {}
    if version < _CAN_FORCE_ASKPASS:
        if sys.platform == "win32":
            options.append("BatchMode=yes")  # It would ask in a console that no one sees.
        else:  # It uses SSH_ASKPASS only where it has a display, and no terminal.
            environment["DISPLAY"] = os.environ.get("DISPLAY") or "none"
    if not share_connection:
        options.append("ControlPath=none")
    *flags, host = address.ssh_words
    words = [program, *(f"-o{option}" for option in options), *flags, "--", host, "sh"]
    return SshCommand(words, environment)


def _find_program() -> str:
    if named := os.environ.get(PROGRAM_VARIABLE):
        if program := shutil.which(named):
            return program
        raise NoSshError(f"{PROGRAM_VARIABLE} names {named}, which is not a program.")
    if sys.platform == "win32":
        # `which` would look in the current folder first, which may be a stranger's.
        folders = [*os.get_exec_path(), os.path.expandvars(r"%SYSTEMROOT%\System32\OpenSSH")]
        places = [Path(folder, "ssh.exe") for folder in folders]
        program = next((str(place) for place in places if place.is_absolute() and place.is_file()), None)
        remedy = "Add OpenSSH Client in Settings, under Optional features"
    else:
        program = shutil.which("ssh")
        remedy = "Install OpenSSH's client, as with `sudo apt install openssh-client`"
    if not program:
        raise NoSshError(f"There is no ssh program on this machine. {remedy}, or set {PROGRAM_VARIABLE}.")
    return program


@cache
def _version_of(program: str) -> tuple[int, ...]:
    """Returns OpenSSH's version, or nothing for a program that names none."""
    try:
        done = subprocess.run(
            [program, "-V"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=10,
            creationflags=NO_CONSOLE,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise NoSshError(f"{program} does not start: {error}") from None
    found = re.search(rb"OpenSSH_(?:for_Windows_)?(\d+)\.(\d+)", done.stderr)
    return (int(found[1]), int(found[2])) if found else ()
