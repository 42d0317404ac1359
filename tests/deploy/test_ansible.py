"""The Ansible export, and the two programs that its playbook runs. tests/real runs the playbook itself."""

import getpass
import hashlib
import json
import os
import shutil
import zipfile
from pathlib import Path
from types import ModuleType

import msgspec
import pytest
import yaml

from edge_tuner.deploy.folder import read_deployment
from edge_tuner.deploy.unit import FLEET_UNIT
from edge_tuner.machine.deployments.fleet.staging import stage
from edge_tuner.machine.deployments.fleet.versions import Order, prune
from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.storage.fingerprint import STAMP, fingerprint
from tests.deploy.test_deployment import verify
from tests.deploy.test_unit import setting
from tests.support.builders import write_checkpoint
from tests.support.containers import ARM_DIGEST, docker
from tests.support.hub import put_in_cache
from tests.support.processes import cli, write_fake_vllm
from tests.support.servers import Hub

__all__ = ["docker"]

AWKWARD = "{{ 7 * 6 }} {% if %} $HOME"


class Export:
    """An exported folder, with its program for the control machine loaded from there."""

    def __init__(self, folder, *options):
        self.said = cli("export", *options, "--format", "ansible", "-o", folder).stdout
        self.folder = folder
        self.root = folder.with_name("device")
        self.files = folder / "roles/edge_tuner/files"
        self.manifest = json.loads((self.files / "export.json").read_text())
        self.control = ModuleType("on_control")
        self.control.__file__ = self.files / "on_control.py"
        exec(self.control.__file__.read_text(), vars(self.control))  # An import would leave bytecode there.

    def survey(self, **choices):
        usual = {
            "root": str(self.root),
            "user": getpass.getuser(),
            "python": "3.10.12",
            "machine": "aarch64",
            "bits": "64",
            "host": "127.0.0.1",
            "port": 8000,
            "key_file": "",
            "key_is_one_word": True,
            "endpoint": "",
            "serve_options": [],
            "provided": "..",
            "models_from": "hub",
            "programs": {},
        }
        return self.control.survey(self.manifest, usual | choices)

    def pack(self, order, *, with_app=False):
        return self.control.pack(self.manifest, {"order": order, "downloads": "got", "with_app": with_app})

    def stage(self, **choices):
        """Does what the playbook does up to the trial, and returns the version's folder."""
        answer = self.survey(**choices)
        order = msgspec.convert(answer, Order)
        (self.root / order.app).mkdir(parents=True, exist_ok=True)
        (self.root / "sent").mkdir(exist_ok=True)
        for file in self.pack(answer)["files"]:
            shutil.copy(file["path"], order.sent(file["name"]))
        variables = dict(os.environ)
        umask = os.umask(0o022)
        try:
            stage(order, lambda _text: None)
        finally:
            os.umask(umask)
            os.environ.clear()
            os.environ.update(variables)
        return order.folder


@pytest.fixture
def vllm(tmp_path, monkeypatch, home):
    monkeypatch.setenv("EDGE_TUNER_VLLM", str(write_fake_vllm(tmp_path)))


@pytest.fixture
def local(tmp_path, vllm):
    return Export(tmp_path / "out", "--model", write_checkpoint(tmp_path / AWKWARD))


def modules_in(tasks):
    for task in tasks:
        yield from (key for key in task if "." in key)
        for part in ("tasks", "block", "rescue"):
            yield from modules_in(task.get(part, ()))


def test_an_export_has_this_build_and_nothing_of_the_user_that_ansible_would_read(local, tmp_path):
    with zipfile.ZipFile(local.files / "edge-tuner.zip") as app:
        assert app.read(f"edge_tuner/{STAMP}").decode() == local.manifest["build"] == fingerprint()
    contents = {path: path.read_bytes() for path in local.folder.rglob("*") if path.is_file()}
    assert not [path for path, content in contents.items() if bytes(tmp_path) in content]
    read_by_ansible = [*local.folder.glob("*.yaml"), *local.folder.glob("roles/**/*.yaml")]
    assert not [path for path in read_by_ansible if b"7 * 6" in contents[path]]
    tasks = [local.folder / "playbook.yaml", *local.folder.glob("roles/*/tasks/*.yaml")]
    modules = {module for path in tasks for module in modules_in(yaml.safe_load(contents[path]))}
    assert {module.rpartition(".")[0] for module in modules} == {"ansible.builtin"}
    assert str(tmp_path / AWKWARD) in local.said

    root = yaml.safe_load((local.folder / "roles/edge_tuner/vars/main.yaml").read_text())["edge_tuner_root"]
    model = read_deployment(local.folder / "deployment").services[""].plan.model
    assert model.folder == f"{root}/provided/{AWKWARD}"
    for python in ("3.10", "3.14"):
        for machine in ("aarch64", "x86_64"):
            wheels = local.manifest["libraries"][f"{python}-{machine}"]["wheels"]
            (numpy,) = (name for name in wheels if name.startswith("numpy-"))
            assert f"cp{python.replace('.', '')}" in numpy
            assert machine in numpy
    Export(local.folder, "--model", tmp_path / AWKWARD)  # A new export may replace it.


def test_a_version_changes_with_what_is_served_and_with_nothing_else(local, tmp_path):
    first = local.survey()["version"]
    (local.folder / "deployment/left-over.yaml").write_text("From an earlier export.")
    shutil.copytree(tmp_path / AWKWARD, tmp_path / "elsewhere" / AWKWARD)
    assert local.survey(provided=str(tmp_path / "elsewhere"))["version"] == first

    changes = [
        {"port": 8001},
        {"python": "3.12.3"},
        {"key_file": "/key"},
        {"programs": {"EDGE_TUNER_X": "x"}},
    ]
    versions = [first, *(local.survey(**change)["version"] for change in changes)]
    for path in (tmp_path / AWKWARD / "tokenizer.json", local.folder / "deployment/deployment.yaml"):
        path.write_text(f"{path.read_text()}\n")
        versions.append(local.survey()["version"])
    assert len(set(versions)) == 7


def test_a_wrong_variable_is_named_before_a_device_is_touched(local):
    for choices, message in [
        ({"host": "0.0.0.0"}, "needs edge_tuner_api_key"),
        ({"key_is_one_word": False}, "one word"),
        ({"port": "eighty"}, "edge_tuner_port must be"),
        ({"serve_options": "--logs"}, "must be a list"),
        ({"serve_options": ["--tls-cert", "c"]}, "set edge_tuner_endpoint"),
        ({"models_from": "usb"}, "hub or control"),
        ({"provided": "nowhere"}, "set edge_tuner_provided"),
        ({"python": "3.8.10"}, "has Python 3.8"),
        ({"bits": "32"}, "32-bit"),
    ]:
        with pytest.raises(local.control.RefusedError, match=message):
            local.survey(**choices)
    assert local.survey(host="::", key_file="/key")["endpoint"] == "http://[::1]:8000"


def test_a_plan_for_another_system_is_refused(tmp_path):
    done = cli("export", "--device", "apple-m2-16gb", "--format", "ansible", "-o", tmp_path, status=2)
    assert "needs Linux with systemd" in done.stderr


def test_a_library_that_does_not_match_its_hash_is_fetched_again(local, monkeypatch):
    wheel = local.folder / "got/wheels/small-1-py3-none-any.whl"
    wheel.parent.mkdir(parents=True)
    requirement = f"small==1 --hash=sha256:{hashlib.sha256(b'whole').hexdigest()}"
    local.manifest["libraries"]["3.10-aarch64"]["wheels"] = {wheel.name: requirement}
    asked = []

    def pip(arguments):
        asked.append(Path(arguments[-3]).read_text())
        Path(arguments[-1], wheel.name).write_bytes(b"whole")

    monkeypatch.setattr(local.control, "_run_pip", pip)
    wheel.write_bytes(b"cut")
    packed = local.pack(local.survey(), with_app=True)
    assert local.pack(local.survey(), with_app=True) == packed
    assert asked == [requirement]
    assert b"\nwholePK" in (local.folder / "got/packed" / packed["app"]).read_bytes()


def test_versions_share_their_files_and_only_two_are_kept(local, tmp_path):
    origin = '--allow-origin=https://a.example/%i $HOME "x"'
    good = local.stage(serve_options=[origin])
    unit = (good / FLEET_UNIT).read_text()
    assert unit.startswith(f"# Version: {good.name}\n# Endpoint: http://127.0.0.1:8000\n")
    assert setting(unit, "ExecStart")[0].endswith(r' "--allow-origin=https://a.example/%%i $$HOME \"x\""')
    assert setting(unit, "ExecStartPre")[0].endswith(f"{good}/provided {local.root}/provided")
    program = next(local.root.glob("apps/*")) / "current/bin/edge-tuner"
    program.parent.mkdir(parents=True)
    program.symlink_to("/bin/true")
    verify(good / FLEET_UNIT)

    tokenizer = tmp_path / AWKWARD / "tokenizer.json"
    tokenizer.write_text('{"second": 2}')
    second = local.stage(python="3.11.2")
    os.utime(second / "uses.txt", (0, 0))
    tokenizer.write_text('{"third": 3}')
    third = local.stage()
    weights = f"provided/{AWKWARD}/model.safetensors"
    assert (good / weights).samefile(third / weights)
    assert (good / weights).with_name(tokenizer.name).read_text() == "{}"

    removed = prune(local.root, good.name)
    assert [path.parent.name for path in removed] == ["versions", "apps", "sent"]
    assert set(local.root.glob("versions/*")) == {good, third}
    assert program.exists()
    assert prune(local.root, good.name) == []


@pytest.mark.usefixtures("vllm")
def test_a_hub_model_is_downloaded_once_or_sent_from_the_control_machine(tmp_path, monkeypatch):
    weights = "deployment/prepared/model/model.safetensors"
    with Hub(write_checkpoint(tmp_path / "hub")) as hub:
        monkeypatch.delenv("HF_HUB_OFFLINE")
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        export = Export(tmp_path / "out", "--model", "acme/tiny", "--engine", "vllm")
        first = export.stage()
    assert (export.stage(port=8001) / weights).samefile(first / weights)

    shutil.rmtree(export.root)
    with pytest.raises(export.control.RefusedError, match=f"hf download acme/tiny --revision {'a' * 40}"):
        export.survey(models_from="control")
    shutil.rmtree(tmp_path / "hub-cache")  # which has only what planning read
    put_in_cache(tmp_path / "hub-cache", "acme/tiny", tmp_path / "hub", "a" * 40)
    assert export.stage(models_from="control") == first
    assert (first / weights).read_bytes() == (tmp_path / "hub/model.safetensors").read_bytes()


def test_an_image_is_pulled_and_kept_and_a_missing_program_is_explained(docker, local, tmp_path, monkeypatch):
    image = f"ghcr.io/maker/vllm@{ARM_DIGEST}"
    monkeypatch.delenv("EDGE_TUNER_VLLM")
    with pytest.raises(EdgeTunerError, match=r"(?s)vLLM is not on this device.*edge_tuner_engine_archive"):
        local.stage()
    deployment = local.folder / "deployment/deployment.yaml"
    deployment.write_text(deployment.read_text().replace("image: ''", f"image: {image}"))
    unit = (local.stage() / FLEET_UNIT).read_text()
    assert docker.last("pull") == ["pull", image]
    assert docker.images() == [["ghcr.io/maker/vllm:edge-tuner-aaaaaaaaaaaa"]]
    assert setting(unit, "After") == ["network.target docker.service"]
