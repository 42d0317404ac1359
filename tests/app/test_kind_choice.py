"""What the user is told when a project's engine cannot be chosen, and what each kind says for itself."""

import pytest

from edge_tuner.app.project.setup import set_up
from edge_tuner.app.project.sources import read_host, resolve_project
from edge_tuner.kinds.table import KINDS
from edge_tuner.machine.local import LOCAL
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.project.project import Project
from edge_tuner.schema.units import GIB
from edge_tuner.storage.profiles import bundled_models
from tests.support.builders import cpu_device, gpu_device, jetson, write_gguf
from tests.support.ollama_store import store_model

pytestmark = pytest.mark.usefixtures("home")


def planned(**fields):
    project = Project(**fields)
    return set_up(project, read_host(LOCAL, cpu_device()), resolve_project(project, LOCAL))


def test_an_engine_that_cannot_serve_the_default_model_asks_for_one():
    with pytest.raises(BadInputError, match=r"when none is named\. Name a GGUF file as the model, or use"):
        planned(engine="ollama")


def test_an_engine_without_a_model_offers_those_in_its_store(tmp_path, monkeypatch):
    monkeypatch.setenv("OLLAMA_MODELS", str(tmp_path / "store"))
    store_model(
        tmp_path / "store", "registry.ollama.ai/library/kiosk/latest", write_gguf(tmp_path / "kiosk.gguf")
    )
    with pytest.raises(BadInputError, match="Its own store has ollama:kiosk"):
        planned(engine="ollama")


def test_an_empty_model_is_said_to_be_missing():
    with pytest.raises(BadInputError, match="No model is named"):
        planned(engine="ollama", model="")


def test_an_unknown_engine_to_imitate_is_refused_with_the_nearest_name():
    with pytest.raises(BadInputError, match=r"simulates: there is no engine 'olama'.* Did you mean ollama\?"):
        planned(engine="simulated", simulates="olama")


def test_an_engine_to_imitate_gives_way_where_it_does_not_serve_the_model():
    assert planned(engine="simulated", simulates="ollama").kind.name == "vllm"


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_a_kind_knows_whether_its_install_command_fetches_an_image(kind):
    devices = [
        cpu_device(host_os="linux"),
        cpu_device(host_os="windows"),
        gpu_device(8 * GIB, host_os="linux"),
        jetson(8 * GIB, host_os="linux", system_release="JetPack 6.2"),
    ]
    for device in devices:
        fetches_image = kind.install_command(device).startswith(("docker pull", "jetson-containers"))
        assert kind.is_installed_as_image(device) == fetches_image


@pytest.mark.parametrize("name", bundled_models())
def test_a_bundled_model_gets_a_kind_with_as_many_stages_as_it_has(name):
    setup = planned(model=name)
    assert setup.kind.stages == len(setup.plan.model.stages)
