"""Runs an exported playbook with the real Ansible."""

import json
import os
import re
import subprocess
import tempfile
from contextlib import ExitStack
from typing import NamedTuple

from tests.support.processes import cli


class Played(NamedTuple):
    output: str
    recap: dict  # by board: the counts of Ansible's last lines. One that was never begun is missing


class Fleet:
    """Some boards, with the variables of their inventory."""

    def __init__(self, engines, folder, boards, **variables):
        self.boards = boards
        self.variables = {"edge_tuner_downloads": str(folder / "downloads"), **variables}
        self._program = engines / "ansible/bin/ansible-playbook"
        self._folder = folder
        self._closing = ExitStack()
        # A socket's path must be short.
        self._sockets = self._closing.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))

    def close(self):
        self._closing.close()

    def export(self, name, project):
        file = self._folder / f"{name}.yaml"
        file.write_text(json.dumps(project))
        cli("export", file, "--format", "ansible", "-o", self._folder / name)
        return self._folder / name

    def start(self, export, *options):
        inventory = self._folder / "inventory.json"
        hosts = {board.name: board.inventory_entry for board in self.boards}
        inventory.write_text(json.dumps({"all": {"hosts": hosts, "vars": self.variables}}))
        (self._folder / "ansible.cfg").touch()
        environment = {
            "ANSIBLE_CONFIG": str(self._folder / "ansible.cfg"),
            "ANSIBLE_HOME": str(self._folder / "ansible-home"),
            "ANSIBLE_REMOTE_TEMP": f"{self._sockets}/modules",
            "ANSIBLE_SSH_CONTROL_PATH_DIR": self._sockets,
            "ANSIBLE_SSH_ARGS": "-o ControlMaster=auto -o ControlPersist=60s",  # without compression
            "ANSIBLE_PIPELINING": "1",
            "LC_ALL": "C.UTF-8",
            "PYTHONPATH": "",  # The control machine has no Edge Tuner.
        }
        return subprocess.Popen(
            [self._program, "-i", inventory, export / "playbook.yaml", *options],
            env=os.environ | environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def play(self, export, *options, status=0):
        with self.start(export, *options) as ansible:
            output, _ = ansible.communicate()
        print(output)  # pytest shows it if the test fails.
        assert ansible.returncode == status
        assert "WARNING" not in output
        lines = re.findall(r"^(\S+) +: (ok=.*)", output, re.MULTILINE)
        counts = {name: re.findall(r"(\w+)=(\d+)", line) for name, line in lines}
        recap = {name: {key: int(count) for key, count in pairs} for name, pairs in counts.items()}
        return Played(output, recap)
