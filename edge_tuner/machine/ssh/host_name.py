"""The name by which other programs reach a host that ssh knows by an alias."""

import re
import subprocess

from edge_tuner.engines.own import NO_CONSOLE
from edge_tuner.machine.ssh.address import Address
from edge_tuner.machine.ssh.command import ssh_command

_TIMEOUT_S = 5


def host_name_of(address: Address) -> str:
    """Returns the HostName in the user's SSH config, or else the host as typed. It connects nothing."""
    program, *arguments = ssh_command(address).words
    try:
        config = subprocess.run(
            [program, "-G", *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_TIMEOUT_S,
            creationflags=NO_CONSOLE,
        ).stdout
    except (OSError, subprocess.TimeoutExpired):
        return address.host
    found = re.search(r"^hostname (\S+)", config.decode(errors="replace"), re.MULTILINE)
    return found[1] if found else address.host
