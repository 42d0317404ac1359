"""The Export menu: its entries, the options that it asks for, and the next steps."""

import pytest
from PySide6.QtWidgets import QApplication, QDialog

from edge_tuner.app.deploying.exports import EXPORTS
from edge_tuner.deploy.folder import read_deployment
from edge_tuner.deploy.targets.table import TARGETS
from edge_tuner.gui.dialogs.shipping.next_steps import CommandBox, NextStepsDialog
from edge_tuner.gui.dialogs.shipping.options import OptionsDialog
from edge_tuner.storage.files.document import to_yaml
from tests.support.window import PATIENCE_MS, click, click_text, export, said

IMAGE = "registry.test/edge-tuner:1"
CHAT = {"device": "orin-nano", "model": "qwen2.5-1.5b-instruct-q4_k_m", "tuning": {"engines": 1}}
ASSISTANT = {
    "format": 2,
    "device": "orin-nano",
    "services": {
        "stt": {"model": "whisper-tiny"},
        "llm": {"model": CHAT["model"]},
        "tts": {"model": "piper-en_US-ljspeech-medium"},
    },
    "pipeline": ["stt", "llm", "tts"],
    "workload": {"source": "voice-commands"},
}


@pytest.fixture
def open_project(qtbot, open_app, tmp_path):
    def open_project(content):
        (path := tmp_path / "kiosk.edgetuner").write_text(to_yaml(content))
        window = open_app(path)
        qtbot.waitUntil(lambda: window.document.path == path, timeout=PATIENCE_MS)
        return window

    return open_project


def choose(window, format_name):
    entries = window.top_bar.other_exports.menu().actions()
    (entry,) = (entry for entry in entries if entry.text().startswith(f"{EXPORTS[format_name].label}…"))
    entry.trigger()


def open_dialog(window, kind=QDialog):
    return next((dialog for dialog in window.findChildren(kind) if dialog.isVisible()), None)


def finish(qtbot, window, folder, answers, *more_answers):
    """Takes the options as they are, and returns the dialog of the next steps."""
    answers += [folder, *more_answers]
    export(qtbot, window, lambda: click_text(open_dialog(window, OptionsDialog), "Choose a folder…"))
    return open_dialog(window, NextStepsDialog)


def test_every_export_says_what_it_is_for():
    for name, entry in EXPORTS.items():
        assert (0 < len(entry.gist) < 45, entry.purpose.endswith(".")) == (True, True), name


def test_the_plain_files_need_no_dialog(qtbot, window, answers, tmp_path):
    for name, target in (("overrides", tmp_path), ("class-table", tmp_path / "table")):
        answers.append(target)
        export(qtbot, window, lambda name=name: choose(window, name))
        assert ("Wrote" in said(window.notice_area), open_dialog(window)) == (True, None)
    assert {"engine-0.json", "engine-1.json", "table.yaml"} <= {path.name for path in tmp_path.iterdir()}


def test_a_pipeline_is_exported_whole_for_every_target(qtbot, open_project, answers, tmp_path):
    window = open_project(ASSISTANT)
    for name, target in TARGETS.items():
        if target.options:
            choose(window, name)
            options = open_dialog(window, OptionsDialog)
            assert (options.lan_wyoming.isVisible(), options.gateway_image.isVisible()) == (True, True)
            steps = finish(qtbot, window, tmp_path / name, answers)
        else:
            answers.append(tmp_path / name)
            export(qtbot, window, lambda name=name: choose(window, name))
            steps = open_dialog(window, NextStepsDialog)
        assert steps, said(window.notice_area)
        assert list(read_deployment(tmp_path / name / "deployment").services) == ["stt", "llm", "tts"]
        steps.accept()


def test_the_image_is_asked_for_and_used_only_where_the_gateway_runs(qtbot, open_project, answers, tmp_path):
    window = open_project(CHAT)
    choose(window, "compose")
    options = open_dialog(window, OptionsDialog)
    assert (options.gateway_image.isVisible(), options.lan_wyoming.isVisible()) == (False, False)
    options.lan.setChecked(True)
    options.gateway_image.setText("--privileged")
    click_text(options, "Choose a folder…")
    assert "not the name of a container image" in options.problem.text()
    options.gateway_image.setText(IMAGE)
    finish(qtbot, window, tmp_path / "out", answers).accept()
    assert IMAGE in (tmp_path / "out/compose.yaml").read_text()

    choose(window, "compose")
    options = open_dialog(window, OptionsDialog)
    assert (options.gateway_image.text(), options.lan.isChecked()) == (IMAGE, False)
    assert finish(qtbot, window, tmp_path / "out", answers, None) is None
    assert IMAGE in (tmp_path / "out/compose.yaml").read_text()

    choose(window, "compose")
    finish(qtbot, window, tmp_path / "out", answers, "Replace")
    assert IMAGE not in (tmp_path / "out/compose.yaml").read_text()


def test_the_next_steps_are_copied_and_lead_to_the_check(qtbot, open_project, answers, tmp_path):
    window = open_project(CHAT)
    choose(window, "compose")
    steps = finish(qtbot, window, tmp_path / "out", answers)
    start = next(box for box in steps.findChildren(CommandBox) if "compose up" in box.command)
    click(start.copy_button)
    assert QApplication.clipboard().text() == start.toPlainText()
    click(steps.check)
    form = window.exports.check_dialog.form
    qtbot.waitUntil(lambda: form.standard is not None, timeout=PATIENCE_MS)
    assert form.folder.text() == str(tmp_path / "out")
