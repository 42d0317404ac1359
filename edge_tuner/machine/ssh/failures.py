"""Each way in which a device cannot be reached, and how it is told from what ssh printed."""

import re

from edge_tuner.machine.ssh.address import Address
from edge_tuner.machine.ssh.prompts import Prompt, plain
from edge_tuner.schema.errors import UnreachableError as UnreachableError

_MOST_QUOTED = 300
_CHATTER = re.compile(
    r"debug\d: |OpenSSH_|Authenticated (to|using) |Transferred: |Bytes per second|Warning: Permanently added"
)


class LinkDownError(UnreachableError):
    """The link broke, or a call was made while it was down."""


class NoSuchHostError(UnreachableError):
    """The name has no address. A laptop that has left its network sees this too."""


class NoRouteError(UnreachableError):
    """No network leads to the address."""


class SshRefusedError(UnreachableError):
    """Nothing listens on the device's port."""


class TimedOutError(UnreachableError):
    """The device did not answer in time."""


class UserNeededError(UnreachableError):
    """The base of the failures that only the user can mend. Trying again could lock their account."""


class NoSshError(UserNeededError):
    """This machine has no ssh program that starts."""


class SshConfigError(UserNeededError):
    """ssh refuses its own config."""


class WrongKeyError(UserNeededError):
    """The device accepted none of the keys."""


class WrongPasswordError(UserNeededError):
    """The device refused the password or code, or a key's passphrase was wrong."""


class UnknownHostKeyError(UserNeededError):
    """The host's key is not among the known hosts, and was not accepted."""


class ChangedHostKeyError(UserNeededError):
    """The host's key differs from the known one."""


class AnswerNeededError(UserNeededError):
    """ssh asked for a secret where no one could be asked."""


class LoginCancelledError(UserNeededError):
    """The user gave up connecting."""

    exit_status = 130


class LoginScriptError(UserNeededError):
    """The login worked, but no shell came to read our commands."""


class NoPosixShellError(UserNeededError):
    """The device's system is not one that Edge Tuner drives."""


class FarProgramError(UserNeededError):
    """Edge Tuner did not start on the device, or is of another version."""


def last_words(printed: str) -> str:
    """Returns the end of what ssh or the device printed, on one line and without ssh's debugging."""
    lines = [plain(line) for line in printed.splitlines() if not _CHATTER.match(line)]
    return " ".join([line for line in lines if line][-3:])[-_MOST_QUOTED:]


def by_hand(address: Address) -> str:
    return f"`ssh {' '.join(address.ssh_words)}`"


def unanswered(address: Address, prompt: Prompt) -> UnreachableError:
    """Returns the error for a question that no one was there to answer."""
    if prompt.kind == "host_key":
        return unknown_host_key(address)
    wanted = "the passphrase of your key" if prompt.kind == "passphrase" else f"an answer to {prompt.text!r}"
    if prompt.kind == "password":
        wanted = "a password"
    return AnswerNeededError(
        f"Logging in to {address.host} needs {wanted}. Connect from the window or a terminal to give it. "
        "To connect without being asked, put a key on the device with ssh-copy-id, and load it with ssh-add."
    )


def unknown_host_key(address: Address) -> UnknownHostKeyError:
    return UnknownHostKeyError(
        f"The host key of {address.host} is not known, and was not accepted. Run {by_hand(address)} once, "
        "and accept the key if its fingerprint is the device's."
    )


def login_cancelled(address: Address) -> LoginCancelledError:
    return LoginCancelledError(f"Connecting to {address.host} was cancelled.")


def timed_out(address: Address, printed: str) -> TimedOutError:
    said = f" ssh said: {words}" if (words := last_words(printed)) else ""
    return TimedOutError(
        f"{address.host} did not answer in time. Check that it is on, and on this machine's network.{said}"
    )


def no_shell(address: Address, printed: str) -> UnreachableError:
    if re.search("is not recognized as (an internal|the name|a name)", printed):  # of cmd and PowerShell
        return NoPosixShellError(f"{address.host} runs Windows. A device must run Linux or macOS.")
    said = f" It printed: {words}" if (words := last_words(printed)) else ""
    return LoginScriptError(
        f"The login to {address.host} worked, but no command could be run there. A login script, such as "
        "~/.bashrc, may wait for input, start another program or exit. Make it do so only in interactive "
        f"shells. The device must run Linux or macOS.{said}"
    )


def failure_of(address: Address, printed: str, answered: Prompt | None) -> UnreachableError:
    """Explains why ssh ended before it had logged in. `answered` is the last secret that the user gave."""
    said = "\n".join(line for line in printed.splitlines() if not _CHATTER.match(line))
    return (
        _host_key_failure(address, said)
        or _login_failure(address, said, answered)
        or _network_failure(address, said)
        or _other_failure(address, said)
    )


def _host_key_failure(address: Address, said: str) -> UnreachableError | None:
    if "REVOKED HOST KEY" in said:
        return ChangedHostKeyError(
            f"The host key of {address.host} is marked as revoked, so another machine may be posing as it."
        )
    if "HOST IDENTIFICATION HAS CHANGED" in said:
        named = re.search(r"Host key for ([\w.:%+\[\]-]+) has changed", said)
        host = named[1] if named else address.host
        # A host has a line for each type of key, so deleting the one line that ssh names is not enough.
        file = re.search(r"Offending .*key in ([^\"$`\n]+):\d+", said)
        in_file = f' -f "{plain(file[1])}"' if file else ""
        return ChangedHostKeyError(
            f"The host key of {host} has changed, so another machine may be posing as it. If you have "
            f'reinstalled the device, forget its old key with `ssh-keygen{in_file} -R "{host}"`, '
            "and connect again."
        )
    return unknown_host_key(address) if "Host key verification failed" in said else None


def _login_failure(address: Address, said: str, answered: Prompt | None) -> UnreachableError | None:
    denied = re.search(r"(?:(\S+): )?Permission denied \(|Too many authentication failures", said)
    if not denied:
        return None
    account = plain(denied[1] or address.host)
    if answered and answered.kind == "passphrase":
        return WrongPasswordError(
            f"The passphrase did not open your key, or {account} does not accept that key. "
            "Connect again to retype it."
        )
    if answered:
        return WrongPasswordError(
            f"The {answered.kind} for {account} was refused. Check the user's name, and connect again."
        )
    if "UNPROTECTED PRIVATE KEY FILE" in said:
        advice = "ssh left out a key whose file others can read. Make that file private, with chmod 600."
    elif "Too many" in denied[0]:
        advice = "Too many were tried. Name the right one in your SSH config, with IdentitiesOnly yes."
    else:
        advice = "Check the user's name, and that your public key is in its ~/.ssh/authorized_keys."
    return WrongKeyError(f"{account} accepted none of your keys. {advice}")


def _network_failure(address: Address, said: str) -> UnreachableError | None:
    # ssh names the host that failed, which may be a jump host. A jump host reports on the device itself.
    named = re.search(r"(?:resolve hostname|connect to host) (\S+?)(?: port (\d+))?: ", said)
    host = plain(named[1]) if named else address.host
    if re.search("Could not resolve hostname|open failed: .*(not known|name resolution)", said):
        return NoSuchHostError(
            f"There is no host named {host}. Check the spelling, and that the device is on and on this "
            "machine's network. Its IP address works in place of its name."
        )
    if "Connection refused" in said:
        port = f" on port {named[2]}" if named and named[2] else ""
        return SshRefusedError(
            f"{host} refused the connection{port}. Check the port, and that the device's SSH server is "
            "running: `sudo systemctl enable --now ssh` starts it."
        )
    if re.search("No route to host|Network is unreachable|Host is down", said):
        return NoRouteError(
            f"No network leads to {host}. Check that it is on, and on this machine's network."
        )
    return timed_out(address, said) if "timed out" in said else None


def _other_failure(address: Address, said: str) -> UnreachableError:
    if re.search(r"[Bb]ad configuration option|Bad owner or permissions|Can't open user config", said):
        return SshConfigError(f"ssh cannot use your SSH config. It said: {last_words(said)}")
    return UnreachableError(
        f"ssh could not log in to {address.host}. Try {by_hand(address)} in a terminal. "
        f"It said: {last_words(said) or 'nothing'}"
    )
