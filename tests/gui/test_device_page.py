from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication

from edge_tuner.schema.units import GIB
from edge_tuner.storage.devices import own_devices, read_device
from edge_tuner.storage.settings import read_settings
from tests.support.builders import CONFIG, write_checkpoint, write_gguf, write_tree
from tests.support.processes import write_fake_docker, write_fake_vllm
from tests.support.window import click, click_text, pick, said, type_into


def test_sensors_are_read_while_the_page_is_shown(qtbot, window):
    click_text(window.side_bar, "Device")
    qtbot.waitUntil(lambda: dict(window.device_page.sensors.facts)["CPU load"].endswith("%"))


def test_a_profile_shows_its_gpu_and_none_of_this_machines_sensors(qtbot, window):
    click_text(window.side_bar, "Device")
    page = window.device_page
    qtbot.waitUntil(lambda: dict(page.sensors.facts)["CPU load"].endswith("%"))
    pick(qtbot, window, window.top_bar.device, "Jetson Orin Nano")
    assert (list(page.sensors.facts), page.sensors.connect_button.isVisible()) == ([], True)
    assert [gpu.name for gpu in page.core_map.gpus] == [window.document.setup.plan.device.gpu_name]


def test_an_engine_is_chosen_as_a_program_or_an_image_and_shows_its_version(
    qtbot, open_app, answers, tmp_path, monkeypatch
):
    monkeypatch.delenv("EDGE_TUNER_VLLM")
    monkeypatch.setenv("EDGE_TUNER_DOCKER", str(write_fake_docker(tmp_path)))
    window = open_app()
    click_text(window.side_bar, "Device")
    entry = window.device_page.engines.entries["vllm"]
    answers += [program := write_fake_vllm(tmp_path), "missing/image"]
    click(entry.choose)
    qtbot.waitUntil(lambda: entry.state.text() == f"0.1.0 · {program} (from the settings)", timeout=30_000)
    click(entry.image)
    qtbot.waitUntil(lambda: "docker pull missing/image" in entry.problems.text(), timeout=30_000)
    qtbot.waitUntil(
        lambda: (
            not any(
                map(window.document.host_state.checking, window.document.setup.host.installations.values())
            )
        )
    )
    assert read_settings().images == {"vllm": "missing/image"}


def test_a_bundled_device_is_edited_kept_and_exported(qtbot, window, answers, tmp_path):
    pick(qtbot, window, window.top_bar.device, "Jetson Orin Nano")
    click_text(window.side_bar, "Device")
    problems = []

    def fill_in():
        editor = QApplication.activeModalWidget()
        for text in ("lots", "5 GiB"):
            editor.fields["ram_available_bytes"].setText(text)
            click_text(editor, "Save")
            problems.append(editor.problem.text())

    QTimer.singleShot(0, fill_in)
    click_text(window.device_page, "Edit…")
    qtbot.waitUntil(lambda: window.document.setup.plan.device.ram_available_bytes == 5 * GIB)
    assert "Available RAM cannot be 'lots'" in problems[0]
    assert list(own_devices()) == [window.document.project.device]
    answers.append(tmp_path / "out")
    click_text(window.device_page, "Export…")
    qtbot.waitUntil((tmp_path / "out.json").exists)
    assert read_device(tmp_path / "out.json") == window.document.setup.plan.device


def test_another_device_offers_simulation_instead_of_a_real_run(qtbot, window):
    pick(qtbot, window, window.top_bar.engine, "vLLM\t")
    pick(qtbot, window, window.top_bar.device, "DGX Spark")
    click(window.top_bar.run)
    assert ("only be simulated" in said(window.notice_area), window.runner.running) == (True, False)
    type_into(window.plan_page.split.form.rows["engines"], 1)
    assert not window.notice_area.isVisible()  # it was about the plan as it was


def test_the_picker_offers_the_cache_and_a_gguf_file_changes_the_engine(qtbot, open_app, answers, tmp_path):
    for name, architecture in (("chat", "LlamaForCausalLM"), ("pictures", "ViTForImageClassification")):
        repository = write_tree(tmp_path / f"hub-cache/models--acme--{name}", {"refs/main": "abc"})
        write_checkpoint(repository / "snapshots/abc", {**CONFIG, "architectures": [architecture]})
    window = open_app()
    menu = window.top_bar.model.menu()

    def offered():
        menu.aboutToShow.emit()
        return window.top_bar.model.submenus["In the Hugging Face cache"].actions()

    qtbot.waitUntil(lambda: bool(offered()))
    (action,) = offered()
    action.trigger()
    qtbot.waitUntil(lambda: window.top_bar.model.value == "chat")
    pick(qtbot, window, window.top_bar.engine, "vLLM\t")
    answers.append(write_gguf(tmp_path / "m.gguf"))
    pick(qtbot, window, window.top_bar.model, "From a GGUF")
    assert window.top_bar.engine.value == "llama.cpp"
    assert "llama-server" in window.plan_page.export_preview.toPlainText()
