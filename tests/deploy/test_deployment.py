"""Deployment folders: what they hold, and what it takes to start one elsewhere."""

import json
import shutil
import subprocess

import pytest
import yaml

from edge_tuner.deploy.folder import read_folder, unusual
from edge_tuner.machine.deployments.orders import deployment_order
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.units import GIB
from edge_tuner.storage.settings import Settings
from tests.support.builders import (
    GGUF,
    SPEECH,
    TEXT,
    cpu_device,
    gpu_device,
    jetson,
    setup_for,
    write_checkpoint,
)
from tests.support.exports import all_text
from tests.support.gateway import HELLO, export, serving
from tests.support.processes import cli, descendants, named, write_fake_vllm
from tests.support.runs import RELEASED
from tests.support.servers import Hub


@pytest.fixture(autouse=True)
def vllm(tmp_path, monkeypatch, home):
    monkeypatch.setenv("EDGE_TUNER_VLLM", str(write_fake_vllm(tmp_path)))


@pytest.fixture
def folder(tmp_path):
    return export(tmp_path / "d", "--model", write_checkpoint(tmp_path / "model"))


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def verify(unit):
    if not shutil.which("systemd-analyze"):
        pytest.skip("needs systemd-analyze")
    done = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert (done.returncode, [line for line in done.stderr.splitlines() if "edge-tuner" in line]) == (0, [])


def test_a_folder_holds_the_engines_the_routing_and_a_sound_unit(tmp_path):
    limits = "--set", "policy=prefix_affinity", "--set", "max_awaiting_tokens=900"
    folder = export(tmp_path / "d", "--device", "orin-nx", "--engines", 2, "--image", "acme/vllm:1", *limits)
    stored = yaml.safe_load((folder / "deployment.yaml").read_text())
    assert (stored["format"], stored["engine"], stored["image"]) == (1, "vllm", "acme/vllm:1")
    assert (stored["routing"], stored["admission"]["max_awaiting_tokens"]) == (
        {"policy": "prefix_affinity"},
        900,
    )
    assert [(engine["file"], engine["cores"]) for engine in stored["engines"]] == [
        ("engine-0.yaml", "0-3"),
        ("engine-1.yaml", "4-7"),
    ]
    assert str(tmp_path) not in all_text(folder)
    verify(*folder.glob("*.service"))


@pytest.mark.parametrize(
    "device", [cpu_device(), jetson(16 * GIB), gpu_device(24 * GIB)], ids=["cpu", "jetson", "gpu"]
)
@pytest.mark.parametrize("model", [TEXT, SPEECH, GGUF], ids=["text", "speech", "gguf"])
def test_a_plain_plan_asks_for_no_consent(device, model):
    setup = setup_for(device, model, max_num_batched_tokens=1024, enforce_eager_stage0=False)
    assert unusual(setup.specs(), setup.kind) == ""


@pytest.mark.parametrize(
    ("name", "old", "new", "asked"),
    [
        ("deployment.yaml", "VLLM_HOST_IP:", "LD_PRELOAD: evil.so\n    VLLM_HOST_IP:", "LD_PRELOAD=evil.so"),
        ("deployment.yaml", "- --config", "- --seed=3\n  - --config", "--seed=3"),
        ("engine-0.yaml", "dtype:", "trust-remote-code: true\ndtype:", "trust-remote-code=True"),
        ("deployment.yaml", "image: ''", "image: acme/x", "the container image acme/x"),
    ],
)
def test_a_strangers_folder_runs_nothing_unusual_without_consent(folder, name, old, new, asked):
    edit(folder / name, old, new)
    assert asked in cli("serve", folder, status=2).stderr


def test_consent_is_given_once(folder):
    edit(folder / "deployment.yaml", "VLLM_HOST_IP:", "VLLM_OWN: 'yes'\n    VLLM_HOST_IP:")
    cli("serve", folder, "--prepare", "--allow")
    with serving(folder) as served:
        assert named(descendants(served.process.pid), "engine-0.yaml")[0].environ()["VLLM_OWN"] == "yes"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("'{host}'", "0.0.0.0", "must have --host"),
        ("queue_size: 256", "queue_size: many", r"line \d+: queue_size must be"),
        ("file: engine-0.yaml", "file: ../../secret", "engines.0..file"),
        ("engine: vllm", "engine: vlm", "Did you mean vllm"),
        ("format: 1", "format: 2", "A newer Edge Tuner"),
    ],
)
def test_a_mistake_in_the_folder_is_named(folder, old, new, message):
    edit(folder / "deployment.yaml", old, new)
    with pytest.raises(BadInputError, match=message):
        read_folder(folder)


def test_a_deployment_of_format_1_still_serves():
    deployed = read_folder(RELEASED.with_name("deployment-format-1"))
    assert (deployed.deployment.routing.max_inflight, unusual(deployed.specs, deployed.kind)) == (
        6,
        "",
    )
    with serving(deployed.folder) as served:
        assert served.ask("/v1/chat/completions", {"messages": HELLO}).status == 200


def test_cores_that_the_target_lacks_are_named(folder):
    stored = yaml.safe_load((folder / "deployment.yaml").read_text())
    stored["engines"][0]["cores"] = "4000"
    (folder / "deployment.yaml").write_text(yaml.safe_dump(stored))
    assert "not available here: cpu 4000" in cli("serve", folder, status=1).stderr


def test_a_moved_folder_is_prepared_and_then_starts_offline_with_nothing_of_the_first_home(
    tmp_path, monkeypatch
):
    with Hub(write_checkpoint(tmp_path / "hub")) as hub:
        monkeypatch.delenv("HF_HUB_OFFLINE")
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        made = export(tmp_path / "d", "--model", "acme/tiny", "--engine", "vllm")
        assert read_folder(made).deployment.model.revision == "a" * 40
        assert str(tmp_path) not in all_text(made)
        moved = made.rename(tmp_path / "100% $moved")
        assert "--prepare" in cli("serve", moved, status=1).stderr
        assert "systemctl enable --now edge-tuner-tiny.service" in cli("serve", moved, "--prepare").stdout
    verify(moved / "prepared/edge-tuner-tiny.service")
    shutil.rmtree(tmp_path / "hub-cache")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("EDGE_TUNER_HOME", str(tmp_path / "second"))
    with serving(moved, "--logs") as served:
        assert json.loads(served.ask("/v1/chat/completions", {"messages": HELLO}).text)["choices"]
    started = json.loads(next(line for line in served.said if '"arguments"' in line).partition("| ")[2])
    assert started["arguments"][1] == str(moved / "prepared/model")
    assert started["config"].endswith((moved / "engine-0.yaml").read_text())
    (moved / "prepared/model/model.safetensors").write_text("cut")
    assert "--prepare" in cli("serve", moved, status=1).stderr


def test_an_attached_deployment_keeps_a_typed_name_that_is_also_a_bundled_models(tmp_path):
    options = "--endpoint", "http://127.0.0.1:9", "--model", "qwen3-0.6b"
    cli("export", *options, "--format", "folder", "-o", tmp_path / "out")
    order = deployment_order(read_folder(tmp_path / "out"), Settings(), force=False)
    assert order.model_names == ("qwen3-0.6b", "Qwen/Qwen3-0.6B")


def test_an_export_says_which_model_it_leaves_out(tmp_path):
    def said(model):
        options = ("--device", "jetson-orin-nano-8gb", "--model", model, "--format", "folder")
        done = cli("export", *options, "-o", tmp_path / "d")
        return " ".join((done.stdout + done.stderr).split())

    own = write_checkpoint(tmp_path / "own")
    assert f"It does not hold {own}, so" in said(own)
    assert "It does not hold" not in said(TEXT)
