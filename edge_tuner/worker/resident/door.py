"""How a relay finds the resident worker, starts it or sends it away. Like the relay, it loads little.

There is one resident for each data folder: the process that holds the lock. The relay that gets the lock
opens the socket, and hands both to the resident that it starts. So two relays never start two, and none
connects too early. A connection begins with one line each way: a request, and the answer to it.
"""

import fcntl
import os
import socket
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from edge_tuner.machine.far.sockets import in_background
from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.storage.fingerprint import fingerprint
from edge_tuner.storage.places import data_folder

USE = "use"  # followed by the fingerprints of the relay's code and of its login
CHECK = "check"  # asks for nothing but an answer
LEAVE = "leave"
LEAVE_NOW = "leave now"  # even with a job
WELCOME = "welcome"
WELL = "well"
LEAVING = "leaving"
BUSY = "busy"  # followed by what it is busy with

_SOCKET = "socket"
_ERRORS = "errors.log"
_PATIENCE_S = 45  # A resident that is leaving first stops its engines.
_CHECK_EVERY_S = 5
_LINGERING_USERS = Path("/var/lib/systemd/linger")
_VARIABLES_OF_ONE_LOGIN = ("SSH_", "XDG_SESSION_", "KRB5CCNAME", "DISPLAY", "MOTD_", "OLDPWD")


class ResidentIsBusyError(EdgeTunerError):
    """Its text is a phrase that names the resident's work."""


def resident_folder() -> Path:
    """It is not under /run/user, which is removed at the last logout."""
    return data_folder() / "resident"


def login_fingerprint() -> str:
    """Returns a checksum of the variables and groups that this login would pass on to engines."""
    lasting = [pair for pair in sorted(os.environ.items()) if not pair[0].startswith(_VARIABLES_OF_ONE_LOGIN)]
    return f"{zlib.crc32(ascii((lasting, sorted(os.getgroups()))).encode()):x}"


def read_line(connection: socket.socket) -> str:
    """Reads no further than the line's end, since the link's own bytes follow it."""
    line = b""
    while (byte := connection.recv(1)) not in (b"", b"\n"):
        line += byte
    return line.decode(errors="replace")


def enter() -> socket.socket:
    """Returns a connection to the resident. One of another version is replaced, unless it is busy."""
    login = login_fingerprint()
    request = f"{USE} {fingerprint()} {login}"
    wrappers = _wrappers()
    for _ in _attempts():
        if connection := _ask(request):
            return connection
        with _lock_if_free() as lock:
            if lock is None:
                continue
            if not wrappers:
                raise EdgeTunerError(f"Its worker cannot start. {_last_error()}".strip())
            _start(lock, login, wrappers.pop(0))
        if connection := _ask(request):
            return connection
    raise _unanswered()


def dismiss(*, force: bool = False) -> None:
    """Returns once there is no resident. Without `force`, one that has a job stays, and that is raised."""
    if not resident_folder().exists():
        return
    for _ in _attempts():
        _ask(LEAVE_NOW if force else LEAVE)
        with _lock_if_free() as lock:
            if lock is not None:
                return
    raise _unanswered()


def watch() -> None:
    """Raises once the resident hangs. The link's beats cannot show that, since they are the relay's."""
    while True:
        time.sleep(_CHECK_EVERY_S)
        asked_at = time.monotonic()
        _ask(CHECK)
        if time.monotonic() - asked_at >= _PATIENCE_S:
            raise _unanswered()


def _attempts() -> Iterator[None]:
    deadline = time.monotonic() + _PATIENCE_S
    while time.monotonic() < deadline:
        yield
        time.sleep(0.05)


def _unanswered() -> EdgeTunerError:
    return EdgeTunerError(
        "The worker on the device does not answer. If that lasts, restart the device, "
        f"or end the process that holds {resident_folder() / 'lock'}."
    )


def _ask(request: str) -> socket.socket | None:
    """Returns the connection if the resident welcomes it."""
    connection = socket.socket(socket.AF_UNIX)
    answer = ""
    with suppress(OSError):
        connection.settimeout(_PATIENCE_S)
        with _inside(resident_folder()):
            connection.connect(_SOCKET)
        connection.sendall(f"{request}\n".encode())
        answer = read_line(connection)
    if answer == WELCOME:
        connection.settimeout(None)
        return connection
    connection.close()
    if answer.startswith(BUSY):
        raise ResidentIsBusyError(answer.removeprefix(BUSY).strip())
    return None


@contextmanager
def _inside(folder: Path) -> Iterator[None]:
    """A socket's path may have only about 100 bytes, so it is named from within its folder."""
    before = os.open(".", os.O_RDONLY)
    try:
        os.chdir(folder)
        yield
    finally:
        os.fchdir(before)
        os.close(before)


@contextmanager
def _lock_if_free() -> Iterator[int | None]:
    """Gives the lock's descriptor, or None if there is a resident. A child that inherits it holds it."""
    folder = resident_folder()
    folder.mkdir(parents=True, exist_ok=True)
    folder.chmod(0o700)  # Whoever reaches the socket can run programs as this user.
    with (folder / "lock").open("ab") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            yield None
        else:
            yield lock.fileno()


def _wrappers() -> list[list[str]]:
    """Returns the ways to start the resident, in the order in which they are tried.

    systemd-logind may be set to kill all of a login's processes. Those in a lingering user's own scope stay.
    """
    if (_LINGERING_USERS / os.environ.get("USER", "")).is_file():
        return [["systemd-run", "--user", "--scope", "--quiet"], []]
    return [[]]


def _start(lock: int, login: str, wrapper: list[str]) -> None:
    import subprocess  # Most relays find a resident, and do without this.

    from edge_tuner.engines.own import own_program

    folder = resident_folder()
    (folder / _SOCKET).unlink(missing_ok=True)
    with socket.socket(socket.AF_UNIX) as listener, (folder / _ERRORS).open("wb") as errors:
        with _inside(folder):
            listener.bind(_SOCKET)
        listener.listen(64)
        descriptors = (lock, listener.fileno())
        command = [*wrapper, *own_program("edge_tuner.worker.resident"), *map(str, descriptors), login]
        try:
            # Without the login's streams and session, it neither holds up sshd nor ends with it.
            resident = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=errors,
                stderr=errors,
                pass_fds=descriptors,
                start_new_session=True,
            )
        except OSError as error:
            errors.write(f"{command[0]}: {error.strerror}.".encode(errors="replace"))
        else:
            in_background("resident", resident.wait)  # One that ends before this relay leaves no zombie.


def _last_error() -> str:
    return (resident_folder() / _ERRORS).read_text(errors="replace").strip().rpartition("\n")[2]
