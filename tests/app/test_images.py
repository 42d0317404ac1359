"""An image that was named for one kind of engine is never used for another."""

import pytest
import yaml
from msgspec.structs import replace

from edge_tuner.app.project.setup import set_up_after_change
from edge_tuner.app.project.sources import read_host, resolve_project
from edge_tuner.kinds.table import KINDS
from edge_tuner.machine.local import LOCAL
from edge_tuner.schema.project.project import Project
from tests.support.builders import write_gguf, write_tree
from tests.support.containers import docker
from tests.support.gateway import export
from tests.support.processes import cli

__all__ = ["docker"]
pytestmark = pytest.mark.usefixtures("docker")


@pytest.fixture
def models(tmp_path):
    return {"vllm": "qwen3-0.6b", "omni": "qwen3-tts-0.6b", "llamacpp": str(write_gguf(tmp_path / "m.gguf"))}


def exported_image(folder, *options):
    cli("export", *options, "--format", "folder", "--force", "-o", folder)
    return yaml.safe_load((folder / "deployment.yaml").read_text())["image"]


@pytest.mark.parametrize(("first", "second"), [("vllm", "llamacpp"), ("llamacpp", "vllm"), ("vllm", "omni")])
def test_a_projects_image_stays_with_its_kind_when_another_model_is_typed(tmp_path, models, first, second):
    project = tmp_path / "p.yaml"
    cli("plan", "--device", "agx-orin", "--model", models[first], "--image", "acme/x", "--save", project)
    assert exported_image(tmp_path / "same", project, "--model", models[first]) == "acme/x"
    assert exported_image(tmp_path / "other", project, "--model", models[second]) == ""


def test_a_change_of_model_or_engine_drops_the_image_only_if_the_kind_changes(models):
    def image_after(**change):
        project = replace(Project(model="qwen3-0.6b", image="acme/x"), **change)
        return set_up_after_change(
            project, read_host(LOCAL), resolve_project(project, LOCAL), KINDS["vllm"]
        ).project.image

    assert image_after(model="llama-3.2-1b") == image_after(engine="simulated") == "acme/x"
    assert (
        image_after(model=models["llamacpp"]) == image_after(model=models["llamacpp"], engine="ollama") == ""
    )


def test_the_image_in_the_settings_is_for_its_own_kind_alone(tmp_path, home, models, monkeypatch):
    for variable in ("EDGE_TUNER_VLLM", "EDGE_TUNER_LLAMACPP"):
        monkeypatch.delenv(variable)
    write_tree(home, {"settings.yaml": "images: {llamacpp: acme/x}"})
    assert exported_image(tmp_path / "a", "--model", models["llamacpp"]) == "acme/x"
    assert exported_image(tmp_path / "b", "--model", models["vllm"]) == ""


@pytest.mark.parametrize(
    ("kind", "image", "owner"),
    [
        ("llamacpp", "ghcr.io/nvidia-ai-iot/vllm:latest-jetson-orin", "vLLM"),
        ("vllm", "dustynv/llama_cpp:r36.4.0", "llama.cpp"),
    ],
)
def test_an_image_that_bears_another_engines_name_is_refused(models, kind, image, owner):
    refusal = cli("plan", "--device", "orin-nano", "--model", models[kind], "--image", image, status=2)
    assert f"is an image of {owner}" in refusal.stderr


def test_an_image_without_the_program_is_named_as_the_cause(models):
    refusal = cli("run", "--model", models["llamacpp"], "--image", "acme/x", status=1)
    assert "acme/x has no llama-server. Name an image of llama.cpp." in refusal.stderr


def test_a_deployment_that_was_given_another_engines_image_is_refused(tmp_path, models):
    path = export(tmp_path / "d", "--model", models["llamacpp"], "--image", "acme/x") / "deployment.yaml"
    path.write_text(path.read_text().replace("acme/x", "acme/vllm"))
    assert "is an image of vLLM" in cli("serve", path.parent, "--allow", status=2).stderr
