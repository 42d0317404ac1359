"""The pages show what the chosen kind declares: its settings, its stored models and its file."""

import hashlib
import json

import pytest

from edge_tuner.gui.commands.fixes import real_engine_actions
from tests.support.builders import write_gguf
from tests.support.hub import write_model
from tests.support.window import export, pick, select


def write_blob(store, content, layer_type):
    digest = hashlib.sha256(content).hexdigest()
    (store / "blobs").mkdir(parents=True, exist_ok=True)
    (store / "blobs" / f"sha256-{digest}").write_bytes(content)
    return {"mediaType": layer_type, "digest": f"sha256:{digest}", "size": len(content)}


@pytest.fixture
def stored_kiosk(tmp_path, monkeypatch):
    store = tmp_path / "store"
    weights = write_gguf(tmp_path / "kiosk.gguf").read_bytes()
    manifest = {
        "config": write_blob(store, b"{}", "application/vnd.docker.container.image.v1+json"),
        "layers": [write_blob(store, weights, "application/vnd.ollama.image.model")],
    }
    path = store / "manifests/registry.ollama.ai/library/kiosk/latest"
    path.parent.mkdir(parents=True)
    path.write_text(json.dumps(manifest))
    monkeypatch.setenv("OLLAMA_MODELS", str(store))


@pytest.fixture
def on_ollama(qtbot, window, answers, tmp_path):
    answers.append(write_gguf(tmp_path / "small.gguf"))
    pick(qtbot, window, window.top_bar.model, "From a GGUF file")
    pick(qtbot, window, window.top_bar.engine, "Ollama")
    return window


def choose_stored_kiosk(qtbot, window):
    picker = window.top_bar.model

    def is_listed():
        picker.menu().aboutToShow.emit()
        return "Stored by Ollama" in picker.submenus

    qtbot.waitUntil(is_listed)
    (action,) = picker.submenus["Stored by Ollama"].actions()
    action.trigger()
    qtbot.waitUntil(lambda: picker.value == "kiosk")


@pytest.fixture
def installed_ollama(tmp_path, monkeypatch):
    program = tmp_path / "ollama"
    program.write_text("#!/bin/sh\necho 'Warning: client version is 0.24.0'\n")
    program.chmod(0o755)
    monkeypatch.setenv("EDGE_TUNER_OLLAMA", str(program))


def test_an_installed_engine_is_reached_from_a_model_that_it_cannot_load(
    qtbot, installed_ollama, window, answers, tmp_path
):
    picker = window.top_bar.engine
    picker.menu().aboutToShow.emit()
    answers.append(write_gguf(tmp_path / "small.gguf"))
    picker.submenus["Ollama, with another model"].actions()[-1].trigger()
    qtbot.waitUntil(lambda: picker.value == "Ollama")
    assert window.top_bar.model.value == "small"


def test_a_simulation_offers_any_installed_engine_for_its_model(
    qtbot, installed_ollama, window, answers, tmp_path
):
    pick(qtbot, window, window.top_bar.engine, "Simulated")
    answers.append(write_gguf(tmp_path / "small.gguf"))
    pick(qtbot, window, window.top_bar.model, "From a GGUF file")
    assert window.document.setup.kind.name == "llamacpp"
    assert [action.text for action in real_engine_actions(window, window.document)] == ["Use Ollama"]


def test_a_stored_model_takes_its_engine_where_that_is_installed(
    qtbot, stored_kiosk, installed_ollama, window
):
    window.document.choose_engine("simulated")
    qtbot.waitUntil(lambda: window.document.project.engine == "simulated")
    choose_stored_kiosk(qtbot, window)
    assert window.top_bar.engine.value == "Ollama"


def test_a_stored_model_can_be_planned_without_its_engine(qtbot, stored_kiosk, window):
    choose_stored_kiosk(qtbot, window)
    assert window.document.setup.simulated


def test_the_model_menu_offers_the_models_of_lm_studio(qtbot, open_app, tmp_path, monkeypatch):
    path = write_model(tmp_path / "studio/models/acme/Tiny-GGUF/Tiny-Q4_K_M.gguf")
    monkeypatch.setenv("LMSTUDIO_HOME", str(tmp_path / "studio"))
    window = open_app()
    picker = window.top_bar.model
    qtbot.waitUntil(lambda: picker.menu().aboutToShow.emit() and "Stored by LM Studio" in picker.submenus)
    (entry,) = picker.submenus["Stored by LM Studio"].actions()
    assert entry.text().startswith("Tiny Q4_K_M")
    entry.trigger()
    qtbot.waitUntil(lambda: window.document.project.model == str(path))


def test_a_kinds_own_setting_shows_only_for_that_kind(qtbot, on_ollama):
    window = on_ollama
    row = window.plan_page.fitting.rows["flash_attention"]
    assert row.isVisible()
    select(row.editor, "Off")
    assert "OLLAMA_FLASH_ATTENTION=0" in window.plan_page.export_preview.toPlainText()
    window.go_to("Tune")
    hold = window.page("Tune").hold.boxes["flash_attention"]
    assert hold.isVisible()
    pick(qtbot, window, window.top_bar.engine, "llama.cpp")
    assert not hold.isVisible()
    window.go_to("Plan")
    assert not row.isVisible()


def test_the_simulated_engine_imitates_the_kind_that_was_chosen(qtbot, on_ollama):
    pick(qtbot, on_ollama, on_ollama.top_bar.engine, "Simulated")
    assert on_ollama.document.setup.kind.name == "ollama"


def test_the_export_button_writes_the_kinds_own_file(qtbot, on_ollama, answers, tmp_path):
    window = on_ollama
    window.document.edit(engines=1)
    assert "Modelfile" in window.top_bar.export.text()
    answers.append(tmp_path / "engine-0.Modelfile")
    export(qtbot, window)
    assert (tmp_path / "engine-0.Modelfile").read_text() == window.plan_page.export_preview.toPlainText()
