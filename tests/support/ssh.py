"""Devices to connect to. Each is this machine under another home, with a PATH and variables of its own.

`FakeSsh` is quick and needs no SSH. `Sshd` is OpenSSH's client and server, with a network between them.
"""

import getpass
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
from collections import UserDict
from contextlib import closing, suppress
from functools import cache
from pathlib import Path

import psutil
import pytest

from edge_tuner.hardware.stated import CORE_VARIABLE, RAM_VARIABLE
from edge_tuner.machine.far.ssh_machine import SshMachine
from edge_tuner.machine.ssh.address import Address
from edge_tuner.machine.ssh.command import PROGRAM_VARIABLE
from tests.support.isolation import CORE_GFLOPS, RAM_GB_S
from tests.support.processes import alive, kill_all, wait_for
from tests.support.slow_link import SlowLink

CHECKOUT = Path(__file__).resolve().parents[2]
# scripts/test unpacks a server where the system has none.
SSHD = os.environ.get("EDGE_TUNER_TEST_SSHD") or shutil.which(
    "sshd", path="/usr/sbin:/usr/local/sbin:/usr/bin"
)
PASSWORD = "a pass'word$ ü"

_DEVICE_VARIABLE = "EDGE_TUNER_TEST_DEVICE"  # marks every process of one device
# What keeps a test from the internet holds on its device too.
_INHERITED = (
    *("HF_HUB_OFFLINE", "SSL_CERT_FILE", "UV_OFFLINE", "UV_DEFAULT_INDEX"),
    *("EDGE_TUNER_GITHUB_API", "EDGE_TUNER_CONDA_FORGE"),
)


def write_script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


class _Environment(UserDict):
    """Variables that are kept in a file, which each login reads."""

    def __init__(self, file):
        super().__init__()
        self.file = file

    def __setitem__(self, name, value):
        self.data[name] = str(value)
        self._write()

    def __delitem__(self, name):
        del self.data[name]
        self._write()

    def _write(self):
        self.file.write_text("".join(f"export {name}={shlex.quote(value)}\n" for name, value in self.items()))


class Device:
    """A change to `environment`, `login_script` or the programs in `bin` holds from the next login on."""

    def __init__(self, folder):
        self.folder = folder
        self.user_home = folder / "user"  # its ~
        self.home = folder / "home"  # its EDGE_TUNER_HOME
        self.bin = folder / "bin"  # the first folder of its PATH
        self.login_script = folder / "login-script"
        self._machines = []
        for made in (self.user_home, self.bin, folder / "ollama-models"):
            made.mkdir(parents=True)
        self.login_script.touch()
        python = f"PYTHONPATH={shlex.quote(str(CHECKOUT))} exec {shlex.quote(sys.executable)}"
        write_script(self.bin / "edge-tuner", f'{python} -m edge_tuner "$@"')
        self.environment = _Environment(folder / "environment")
        self.environment.update(self._own_variables())
        start = f". {self.environment.file}; cd; . {self.login_script}"
        self._login = write_script(folder / "login", f'{start}\nexec "$SHELL" -c "$1"')

    def connect(self, **options):
        """Returns a connected `SshMachine`, which is closed with the device."""
        machine = self.machine(**options)
        machine.connect()
        return machine

    def machine(self, **options):
        self._machines.append(SshMachine(Address.parse(self.address), **options))
        return self._machines[-1]

    def processes(self):
        """Returns all that runs on the device, detached or not."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get(_DEVICE_VARIABLE) == str(self.folder):
                    found.append(process)
        return alive(found)

    def close(self):
        for machine in self._machines:
            machine.close()
        kill_all(self.processes)

    def _own_variables(self):
        programs = ("VLLM", "LLAMACPP", "OLLAMA", "PIPER", "FASTER_WHISPER", "DOCKER", "SEARCH")
        return {
            **{name: value for name, value in os.environ.items() if name.lower().endswith("_proxy")},
            RAM_VARIABLE: str(RAM_GB_S),
            CORE_VARIABLE: str(CORE_GFLOPS),
            **{name: os.environ[name] for name in _INHERITED if name in os.environ},
            **{f"EDGE_TUNER_{program}": self.folder / "missing" for program in programs},
            _DEVICE_VARIABLE: self.folder,
            "HOME": self.user_home,
            "SHELL": "/bin/sh",
            "LANG": "C.UTF-8",
            "PATH": f"{self.bin}:/usr/bin:/bin",
            "EDGE_TUNER_HOME": self.home,
            "HF_HUB_CACHE": self.folder / "hub-cache",
            "OLLAMA_MODELS": self.folder / "ollama-models",
        }


_FAKE_SSH = """\
[ "$1" = -V ] && echo OpenSSH_9.9p1 >&2 && exit
cd {folder}
echo "$*" >>logins
[ -e failure ] && cat failure >&2 && exit 255
echo $$ >>sessions
echo 'debug1: Sending command: sh' >&2
for command; do :; done
exec env -i {login} "$command"
"""


class FakeSsh(Device):
    """`program` stands in for ssh, and leads to this device whatever host it is given."""

    address = "ssh://tester@board"

    def __init__(self, folder):
        super().__init__(folder)
        self.program = write_script(folder / "ssh", _FAKE_SSH.format(folder=folder, login=self._login))

    @property
    def logins(self):
        """The arguments of each attempt to log in."""
        log = self.folder / "logins"
        return log.read_text().splitlines() if log.exists() else []

    def fail_with(self, printed):
        """Has each new ssh print this and fail, until `restore`."""
        (self.folder / "failure").write_text(printed)

    def cut(self):
        """Ends the links, and lets no new one be made until `restore`."""
        self.fail_with("ssh: connect to host board port 22: No route to host\n")
        self._signal_sessions(signal.SIGKILL)

    def freeze(self):
        self.fail_with("ssh: connect to host board port 22: Connection timed out\n")
        self._signal_sessions(signal.SIGSTOP)

    def restore(self):
        (self.folder / "failure").unlink(missing_ok=True)
        self._signal_sessions(signal.SIGCONT)

    def _signal_sessions(self, number):
        sessions = self.folder / "sessions"
        leaders = {int(pid) for pid in sessions.read_text().split()} if sessions.exists() else set()
        for process in self.processes():
            with suppress(ProcessLookupError):
                if os.getpgid(process.pid) in leaders:
                    os.kill(process.pid, number)


_SERVER_CONFIG = """\
ListenAddress 127.0.0.1:{port}
HostKey {folder}/host-key
AuthorizedKeysFile {folder}/authorized-keys
PidFile none
StrictModes no
PermitRootLogin yes
PermitUserRC no
UsePAM no
PasswordAuthentication no
KbdInteractiveAuthentication no
SetEnv HOME={user_home}
ForceCommand exec {login} "$SSH_ORIGINAL_COMMAND"
"""
_PAM_RULES = """\
auth required pam_unix.so nodelay
account required pam_permit.so
session required pam_permit.so
"""
_CLIENT_CONFIG = """\
Host board
  HostName 127.0.0.1
  Port {port}
Host *
  IdentityFile {folder}/key
  IdentitiesOnly yes
  IdentityAgent none
  UserKnownHostsFile {folder}/known-hosts
  GlobalKnownHostsFile /dev/null
"""


@cache
def can_make_namespaces():
    if not (os.getuid() == 0 and shutil.which("unshare")):
        return False
    return subprocess.run(["unshare", "--mount", "--net", "true"], capture_output=True).returncode == 0


def make_key(path, passphrase=""):
    """Writes a new pair of keys, and returns the public one."""
    for old in (path, path.with_suffix(".pub")):
        old.unlink(missing_ok=True)
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-a", "1", "-N", passphrase, "-f", path], check=True)
    return path.with_suffix(".pub").read_text()


class Sshd(Device):
    """A real sshd on loopback. `program` is the real ssh with a config of its own, whose `board` leads here.

    Where `can_make_namespaces`, the device sees each folder of `hidden` as empty, and its account has the
    password `PASSWORD`. The lines of `server_config` come before the usual ones, and so override them.
    `wrapper` is a command that is to start sshd.
    """

    def __init__(self, folder, *, round_trip_s=0.0, hidden=(), server_config="", wrapper=()):
        super().__init__(folder)
        self.user = getpass.getuser()
        self.address = f"ssh://{self.user}@board"
        self.key = folder / "key"
        self.authorized_keys = folder / "authorized-keys"
        self.known_hosts = folder / "known-hosts"
        self.client_config = folder / "ssh-config"
        self.log = folder / "sshd.log"
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.server_port = free.getsockname()[1]
        self.network = SlowLink(self.server_port, round_trip_s)
        self.cut = self.network.cut
        self.freeze = self.network.freeze
        self.restore = self.network.restore
        self.authorized_keys.write_text(make_key(self.key))
        host_key = make_key(folder / "host-key")
        ports = (self.network.port, self.server_port)
        self.known_hosts.write_text("".join(f"[127.0.0.1]:{port} {host_key}" for port in ports))
        self.client_config.write_text(_CLIENT_CONFIG.format(port=self.network.port, folder=folder))
        self.program = write_script(
            folder / "ssh", f'exec {shutil.which("ssh")} -F {self.client_config} "$@"'
        )
        self._server = self._start_server(server_config, hidden, wrapper)
        self.server_pid = self._server.pid
        wait_for(lambda: "Server listening" in self.log.read_text() or self._server.poll() is not None)
        assert self._server.poll() is None, self.log.read_text()

    def configure_client(self, lines):
        """Puts lines before the usual ones of the client's config, which they override."""
        self.client_config.write_text(f"{lines}\n{self.client_config.read_text()}")

    def close(self):
        super().close()
        self.network.close()
        self._server.terminate()
        self._server.wait()

    def _start_server(self, first_lines, hidden, wrapper):
        config = self.folder / "sshd-config"
        names = {"folder": self.folder, "user_home": self.user_home, "login": self._login}
        config.write_text(
            f"{first_lines}\n{helper_programs()}{_SERVER_CONFIG.format(port=self.server_port, **names)}"
        )
        command = [*map(str, wrapper), SSHD, "-D", "-e", "-f", str(config)]
        if can_make_namespaces():
            steps = [*self._mounts(hidden), f"exec {shlex.join(command)}"]
            command = ["unshare", "--mount", "sh", "-ec", "\n".join(steps)]
        elif os.getuid() == 0:
            Path("/run/sshd").mkdir(exist_ok=True)
        with self.log.open("w") as log:
            return subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=log)

    def _mounts(self, hidden):
        shadow = self.folder / "shadow"
        shadow.write_text(f"{self.user}:{_password_hash()}:19000:0:99999:7:::\n")
        accounts = self.folder / "passwd"  # sshd takes the first line for each name.
        accounts.write_text(f"{Path('/etc/passwd').read_text()}sshd:x:65533:65534::/run/sshd:/bin/false\n")
        pam = self.folder / "pam"
        pam.mkdir()
        (pam / "sshd").write_text(_PAM_RULES)
        yield "mount -t tmpfs -o mode=755 none /run && mkdir /run/sshd"
        yield f"mount --bind {shadow} /etc/shadow && mount --bind {pam} /etc/pam.d"
        yield f"mount --bind {accounts} /etc/passwd"
        for folder in hidden:
            Path(folder).mkdir(parents=True, exist_ok=True)
            yield f"mount -t tmpfs none {shlex.quote(str(folder))}"


def helper_programs():
    """From 9.8 on, sshd starts further programs, which an unpacked one must be shown."""
    folder = Path(SSHD).parents[1] / "lib" / "openssh"
    programs = {"SshdSessionPath": folder / "sshd-session", "SshdAuthPath": folder / "sshd-auth"}
    return "".join(f"{option} {path}\n" for option, path in programs.items() if path.exists())


@cache
def _password_hash():
    hashing = ["openssl", "passwd", "-6", "-stdin"]
    return (
        subprocess.run(hashing, input=PASSWORD.encode(), capture_output=True, check=True)
        .stdout.decode()
        .strip()
    )


def need_openssh(*, namespaces=False):
    """Skips a test that cannot run here. Under .ci/run, it fails."""
    if not (SSHD and shutil.which("ssh")):
        lacking = "needs openssh-server and openssh-client"
    elif namespaces and not can_make_namespaces():
        lacking = "needs root, to make namespaces"
    else:
        return
    (pytest.fail if os.environ.get("EDGE_TUNER_TEST_SSH") == "required" else pytest.skip)(lacking)


@pytest.fixture
def fake_ssh(tmp_path_factory, monkeypatch, no_outside):
    with closing(FakeSsh(tmp_path_factory.mktemp("far"))) as device:
        monkeypatch.setenv(PROGRAM_VARIABLE, str(device.program))
        yield device


@pytest.fixture
def start_sshd(request, tmp_path, tmp_path_factory, monkeypatch, no_outside):
    """Returns what starts an `Sshd` that cannot see the test's `tmp_path`. ssh then uses its config."""
    need_openssh()

    def start(**options):
        device = Sshd(tmp_path_factory.mktemp("far"), **{"hidden": [tmp_path], **options})
        request.addfinalizer(device.close)
        monkeypatch.setenv(PROGRAM_VARIABLE, str(device.program))
        return device

    return start


@pytest.fixture
def sshd(start_sshd):
    return start_sshd()
