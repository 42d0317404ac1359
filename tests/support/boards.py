"""Boards to roll out to: real systemd and a real sshd, in namespaces of their own.

A board sees this machine's files through an overlay in memory, so it changes nothing outside. It lacks the
checkout, and unless it is `online`, it has no network but its own loopback.
"""

import json
import os
import shlex
import shutil
import socket
import subprocess
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from tests.support.processes import alive, kill_all, named, wait_for
from tests.support.ssh import CHECKOUT, SSHD, helper_programs, make_key, need_openssh, write_script

_BOOT = Path(__file__).with_name("board_boot.sh")
_SYSTEM_UNITS = "usr/lib/systemd/system"
_EMPTIED = (
    *(_SYSTEM_UNITS, "usr/lib/systemd/system-generators", "etc/systemd/system"),
    *("tmp", "opt", str(CHECKOUT).lstrip("/")),
)
_UNITS = {
    "sysinit.target": "[Unit]\nDefaultDependencies=no\nWants=systemd-journald.service\n",
    "basic.target": "[Unit]\nRequires=sysinit.target\n",
    "multi-user.target": "[Unit]\nRequires=basic.target\nWants=sshd.service\nAllowIsolate=yes\n",
    "systemd-journald.socket": (
        "[Unit]\nDefaultDependencies=no\n[Socket]\nPassCredentials=yes\n"
        "ListenDatagram=/run/systemd/journal/socket\nListenStream=/run/systemd/journal/stdout\n"
    ),
    "systemd-journald.service": (
        "[Unit]\nDefaultDependencies=no\nRequires=systemd-journald.socket\nAfter=systemd-journald.socket\n"
        "Before=sysinit.target\n[Service]\nType=notify\nStandardOutput=null\n"
        "ExecStart=/lib/systemd/systemd-journald\n"
    ),
    "sshd.service": f"[Service]\nExecStart={SSHD} -D -e -f /etc/board/sshd-config\n",
}
_SERVER_CONFIG = """\
ListenAddress 127.0.0.1:{port}
HostKey /etc/board/host-key
AuthorizedKeysFile /etc/board/authorized-keys
StrictModes no
UsePAM no
PasswordAuthentication no
Subsystem sftp internal-sftp
"""
_CLIENT_CONFIG = """\
HostName 127.0.0.1
Port {port}
User root
BatchMode yes
IdentityFile {folder}/key
IdentitiesOnly yes
IdentityAgent none
UserKnownHostsFile {folder}/known-hosts
GlobalKnownHostsFile /dev/null
"""
_ASK = """\
import sys, urllib.request
url, key, body = sys.argv[1:]
headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
print(urllib.request.urlopen(urllib.request.Request(url, body.encode() or None, headers)).read().decode())
"""


def _own_cgroup():
    """Returns this process's folder in the unified hierarchy, or None if that is not mounted."""
    mounts = [mount for mount in psutil.disk_partitions(all=True) if mount.fstype == "cgroup2"]
    own = Path("/proc/self/cgroup").read_text().rpartition("0::/")[2].strip()
    return Path(mounts[0].mountpoint, own) if mounts else None


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


class Board:
    """One board. All of its users can reach the paths in `shown`, even those in root's home."""

    def __init__(self, folder, *, online=False, shown=()):
        self.folder = folder
        self.name = folder.name
        self.port = free_port()
        self._cgroup = _own_cgroup() / f"edge-tuner-test-{os.getpid()}-{self.name}"
        self._cgroup.mkdir()
        self._holder = None
        try:
            self._start(online, shown)
        except BaseException:
            self.close()
            raise

    @property
    def inventory_entry(self):
        return {
            "ansible_port": self.port,  # Ansible shares a connection among hosts of one name and port.
            "ansible_user": "root",
            "ansible_python_interpreter": "/usr/bin/python3",
            "ansible_ssh_executable": str(self.folder / "ssh"),
            "ansible_sftp_executable": str(self.folder / "sftp"),
        }

    def run(self, *words, status=0, stdin=b""):
        """Runs a command as root, over SSH, and returns its output. A `status` of None takes any."""
        command = [self.folder / "ssh", "board", shlex.join(map(str, words))]
        done = subprocess.run(command, input=stdin, capture_output=True)
        assert status in (None, done.returncode), (done.stdout + done.stderr).decode()
        return done.stdout.decode()

    def path(self, path):
        """Returns where this machine sees a path of the board. Absolute links do not lead there."""
        return Path(f"/proc/{self._init().pid}/root", str(path).lstrip("/"))

    def unit(self, name):
        """Returns the properties of a unit."""
        return dict(line.split("=", 1) for line in self.run("systemctl", "show", name).splitlines())

    def journal(self, name):
        return self.run("journalctl", "--unit", name, "--output", "cat")

    def ask(self, route, body=None, *, key="", port=8000):
        """Sends a request to the board's gateway from the board itself, and returns the answer's JSON."""
        url = f"http://127.0.0.1:{port}{route}"
        return json.loads(self.run("python3", "-c", _ASK, url, key, json.dumps(body) if body else ""))

    def processes(self):
        found = []
        for listing in self._cgroups():
            with suppress(OSError):
                for pid in (listing / "cgroup.procs").read_text().split():
                    with suppress(psutil.Error):
                        found.append(psutil.Process(int(pid)))
        return alive(found)

    def cut_the_power(self):
        """Ends every process at once, and boots again with the same disk."""
        init = self._init()
        init.kill()
        wait_for(lambda: not alive([init]))
        self._await_login()

    @contextmanager
    def throttled(self, program):
        """While `edge-tuner verify` runs on the board, this program gets a twenty-fifth of the time."""
        ended = threading.Event()

        def throttle():
            while not ended.wait(0.04):
                processes = self.processes()
                engines = named(processes, program) if named(processes, "edge_tuner verify") else []
                with suppress(psutil.Error):
                    for engine in engines:
                        engine.suspend()
                    ended.wait(1)
                    for engine in engines:
                        engine.resume()

        thread = threading.Thread(target=throttle)
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join()

    def close(self):
        kill_all(self.processes)
        if self._holder:
            self._holder.wait()
        wait_for(self._remove_cgroups)

    def _cgroups(self):
        return [Path(parent) for parent, _, _ in os.walk(self._cgroup, topdown=False)]

    def _remove_cgroups(self):
        with suppress(OSError):
            for cgroup in self._cgroups():
                cgroup.rmdir()
        return not self._cgroup.exists()

    def _init(self):
        (unshare,) = psutil.Process(self._holder.pid).children()
        (init,) = unshare.children()
        return init

    def _start(self, online, shown):
        """The holder keeps the disk and the network, and boots the board again whenever it ends."""
        console = self.folder / "console"
        console.touch()
        memory = self.folder / "memory"
        memory.mkdir()
        root = memory / "root"
        readable = {parent for path in shown for parent in Path(path).resolve().parents}
        script = [
            f"mount -t tmpfs -o size=12G none {memory}",
            f"cd {memory} && mkdir upper work root",
            "mount -t overlay -o lowerdir=/,upperdir=upper,workdir=work none root",
            *(f"mkdir -p root/{name} && mount -t tmpfs -o mode=755 none root/{name}" for name in _EMPTIED),
            "chmod 1777 root/tmp",
            *(f"chmod o+rx root{parent}" for parent in readable),
            f"cp -r {self._write_files()}/. root",
            "true" if online else "ip link set lo up",
            # Each boot has a cgroup of its own, since systemd cannot start in one that is divided already.
            f'boot() ( cgroup=$(mktemp -d -p {self._cgroup}) && chmod 755 "$cgroup" &&',
            'echo 0 >"$cgroup/cgroup.procs" &&',
            f"exec unshare --mount --pid --fork --uts --ipc --cgroup sh {_BOOT} {root} {console} )",
            "while true; do boot || sleep 0.1; done",
        ]
        joining = f'echo $$ >{self._cgroup}/cgroup.procs && exec "$@"'
        unshare = ["unshare", "--mount", *([] if online else ["--net"]), "sh", "-ec", "\n".join(script)]
        with (self.folder / "log").open("w") as log:
            self._holder = subprocess.Popen(
                ["sh", "-c", joining, "-", *unshare], stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        for client in ("ssh", "sftp"):
            joined = f"nsenter --net=/proc/{self._holder.pid}/ns/net {shutil.which(client)}"
            write_script(self.folder / client, f'exec {joined} -F {self.folder}/ssh-config "$@"')
        self._await_login()

    def _write_files(self):
        """Returns a folder of what the board has beyond this machine's files."""
        files = self.folder / "files"
        own = files / "etc/board"
        own.mkdir(parents=True)
        (own / "authorized-keys").write_text(make_key(self.folder / "key"))
        (self.folder / "known-hosts").write_text(f"[127.0.0.1]:{self.port} {make_key(own / 'host-key')}")
        (own / "sshd-config").write_text(helper_programs() + _SERVER_CONFIG.format(port=self.port))
        (self.folder / "ssh-config").write_text(_CLIENT_CONFIG.format(port=self.port, folder=self.folder))
        accounts = Path("/etc/passwd").read_text()  # sshd takes the first line for each name.
        (files / "etc/passwd").write_text(
            accounts if "\nsshd:" in accounts else f"{accounts}sshd:x:65533:65534::/run/sshd:/bin/false\n"
        )
        (files / "etc/machine-id").write_text(f"{os.urandom(16).hex()}\n")
        (files / "root").mkdir()
        (files / "root/.bashrc").touch()
        (files / _SYSTEM_UNITS).mkdir(parents=True)
        for name, text in _UNITS.items():
            (files / _SYSTEM_UNITS / name).write_text(text)
        return files

    def _await_login(self):
        try:
            wait_for(lambda: self.run("echo", "up", status=None) == "up\n", timeout_s=60)
        except AssertionError:
            told = (self.folder / "log").read_text() + (self.folder / "console").read_text()
            pytest.fail(f"The board did not boot.\n{told}")


@pytest.fixture
def start_board(request, tmp_path, engines):
    """Returns what boots a `Board` of a given name. Its users can run the tests' engines."""
    need_openssh(namespaces=True)
    cgroup = _own_cgroup()
    assert cgroup, "A board needs the unified cgroup hierarchy."
    assert shutil.which("systemctl"), "A board needs systemd's programs: sudo apt install systemd"

    def start(name, **options):
        (tmp_path / name).mkdir()
        board = Board(tmp_path / name, shown=[engines / "llama.cpp", engines / "piper/bin/python"], **options)
        request.addfinalizer(board.close)
        return board

    return start
