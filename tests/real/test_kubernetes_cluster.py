"""The Kubernetes export on a real API server, controller manager and scheduler. Its nodes are made up."""

import json
import os
import shlex
from pathlib import Path

import pytest
import yaml

from tests.support.kubernetes.cluster import Cluster
from tests.support.kubernetes.manifests import (
    CHAT,
    ORIN,
    VOICE_ASSISTANT,
    build,
    containers_of,
    expand,
    export,
    only,
    pod_of,
)
from tests.support.processes import wait_for

pytestmark = [pytest.mark.engines, pytest.mark.shares_cores, pytest.mark.timeout(600)]

GPU = "nvidia.com/gpu"
ORIN_NANO = {"cpu": "6", "memory": "7619Mi", GPU: "1"}
FIVE_CORES = ("--set", "core_sharing=split", "--set", "max_cpus=1", "--set", "llm.max_cpus=3")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    programs = Path(os.environ["EDGE_TUNER_TEST_ENGINES"], "kubernetes/bin")
    with Cluster(programs, tmp_path_factory.mktemp("cluster")) as cluster:
        runtime = {"metadata": {"name": "nvidia"}, "handler": "nvidia"}  # k3s has this one from its start.
        cluster.ask("POST", "/apis/node.k8s.io/v1/runtimeclasses", runtime)
        yield cluster


class Fleet:
    """One test's namespace and nodes."""

    def __init__(self, cluster, namespace):
        self.cluster = cluster
        self.namespace = namespace
        self.name = ""  # of the DaemonSet that was last applied
        self.labels = {}  # that it asks of a node
        cluster.ask("POST", "/api/v1/namespaces", {"metadata": {"name": namespace}})

    def kubectl(self, *arguments, **options):
        return self.cluster.kubectl("--namespace", self.namespace, *arguments, **options)

    def apply(self, folder, *options):
        self.kubectl("apply", "--validate=strict", "--warnings-as-errors", "--kustomize", folder, *options)
        daemon_set = yaml.safe_load((folder / "daemonset.yaml").read_text())
        self.name = daemon_set["metadata"]["name"]
        self.labels = pod_of([daemon_set])["nodeSelector"]

    def add_k3s_pods(self, node):
        """CoreDNS and the metrics server are the only ones that request anything."""
        container = {
            "name": "k3s",
            "image": "k3s",
            "resources": {"requests": {"cpu": "100m", "memory": "70Mi"}},
        }
        for name in ("coredns", "metrics-server"):
            pod = {
                "metadata": {"name": f"{name}-{node}"},
                "spec": {"nodeName": node, "containers": [container]},
            }
            self.cluster.ask("POST", "/api/v1/namespaces/default/pods", pod)

    def pods(self):
        return self.cluster.pods(self.namespace)

    def scheduled(self, count):
        """Waits until the scheduler has judged so many pods, and returns its objections by node."""

        def verdicts():
            found = {}
            for pod in self.pods():
                if pod["spec"].get("nodeName"):
                    found[pod["spec"]["nodeName"]] = ""
                elif objection := objection_to(pod):
                    found[wanted_node(pod)] = objection
            return len(found) >= count and found

        return wait_for(verdicts, timeout_s=120)

    def settle(self, condition):
        """Plays the kubelets until the condition holds, and returns its value."""
        return wait_for(lambda: self.cluster.play_kubelet(self.namespace) or condition(), timeout_s=120)

    def status(self):
        path = f"/apis/apps/v1/namespaces/{self.namespace}/daemonsets/{self.name}"
        daemon_set = self.cluster.ask("GET", path)
        is_current = daemon_set["status"].get("observedGeneration") == daemon_set["metadata"]["generation"]
        return daemon_set["status"] if is_current else {}

    def roll_out(self, nodes):
        counts = ("desiredNumberScheduled", "updatedNumberScheduled", "numberAvailable")

        def is_done():
            status = self.status()
            return all(status.get(count) == nodes for count in counts)

        self.settle(is_done)

    def configs(self):
        """Returns the name of the ConfigMap with the deployment that each node's ready pod reads."""
        return {
            pod["spec"]["nodeName"]: volume["configMap"]["name"]
            for pod in self.pods()
            if pod["status"]["phase"] == "Running" and "deletionTimestamp" not in pod["metadata"]
            for volume in pod["spec"]["volumes"]
            if volume["name"] == "deployment"
        }

    def clear(self):
        self.cluster.ask("DELETE", f"/apis/apps/v1/namespaces/{self.namespace}/daemonsets")
        self.cluster.ask("DELETE", "/api/v1/nodes")
        for namespace in (self.namespace, "default"):
            self.cluster.ask("DELETE", f"/api/v1/namespaces/{namespace}/pods", {"gracePeriodSeconds": 0})


@pytest.fixture
def fleet(cluster):
    fleet = Fleet(cluster, f"test-{len(cluster.ask('GET', '/api/v1/namespaces')['items'])}")
    yield fleet
    fleet.clear()


def objection_to(pod):
    conditions = pod["status"].get("conditions", ())
    return next((each["message"] for each in conditions if each.get("reason") == "Unschedulable"), "")


def wanted_node(pod):
    required = pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
    return required["nodeSelectorTerms"][0]["matchFields"][0]["values"][0]


def limited(folder, most_requests):
    """Exports a set-up whose limit is only in a file that the gateway reads."""
    return export(folder, *ORIN, *CHAT, "--lan", "--set", f"max_inflight={most_requests}")


def test_a_misspelt_field_is_refused(fleet, tmp_path):
    folder = export(tmp_path / "export", *ORIN, *CHAT)
    fleet.apply(folder, "--dry-run=server")
    manifest = folder / "daemonset.yaml"
    manifest.write_text(manifest.read_text().replace("startupProbe", "startUpProbe"))
    complaint = fleet.kubectl("apply", "--validate=strict", "--dry-run=server", "-k", folder, fails=True)
    assert 'unknown field "spec.template.spec.containers[0].startUpProbe"' in complaint


@pytest.mark.thorough
@pytest.mark.parametrize(
    "options",
    [
        (*ORIN, "--model", "qwen3-0.6b"),
        (*ORIN, *CHAT, "--engine", "ollama"),
        (*ORIN, *CHAT, "--set", "engines=2"),
        ("--device", "nvidia-laptop-8gb", "--model", "qwen3-tts-0.6b", "--lan-wyoming"),
        ("--device", "dgx-spark", "--model", "qwen2.5-3b-instruct"),
        ("--device", "raspberry-pi-5-8gb", "--model", "piper-en_US-ljspeech-medium", "--lan-wyoming"),
        ("--device", "raspberry-pi-5-8gb", *VOICE_ASSISTANT),
    ],
)
def test_every_kind_gives_a_pod_that_is_admitted(fleet, tmp_path, options):
    fleet.apply(export(tmp_path / "export", *options))
    fleet.cluster.add_node("large", fleet.labels, {"cpu": "32", "memory": "128Gi", GPU: "1"})
    assert fleet.scheduled(1) == {"large": ""}


def test_a_users_text_reaches_the_engine_as_it_was_typed(fleet, tmp_path, engines):
    texts = [
        "$(HOME)",
        "$$(HOME) ${HOME} $",
        "y",
        "1e3",
        "0o17",
        "null",
        "a: b # c",
        "{{x}} *é* 'q'",
    ]
    flags = shlex.join(word for text in texts for word in ("--alias", text))
    long_name = "A_very-long_service_name"
    services = (f"--service={long_name}=qwen2.5-0.5b-instruct-q4_k_m", "--service=y=whisper-tiny")
    folder = export(
        tmp_path / "my $(export), é", *ORIN, *services, "--set", f"{long_name}.extra_flags={flags}"
    )
    fleet.apply(folder)
    stored = json.loads(fleet.kubectl("get", "daemonset", fleet.name, "--output=json"))
    assert only(build(folder, engines), "Service")["metadata"]["name"] == fleet.name
    arguments = containers_of(pod_of([stored]))["a-very-long-service-name"]["args"]
    assert [expand(word, {"HOME": "/root"}) for word in arguments[-2 * len(texts) + 1 :: 2]] == texts


def test_one_copy_goes_to_each_labelled_node_that_has_room(fleet, tmp_path):
    """The plan uses all six cores, and each node keeps a whole core back and has k3s's own pods."""
    fleet.apply(export(tmp_path / "export", *ORIN, *VOICE_ASSISTANT, "--lan", "--lan-wyoming"))
    reserving = ORIN_NANO | {"cpu": "5"}
    chosen = [f"board-{number}" for number in range(0, 97, 8)]
    lacking = {"small": {"memory": "1Gi"}, "slow": {"cpu": "2"}, "no-gpu": {GPU: "0"}}
    for node in chosen:
        fleet.add_k3s_pods(node)
    for node in (f"board-{number}" for number in range(97)):
        others = dict.fromkeys(fleet.labels, "another") if node.endswith("1") else {}
        fleet.cluster.add_node(node, fleet.labels if node in chosen else others, reserving)
    for node, lack in lacking.items():
        fleet.cluster.add_node(node, fleet.labels, reserving | lack)

    objections = fleet.scheduled(len(chosen) + len(lacking))
    assert "Insufficient memory" in objections.pop("small")
    assert "Insufficient cpu" in objections.pop("slow")
    assert f"Insufficient {GPU}" in objections.pop("no-gpu")
    assert objections == dict.fromkeys(chosen, "")
    assert len(fleet.pods()) == len(chosen) + len(lacking)

    def served():
        slices = fleet.cluster.ask(
            "GET", f"/apis/discovery.k8s.io/v1/namespaces/{fleet.namespace}/endpointslices"
        )
        return {
            (endpoint["nodeName"], port["port"])
            for entry in slices["items"]
            for endpoint in entry["endpoints"] or ()
            for port in entry["ports"]
        }

    fleet.settle(lambda: served() == {(node, port) for node in chosen for port in (8000, 10300, 10301)})


def test_a_plan_for_five_cores_is_guaranteed_and_fits_beside_k3s(fleet, tmp_path):
    fleet.apply(export(tmp_path / "export", *ORIN, *VOICE_ASSISTANT, *FIVE_CORES))
    fleet.add_k3s_pods("board")
    fleet.cluster.add_node("board", fleet.labels, ORIN_NANO | {"cpu": "5750m"})
    assert fleet.scheduled(1) == {"board": ""}
    assert [pod["status"]["qosClass"] for pod in fleet.pods()] == ["Guaranteed"]


def test_a_changed_file_replaces_the_pod_on_a_node_with_one_gpu_and_can_be_undone(fleet, tmp_path):
    fleet.apply(limited(tmp_path / "export", 2))
    fleet.cluster.add_node("board", fleet.labels, ORIN_NANO)
    fleet.roll_out(1)
    before = fleet.configs()

    fleet.apply(limited(tmp_path / "export", 3))
    fleet.roll_out(1)
    assert fleet.configs()["board"] != before["board"]

    fleet.kubectl("rollout", "undo", f"daemonset/{fleet.name}")
    fleet.roll_out(1)
    assert fleet.configs() == before
    assert "max_inflight: 2" in fleet.kubectl("get", "configmap", before["board"], "--output=yaml")


def test_an_update_that_started_the_new_pod_first_would_hang(fleet, tmp_path):
    """This is the control of the test above. Its node has room for two of everything but the GPU."""
    folder = export(tmp_path / "export", *ORIN, *CHAT)
    fleet.apply(folder)
    fleet.cluster.add_node("board", fleet.labels, ORIN_NANO | {"cpu": "64", "memory": "64Gi"})
    fleet.roll_out(1)

    surge = {"updateStrategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}}
    change = {"template": {"metadata": {"annotations": {"version": "2"}}}}
    fleet.kubectl("patch", "daemonset", fleet.name, "--patch", json.dumps({"spec": surge | change}))
    assert f"Insufficient {GPU}" in fleet.settle(lambda: "".join(map(objection_to, fleet.pods())))
    assert sorted(pod["status"]["phase"] for pod in fleet.pods()) == ["Pending", "Running"]


@pytest.mark.thorough
def test_a_node_that_cannot_run_the_new_pod_holds_the_update_until_it_loses_its_label(fleet, tmp_path):
    fleet.apply(limited(tmp_path / "export", 2))
    fleet.cluster.add_node("board", fleet.labels, ORIN_NANO)
    fleet.cluster.add_node("small", fleet.labels, ORIN_NANO | {"memory": "128Mi"})
    fleet.scheduled(2)
    fleet.settle(lambda: fleet.status().get("numberAvailable") == 1)
    before = fleet.configs()

    fleet.apply(limited(tmp_path / "export", 3))
    fleet.settle(lambda: fleet.status().get("updatedNumberScheduled") == 1)
    assert "Insufficient memory" in fleet.scheduled(2)["small"]
    assert fleet.configs() == before

    fleet.kubectl("label", "node", "small", *(f"{label}-" for label in fleet.labels))
    fleet.roll_out(1)
    assert fleet.configs()["board"] != before["board"]


def test_the_manuals_gated_roll_out_changes_one_node_and_takes_it_back(fleet, tmp_path):
    fleet.apply(limited(tmp_path / "export", 2))
    for node in ("first", "second"):
        fleet.cluster.add_node(node, fleet.labels, ORIN_NANO)
    fleet.roll_out(2)
    before = fleet.configs()

    def replace_first():
        own = (f"--selector=app.kubernetes.io/instance={fleet.name}", "--field-selector=spec.nodeName=first")
        wait_for(fleet.status)
        fleet.kubectl("delete", "pod", *own, "--wait=false")
        return fleet.settle(lambda: len(configs := fleet.configs()) == 2 and configs)

    fleet.kubectl(
        "patch", "daemonset", fleet.name, "--patch", '{"spec":{"updateStrategy":{"type":"OnDelete"}}}'
    )
    fleet.apply(limited(tmp_path / "export", 3))
    after = replace_first()
    assert (after["first"] != before["first"], after["second"]) == (True, before["second"])
    assert '"type":"OnDelete"' in fleet.kubectl(
        "get", "daemonset", fleet.name, "-o=jsonpath={.spec.updateStrategy}"
    )

    fleet.kubectl("rollout", "undo", f"daemonset/{fleet.name}")
    assert replace_first() == before
