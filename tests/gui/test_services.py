"""Projects with several services in the window."""

import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QDialogButtonBox

from edge_tuner.gui.dialogs.reserving import ReserveDialog
from edge_tuner.schema.units import GIB
from edge_tuner.storage.projects import read_project
from tests.support.window import PATIENCE_MS, click, click_text, command, pick, said, select, type_into


def read_command(qtbot, window, text):
    with qtbot.waitSignal(window.document.reading, check_params_cb=lambda what: not what):
        command(window, text)


@pytest.fixture
def assistant(qtbot, open_app, answers):
    window = open_app()
    window.go_to("Plan")
    pick(qtbot, window, window.top_bar.device, "Raspberry Pi 5")
    answers.append("Discard")
    read_command(qtbot, window, "New voice assistant")
    return window


def cores_of(window):
    uses = window.plan_page.core_map.uses
    return ["+".join(use.name for use in uses[cpu]) for cpu in sorted(uses)]


def test_one_bar_and_one_map_show_every_service_and_the_selected_one_is_edited(
    qtbot, assistant, answers, tmp_path
):
    window, page = assistant, assistant.plan_page
    bar = page.memory.bar
    assert list(dict.fromkeys(part.owner.name for part in bar.segments if part.owner)) == [
        "stt",
        "llm",
        "tts",
    ]
    assert sum(part.size_bytes for part in bar.segments) == window.document.setup.plan.pool.total_bytes
    assert cores_of(window) == ["stt+llm+tts"] * 4
    assert window.top_bar.service.value == "llm"

    box = next(box for part, box in bar.boxes() if part.owner and part.owner.name == "tts")
    QTest.mouseClick(bar, Qt.MouseButton.LeftButton, pos=box.center().toPoint())
    assert "ljspeech" in window.top_bar.model.value.lower()
    assert not window.document.modified
    type_into(page.split.form.rows["engines"], 2)
    answers.append(tmp_path / "assistant.edgetuner")
    command(window, "^Save$")
    saved = read_project(tmp_path / "assistant.edgetuner")
    assert [service.tuning.engines for service in saved.services.values()] == [1, 1, 2]

    click(page.services.buttons[0])
    command(window, "Undo")
    assert (window.document.service, window.document.project.tuning.engines) == ("tts", 1)


def test_the_slider_splits_the_cores_and_another_device_keeps_the_services(qtbot, assistant):
    window, card = assistant, assistant.plan_page.services
    QTest.keyClick(card.sliders[1].slider, Qt.Key.Key_Left)
    assert cores_of(window) == ["llm", "tts", "tts", "stt"]
    assert card.sliders[1].reading.text() == "1 : 2"
    click(card.sliders[1].reset)
    assert cores_of(window) == ["llm", "llm", "tts", "stt"]

    pick(qtbot, window, window.top_bar.device, "Jetson Orin Nano")
    assert {setup.plan.device.title for setup in window.document.services.services.values()} == {
        "Jetson Orin Nano 8GB"
    }


def test_a_remedy_for_another_service_is_a_button(assistant):
    window, page = assistant, assistant.plan_page
    type_into(page.split.form.rows["engines"], 8)
    click(page.services.buttons[0])
    assert "not fit" in window.top_bar.verdict.text()
    click_text(page, page.notice_area.notices[0].actions[0].text)
    assert window.document.whole.fits
    assert window.document.whole.project.services["llm"].tuning.engines < 8


def test_a_headroom_that_is_set_for_one_service_is_that_of_all(qtbot, assistant):
    window, page = assistant, assistant.plan_page
    pick(qtbot, window, window.top_bar.device, "Jetson Orin Nano")
    headroom = page.class_table.form.rows["headroom_bytes"]
    type_into(headroom, 2)
    click(page.services.buttons[2])
    assert headroom.editor.value() == 2
    type_into(headroom, 1.75)
    assert {
        setup.inputs.constants.headroom_bytes for setup in window.document.services.services.values()
    } == {1.75 * GIB}
    click(headroom.reset)
    assert (headroom.editor.value(), window.document.whole.project.class_table) == (3, {})


def test_services_are_added_renamed_and_removed_until_one_model_is_left(qtbot, window, answers):
    window.go_to("Plan")
    card = window.plan_page.services
    one_model = window.document.project
    for_services = (card, window.top_bar.service, window.plan_page.memory.reserve)
    assert not any(control.isVisible() for control in for_services)

    read_command(qtbot, window, "Text to speech")
    assert (window.document.service, card.pipeline.currentText()) == ("tts", "llm → tts")
    answers.append("llm")
    read_command(qtbot, window, "Rename the service")
    assert "There is a service llm already" in said(window.notice_area)
    answers.append("voice")
    read_command(qtbot, window, "Rename the service")
    assert window.document.whole.project.pipeline == ("llm", "voice")
    select(card.pipeline, "None")
    assert window.document.whole.project.pipeline == ()

    read_command(qtbot, window, "Remove the service")
    assert window.document.whole.project == one_model
    assert not card.isVisible()


def test_memory_is_reserved_by_name_in_a_project_with_one_model(window):
    window.go_to("Plan")
    command(window, "Reserve memory")
    dialog = window.findChild(ReserveDialog)
    ok = dialog.findChild(QDialogButtonBox).button(QDialogButtonBox.StandardButton.Ok)
    click(ok)
    assert "needs a name" in said(dialog.notice_area)
    dialog.rows[0].name.setText("<b>Frigate")
    dialog.rows[0].editor.setValue(0.25)
    click(ok)
    assert window.document.project.reserved == {"<b>Frigate": GIB // 4}
    assert ("<b>Frigate", GIB // 4) in [
        (part.names[0], part.size_bytes) for part in window.plan_page.memory.bar.segments
    ]


def test_an_opened_file_asks_for_what_one_service_names_and_simulates_all(qtbot, window, tmp_path):
    path = tmp_path / "theirs.yaml"
    path.write_text(
        "format: 2\nservices:\n  llm: {model: qwen2.5-0.5b-instruct-q4_k_m, engine: simulated}\n"
        "  ears: {model: whisper-tiny, endpoints: ['tcp://127.0.0.1:9']}\n"
        "  voice: {model: piper-en_US-ljspeech-medium, engine: piper}\n"
    )
    window.go_to("Plan")
    window.opener.open(path)
    qtbot.waitUntil(lambda: window.document.path == path)
    page = window.plan_page
    assert "needs your consent (ears)" in window.top_bar.verdict.text()
    assert not window.launcher.may_start()
    click_text(page, "Allow")
    assert (window.document.service, window.document.whole.missing_consents) == ("ears", ())

    assert "Service voice:" in said(page.notice_area)
    click_text(page, "Simulate")
    qtbot.waitUntil(lambda: all(setup.simulated for setup in window.document.services.services.values()))
    assert window.launcher.may_start()


def test_a_new_assistant_never_shows_the_last_projects_figures_or_goal(qtbot, window):
    window.go_to("Plan")
    card = window.plan_page.prediction
    qtbot.waitUntil(lambda: card.forecast is not None, timeout=PATIENCE_MS)
    goals = window.page("Tune").goal.form.rows["goal"].editor
    window.go_to("Tune")
    qtbot.waitUntil(lambda: goals.currentText() == "Lowest TTFB")
    read_command(qtbot, window, "New voice assistant")
    qtbot.waitUntil(lambda: goals.currentText() == "Shortest wait")
    card.refresh()
    assert {figure.likeliest.text() for figure in card.figures.values()} == {"–"}


def test_services_that_are_alike_share_a_line_about_their_calibration(qtbot, assistant):
    assistant.go_to("Tune")
    text = assistant.page("Tune").calibration.text.text
    qtbot.waitUntil(lambda: text().startswith("stt, llm, tts: Not calibrated."))
    assert "\n" not in text()
