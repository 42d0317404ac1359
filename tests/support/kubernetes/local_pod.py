"""Runs an exported pod as local processes, in the order and with the probes that a kubelet would use.

It reads only what `kustomize build` makes of the exported folder.
"""

import base64
import http.client
import socket
import time
from contextlib import closing

from tests.support.kubernetes.manifests import containers_of, expand, pod_of
from tests.support.local_containers import OWN_ADDRESS, LocalContainer, Mount


class LocalPod:
    """One node's copy of a DaemonSet's pod. `secrets` has the keys and values of each Secret, by its name."""

    def __init__(self, runtime, objects, secrets=None):
        self.spec = pod_of(objects)
        self.running = {}
        self.logs = {}  # of the containers that have run to their end
        self._runtime = runtime
        self._secrets = secrets or {}
        self._config_maps = {
            each["metadata"]["name"]: each for each in objects if each["kind"] == "ConfigMap"
        }
        self._entries = containers_of(self.spec)

    def node_folder(self, path):
        """Returns the folder that stands for a path on the node. A kubelet makes it for root alone."""
        folder = self._runtime.folder / "node" / path.lstrip("/")
        folder.mkdir(mode=0o755, parents=True, exist_ok=True)
        return folder

    def start(self, online=()):
        """Returns once the pod is ready. The containers that `online` names can reach Hugging Face."""
        self._volumes = {volume["name"]: self._volume(volume) for volume in self.spec["volumes"]}
        for entry in self.spec.get("initContainers", ()):
            if entry.get("restartPolicy") == "Always":
                self._start(entry)
            else:
                name = entry["name"]
                self.logs[name] = self._runtime.run(self._container(entry), online=name in online)
        for entry in self.spec["containers"]:
            self._start(entry)
        for name in self.running:
            if "readinessProbe" in self._entries[name]:
                self._await_probe(name, "readinessProbe", 60)

    def stop(self):
        """Ends the containers in the reverse of their order, and returns their exit statuses."""
        grace_s = self.spec["terminationGracePeriodSeconds"]
        return {name: self.running.pop(name).stop(grace_s) for name in reversed(list(self.running))}

    def passes(self, name, kind):
        """Returns whether a probe succeeds now. Like a kubelet, it connects from outside the pod."""
        entry = self._entries[name]
        probe = entry[kind]
        container = self.running[name].container
        if "exec" in probe:
            command = [expand(word, container.environment) for word in probe["exec"]["command"]]
            return self._runtime.passes(container, command)
        target = probe.get("httpGet") or probe["tcpSocket"]
        named_ports = {port["name"]: port["containerPort"] for port in entry.get("ports", ())}
        address = (OWN_ADDRESS, named_ports.get(target["port"], target["port"]))
        try:
            if "tcpSocket" in probe:
                with socket.create_connection(address, timeout=60):
                    return True
            with closing(http.client.HTTPConnection(*address, timeout=60)) as connection:
                connection.request("GET", target["path"])
                return 200 <= connection.getresponse().status < 400
        except OSError:
            return False

    def _start(self, entry):
        self.running[entry["name"]] = self._runtime.start(self._container(entry))
        probe = entry["startupProbe"]
        self._await_probe(entry["name"], "startupProbe", probe["periodSeconds"] * probe["failureThreshold"])

    def _await_probe(self, name, kind, timeout_s):
        deadline = time.monotonic() + timeout_s
        while not self.passes(name, kind):
            self.running[name].require_alive()
            assert time.monotonic() < deadline, f"{name} fails its {kind}:\n{self.running[name].log}"
            time.sleep(0.3)

    def _container(self, entry):
        variables = {}
        for variable in entry.get("env", ()):
            variables[variable["name"]] = expand(variable.get("value", ""), variables)
        security = self.spec.get("securityContext", {}) | entry.get("securityContext", {})
        user = (security.get("runAsUser", 0), security.get("runAsGroup", 0))
        assert user[0] or not security.get("runAsNonRoot"), f"a kubelet would not start {entry['name']}"
        mounts = (
            Mount(
                self._volumes[mount["name"]] / mount.get("subPath", ""),
                mount["mountPath"],
                mount.get("readOnly", False),
            )
            for mount in entry.get("volumeMounts", ())
        )
        return LocalContainer(
            name=entry["name"],
            image=entry["image"],
            command=[expand(word, variables) for word in entry["command"] + entry.get("args", [])],
            environment=variables,
            mounts=tuple(mounts),
            user=user,
            read_only=security.get("readOnlyRootFilesystem", False),
            working_folder=entry.get("workingDir", "/"),
        )

    def _secret(self, name, source):
        assert name in self._secrets or source.get("optional"), f"the pod would wait for the Secret {name}"
        return self._secrets.get(name, {})

    def _volume(self, volume):
        if "hostPath" in volume:
            return self.node_folder(volume["hostPath"]["path"])
        if "emptyDir" in volume:
            return self._runtime.new_folder(0o777)
        if "projected" in volume:
            files = {}
            for source in (source["secret"] for source in volume["projected"]["sources"]):
                secret = self._secret(source["name"], source)
                files |= {item["path"]: secret[item["key"]].encode() for item in source["items"] if secret}
            return self._projected(files)
        config_map = self._config_maps[volume["configMap"]["name"]]
        contents = {key: text.encode() for key, text in config_map.get("data", {}).items()}
        contents |= {key: base64.b64decode(text) for key, text in config_map.get("binaryData", {}).items()}
        return self._projected({item["path"]: contents[item["key"]] for item in volume["configMap"]["items"]})

    def _projected(self, files):
        """Lays files out as a kubelet does, behind links through `..data`."""
        folder = self._runtime.new_folder()
        (folder / "..version").mkdir()
        (folder / "..data").symlink_to("..version")
        for name, content in files.items():
            path = folder / "..version" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        for path in (folder / "..version").iterdir():
            (folder / path.name).symlink_to(f"..data/{path.name}")
        return folder
