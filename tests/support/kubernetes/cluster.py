"""A real Kubernetes control plane on loopback: etcd, the API server, the controllers and the scheduler.

It has no kubelet, so its nodes are made up, and a test plays the kubelet's part with `play_kubelet`.
Every program is given the cluster's own kubeconfig and home, so none reads the user's.
"""

import json
import secrets
import socket
import ssl
import subprocess
import urllib.error
import urllib.request
from contextlib import ExitStack, suppress

import trustme

from tests.support.local_containers import OWN_ADDRESS
from tests.support.processes import wait_for

_CONTROLLERS = "daemonset,endpointslice,serviceaccount"
_LONG_AGO = "2020-01-01T00:00:00Z"  # A pod that has been ready since then has no time left to settle.
_QUICK = ("--kube-api-qps=500", "--kube-api-burst=500")


class Cluster:
    """Runs for as long as its `with` block lasts. `programs` is the folder of Kubernetes' programs."""

    def __init__(self, programs, folder):
        self.kubeconfig = folder / "kubeconfig"
        self._programs = programs
        self._folder = folder
        self._token = secrets.token_hex(16)
        self._environment = {"HOME": str(folder), "KUBECONFIG": str(self.kubeconfig), "GOGC": "400"}
        self._processes = {}

    def __enter__(self):
        with ExitStack() as self._stack:
            self._start_all()
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def kubectl(self, *arguments, stdin=None, fails=False):
        """Returns what kubectl printed. With `fails` it must fail, and its complaint is returned."""
        done = subprocess.run(
            [self._programs / "kubectl", "--kubeconfig", self.kubeconfig, *map(str, arguments)],
            input=stdin,
            env=self._environment,
            capture_output=True,
            text=True,
        )
        assert bool(done.returncode) == fails, done.stdout + done.stderr
        return done.stderr if fails else done.stdout

    def ask(self, method, path, body=None):
        """Returns the API's answer. A PATCH is a merge."""
        content_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
        request = urllib.request.Request(
            self._url + path,
            data=None if body is None else json.dumps(body).encode(),
            headers={"Authorization": f"Bearer {self._token}", "Content-Type": content_type},
            method=method,
        )
        try:
            with self._opener.open(request, timeout=60) as answer:
                return json.load(answer)
        except urllib.error.HTTPError as error:
            with error:
                error.msg = error.read().decode()
            raise

    def add_node(self, name, labels, allocatable):
        status = {
            "capacity": {"pods": "110", **allocatable},
            "conditions": [{"type": "Ready", "status": "True"}],
        }
        labels = {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux", **labels}
        self.ask("POST", "/api/v1/nodes", {"metadata": {"name": name, "labels": labels}, "status": status})

    def pods(self, namespace):
        return self.ask("GET", f"/api/v1/namespaces/{namespace}/pods")["items"]

    def play_kubelet(self, namespace):
        """Acts once as the kubelets: ends the pods that are being deleted, and readies the placed ones."""
        for pod in self.pods(namespace):
            path = f"/api/v1/namespaces/{namespace}/pods/{pod['metadata']['name']}"
            if "deletionTimestamp" in pod["metadata"]:
                self.ask("DELETE", path, {"gracePeriodSeconds": 0})
            elif pod["spec"].get("nodeName") and pod["status"]["phase"] == "Pending":
                ready = {"type": "Ready", "status": "True", "lastTransitionTime": _LONG_AGO}
                status = {"phase": "Running", "conditions": [ready], "podIP": OWN_ADDRESS}
                self.ask("PATCH", f"{path}/status", {"status": status})

    def _start_all(self):
        etcd, peer, api = (f"127.0.0.1:{port}" for port in _free_ports(3))
        self._url = f"https://{api}"
        self._write_credentials()
        folder = self._folder
        self._start(
            "etcd",
            f"--data-dir={folder / 'etcd'}",
            f"--listen-client-urls=http://{etcd}",
            f"--advertise-client-urls=http://{etcd}",
            f"--listen-peer-urls=http://{peer}",
            "--unsafe-no-fsync",
        )
        self._start(
            "kube-apiserver",
            f"--etcd-servers=http://{etcd}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={api.partition(':')[2]}",
            f"--tls-cert-file={folder / 'server.pem'}",
            f"--tls-private-key-file={folder / 'server.key'}",
            f"--token-auth-file={folder / 'tokens.csv'}",
            f"--service-account-key-file={folder / 'server.key'}",
            f"--service-account-signing-key-file={folder / 'server.key'}",
            f"--service-account-issuer={self._url}",
            "--service-cluster-ip-range=10.43.0.0/16",
            "--endpoint-reconciler-type=none",
            "--disable-admission-plugins=TaintNodesByCondition",  # No controller would take that taint off.
        )
        wait_for(lambda: self._has("/api/v1/namespaces/default"), timeout_s=300)
        client = (f"--kubeconfig={self.kubeconfig}", "--secure-port=0", "--leader-elect=false", *_QUICK)
        self._start("kube-controller-manager", *client, f"--controllers={_CONTROLLERS}")
        self._start("kube-scheduler", *client)
        wait_for(lambda: self._has("/api/v1/namespaces/default/serviceaccounts/default"), timeout_s=300)

    def _write_credentials(self):
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self._folder / "authority.pem")
        server = authority.issue_cert("127.0.0.1")
        server.cert_chain_pems[0].write_to_path(self._folder / "server.pem")
        server.private_key_pem.write_to_path(self._folder / "server.key")
        (self._folder / "tokens.csv").write_text(f"{self._token},tester,tester,system:masters\n")
        cluster = {"server": self._url, "certificate-authority": str(self._folder / "authority.pem")}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": self._token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        self.kubeconfig.write_text(json.dumps(config))
        trust = ssl.create_default_context(cafile=self._folder / "authority.pem")
        self._opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=trust)
        )

    def _start(self, program, *arguments):
        with (self._folder / f"{program}.log").open("w") as log:
            process = subprocess.Popen(
                [self._programs / program, *arguments], env=self._environment, stdout=log, stderr=log
            )
        self._processes[program] = process
        self._stack.callback(process.wait)
        self._stack.callback(process.kill)

    def _has(self, path):
        for program, process in self._processes.items():
            assert process.poll() is None, (self._folder / f"{program}.log").read_text()[-3000:]
        with suppress(OSError):
            return self.ask("GET", path)
        return None


def _free_ports(count):
    with ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in servers]
