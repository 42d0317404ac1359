"""What the Kubernetes export writes. The tests in `tests/real` give it to Kubernetes and to the engines."""

import re
import stat
import subprocess

import pytest
import yaml
from hypothesis import example, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from edge_tuner.app.deploying.shipments import shipment_of
from edge_tuner.deploy.description.shipment import ExportOptions
from edge_tuner.deploy.targets.kubernetes.folder import write_kubernetes
from edge_tuner.deploy.targets.kubernetes.names import object_name
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.units import KIB, MIB
from tests.support.builders import cpu_device
from tests.support.kubernetes.manifests import (
    CHAT,
    ORIN,
    VOICE_ASSISTANT,
    containers_of,
    expand,
    pod_of,
)
from tests.support.processes import cli
from tests.support.services import TURN, services_for

PI = ("--device", "raspberry-pi-5-8gb")


class Exported:
    def __init__(self, folder, *options):
        self.folder = folder
        self.said = " ".join(cli("export", *options, "--format", "kubernetes", "-o", folder).stdout.split())
        self.daemon_set = self.read("daemonset.yaml")
        self.pod = pod_of([self.daemon_set])
        self.containers = containers_of(self.pod)

    def read(self, name):
        return yaml.safe_load((self.folder / name).read_text())

    def amounts(self, kind, resource):
        """Returns a request or a limit of each container that keeps running."""
        return {
            name: entry["resources"].get(kind, {}).get(resource)
            for name, entry in self.containers.items()
            if "startupProbe" in entry
        }

    @property
    def is_guaranteed(self):
        resources = [entry["resources"] for entry in self.containers.values()]
        return all(
            own["requests"].get(key, "none") == own.get("limits", {}).get(key)
            for own in resources
            for key in ("cpu", "memory")
        )


@pytest.fixture
def exported(tmp_path):
    return lambda *options: Exported(tmp_path / "export", *options)


def variables_of(entry):
    return {variable["name"]: variable["value"] for variable in entry.get("env", ())}


def test_a_plan_that_leaves_a_core_can_be_pinned(exported):
    split = ("--set", "core_sharing=split", "--set", "max_cpus=1", "--set", "llm.max_cpus=3")
    assistant = exported(*ORIN, *VOICE_ASSISTANT, *split)
    assert assistant.amounts("limits", "cpu") == {"stt": "1", "llm": "3", "tts": "1", "gateway": "500m"}
    assert assistant.is_guaranteed
    assert "cores of its own" not in assistant.said


def test_a_plan_that_takes_every_core_keeps_its_limit_and_requests_less(exported):
    chat = exported(*ORIN, *CHAT)
    assert chat.amounts("limits", "cpu") == {"engine": "6"}
    assert chat.amounts("requests", "cpu") == {"engine": "4"}
    assert "because the plan leaves no core to the node" in chat.said


def test_services_that_share_cores_share_one_request(exported):
    assistant = exported(*ORIN, *VOICE_ASSISTANT, "--set", "max_cpus=6")
    assert assistant.amounts("limits", "cpu") == {"stt": "6", "llm": "6", "tts": "6", "gateway": None}
    assert assistant.amounts("requests", "cpu") == dict.fromkeys(TURN, "1333m") | {"gateway": "500m"}
    assert "because the engines share cores" in assistant.said


def test_a_board_with_slow_cores_is_never_pinned(exported):
    chat = exported("--device", "rk3588-16gb", *CHAT)
    assert chat.amounts("requests", "cpu") == {"engine": "4"}
    assert not chat.is_guaranteed


def test_a_core_with_two_threads_counts_as_two(exported, tmp_path):
    device = {"host_os": "linux", "arch": "x86_64", "n_logical": 8, "n_physical": 4}
    device |= {"cores": [[0, 4], [1, 5], [2, 6], [3, 7]], "ram_total_bytes": 2**34}
    (tmp_path / "pc.yaml").write_text(yaml.safe_dump(device | {"ram_available_bytes": 2**33}))
    chat = exported("--device", tmp_path / "pc.yaml", *CHAT, "--set", "max_cpus=3")
    assert chat.amounts("requests", "cpu") == {"engine": "6"}
    assert chat.is_guaranteed
    assert "runtimeClassName" not in chat.pod


def test_vllm_is_given_a_count_of_threads_and_no_cpu_numbers(exported):
    chat = exported(*PI, "--model", "smollm2-135m-instruct", "--set", "cpus=2-3")
    variables = variables_of(chat.containers["engine"])
    assert (variables["VLLM_CPU_OMP_THREADS_BIND"], variables["OMP_NUM_THREADS"]) == ("nobind", "2")
    assert "2-3" not in (chat.folder / "daemonset.yaml").read_text()
    assert {"medium": "Memory", "sizeLimit": "2048Mi"} in [
        volume.get("emptyDir") for volume in chat.pod["volumes"]
    ]


def test_two_engines_on_one_gpu_claim_it_once_and_both_see_it(exported):
    chat = exported(*ORIN, *CHAT, "--set", "engines=2")
    assert chat.pod["runtimeClassName"] == "nvidia"
    assert chat.amounts("limits", "nvidia.com/gpu") == {"engine-0": 1, "engine-1": None, "gateway": None}
    seeing = [
        name for name, entry in chat.containers.items() if "NVIDIA_VISIBLE_DEVICES" in variables_of(entry)
    ]
    assert seeing == ["engine-0", "engine-1"]


def test_another_makers_gpu_is_refused_with_what_to_do(tmp_path):
    options = ("--device", "strix-halo-128gb", *CHAT, "--format", "kubernetes", "-o", tmp_path / "export")
    assert "--format compose" in cli("export", *options, status=2).stderr
    assert not (tmp_path / "export").exists()


def test_the_start_up_probe_waits_as_long_as_the_plan(exported):
    chat = exported(*ORIN, *CHAT)
    probe = chat.containers["engine"]["startupProbe"]
    allowed_s = chat.read("deployment/plan.json")["init_timeout_s"]
    assert (
        allowed_s <= probe["periodSeconds"] * probe["failureThreshold"] < allowed_s + probe["periodSeconds"]
    )


def test_a_voice_that_reads_a_long_text_is_not_restarted(exported):
    probe = exported(*PI, *VOICE_ASSISTANT).containers["tts"]["livenessProbe"]
    assert probe["timeoutSeconds"] * probe["failureThreshold"] >= 300


def test_nothing_opens_on_the_node_unless_it_is_asked_for(exported):
    def node_ports(export):
        ports = (port for entry in export.containers.values() for port in entry.get("ports", ()))
        return [port["hostPort"] for port in ports if "hostPort" in port]

    assert node_ports(exported(*PI, *VOICE_ASSISTANT)) == []
    opened = exported(*PI, *VOICE_ASSISTANT, "--lan", "--lan-wyoming")
    assert node_ports(opened) == [8000, 10300, 10301]
    assert "tts is at tcp://NODE:10301" in opened.said


def test_only_the_container_that_hands_over_the_volume_is_root(exported):
    assistant = exported(*PI, *VOICE_ASSISTANT)
    securities = {name: entry["securityContext"] for name, entry in assistant.containers.items()}
    assert [name for name, own in securities.items() if not own.get("runAsNonRoot")] == ["volume"]
    assert securities["volume"]["capabilities"] == {"drop": ["ALL"], "add": ["CHOWN"]}


def test_a_jetsons_gateway_mounts_the_power_modes_files_and_never_creates_them(exported):
    volumes = exported(*ORIN, *CHAT, "--lan").pod["volumes"]
    of_node = {
        volume["hostPath"]["path"]: volume["hostPath"]["type"] for volume in volumes if "hostPath" in volume
    }
    assert (of_node["/var/lib/nvpmodel"], of_node["/etc/nvpmodel.conf"]) == ("Directory", "File")


def test_annotations_invite_prometheus_only_where_it_needs_no_key(exported):
    bare = exported(*PI, *CHAT).daemon_set["spec"]["template"]["metadata"]
    assert bare["annotations"]["prometheus.io/port"] == "8000"

    keyed = exported(*PI, *CHAT, "--lan")
    assert "annotations" not in keyed.daemon_set["spec"]["template"]["metadata"]
    (endpoint,) = keyed.read("prometheus/pod-monitor.yaml")["spec"]["podMetricsEndpoints"]
    secret = endpoint["authorization"]["credentials"]
    assert f"create secret generic {secret['name']} --from-file={secret['key']}=" in keyed.said


def test_the_printed_command_makes_a_private_key_that_fits_in_a_header(exported, tmp_path):
    chat = exported(*PI, *CHAT, "--lan")
    making = re.search(r"\(umask .*?(?= && kubectl create secret)", chat.said)[0]
    file = tmp_path / "edge-tuner-api-key"
    keys = set()
    for _ in range(2):
        subprocess.run(["sh", "-c", making], cwd=chat.folder, check=True)
        keys.add(file.read_text())
    (key,) = keys
    assert re.fullmatch("[0-9a-f]{48}", key)
    assert stat.S_IMODE(file.stat().st_mode) == 0o600


@settings(max_examples=50)
@given(st.text("aZ09-_.é $", max_size=100))
@example("3b-model")
@example("a" * 53 + "-" + "b" * 20)
@example("ends-")
def test_any_text_gives_a_name_that_a_service_can_have(text):
    name = object_name(text)
    assert re.fullmatch(r"[a-z]([a-z0-9-]{0,61}[a-z0-9])?", name)
    assert name != object_name(f"{text}x")


@pytest.mark.parametrize(
    ("text", "expanded"), [("$(A)", "1"), ("$$(A)", "$(A)"), ("$$$(A)", "$1"), ("$(B) $A $(", "$(B) $A $(")]
)
def test_the_tests_expand_variables_as_kubernetes_does(text, expanded):
    assert expand(text, {"A": "1"}) == expanded


def test_large_files_are_applied_on_the_server_and_too_large_ones_are_refused():
    shipment = shipment_of(services_for(cpu_device(), pipeline=TURN), ExportOptions())

    def commands_with(name, size_bytes):
        larger = replace(shipment, deployment=shipment.deployment | {name: bytes(size_bytes)})
        return " ".join(step.command for step in write_kubernetes(larger).steps)

    assert "--server-side" not in commands_with("verify/workload.jsonl.gz", 2 * MIB)
    assert "--server-side" in commands_with("services/tts/voice.wav", 300 * KIB)
    with pytest.raises(BadInputError, match="a ConfigMap holds 1"):
        commands_with("services/tts/voice.wav", MIB)
