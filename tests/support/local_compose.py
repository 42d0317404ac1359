"""Runs an exported Compose project as local processes, in its order and with its health checks.

It reads only what the real `docker-compose config` makes of the exported folder.
"""

import json
import os
import subprocess
from graphlib import TopologicalSorter
from pathlib import Path

from tests.support.local_containers import LocalContainer, Mount
from tests.support.processes import wait_for


def compose_config(folder, engines, **variables):
    """Returns the project as Compose understands it. Compose must have nothing to warn of."""
    done = subprocess.run(
        [engines / "compose/bin/docker-compose", "config", "--format", "json"],
        cwd=folder,
        env={"PATH": os.environ["PATH"], "HOME": str(folder), **variables},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, "")
    # It doubles every dollar sign as it prints, so that its output is a Compose file again.
    return json.loads(done.stdout.replace("$$", "$"))


class LocalCompose:
    """A project whose services use the host's network, for which the runtime's private one stands."""

    def __init__(self, runtime, project):
        self.running = {}
        self.logs = {}  # of the services that have run to their end
        self._runtime = runtime
        self._project = project
        self._services = project["services"]
        self._volumes = {}

    def up(self, online=()):
        """Returns once every service is healthy. Those that `online` names can reach Hugging Face."""
        needs = {name: service.get("depends_on", {}) for name, service in self._services.items()}
        for name in TopologicalSorter(needs).static_order():
            for earlier, need in needs[name].items():
                self._await_condition(earlier, need["condition"])
            if self._services[name]["restart"] == "no":
                self.logs[name] = self._runtime.run(self._container(name), online=name in online)
            else:
                self.start(name)
        for name in self.running:
            self.await_health(name)

    def start(self, name):
        """Starts one service whatever it depends on, as Docker does when the device has been restarted."""
        self.running[name] = self._runtime.start(self._container(name))

    def stop(self, name):
        return self.running.pop(name).stop()

    def is_healthy(self, name):
        form, *command = self._services[name]["healthcheck"]["test"]
        assert form == "CMD"
        return self._runtime.passes(self._container(name), command)

    def await_health(self, name):
        wait_for(lambda: self.running[name].require_alive() or self.is_healthy(name), timeout_s=500)

    def _await_condition(self, name, condition):
        if condition == "service_healthy":
            self.await_health(name)
        else:
            assert name in (self.logs if condition == "service_completed_successfully" else self.running)

    def _container(self, name):
        service = self._services[name]
        assert service["network_mode"] == "host"
        mounts = [
            Mount(self._source_of(volume), volume["target"], volume.get("read_only", False))
            for volume in service["volumes"]
        ]
        for secret in service.get("secrets", ()):
            file = Path(self._project["secrets"][secret["source"]]["file"])
            mounts.append(Mount(file, secret["target"], read_only=True))
        return LocalContainer(
            name=name,
            image=service["image"],
            command=service["entrypoint"] + service["command"],
            environment=service.get("environment", {}),
            mounts=tuple(mounts),
            user=tuple(map(int, service.get("user", "0:0").split(":"))),
        )

    def _source_of(self, volume):
        """A new volume gets the mode that the image has at its place, and only /var/tmp is open to all."""
        if volume["type"] == "bind":
            assert Path(volume["source"]).exists()
            return Path(volume["source"])
        if volume["source"] not in self._volumes:
            mode = 0o1777 if volume["target"] == "/var/tmp" else 0o755
            self._volumes[volume["source"]] = self._runtime.new_folder(mode)
        return self._volumes[volume["source"]]
