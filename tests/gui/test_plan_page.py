import pytest
import yaml
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import (
    QAbstractButton,
    QAbstractSlider,
    QAbstractSpinBox,
    QComboBox,
    QLabel,
    QScrollBar,
)

from edge_tuner.app.project.edits import constants_of, default_value
from edge_tuner.gui.shell.theme import colors
from edge_tuner.gui.widgets.tunable_form import SliderRow
from edge_tuner.schema.project.class_table import HARDWARE_CLASSES
from edge_tuner.schema.project.project import CONSTANTS
from edge_tuner.schema.units import GIB
from edge_tuner.storage.projects import read_project
from tests.support.builders import hybrid_laptop, write_checkpoint, write_device, write_gguf
from tests.support.processes import cli
from tests.support.window import click, click_text, command, export, pick, said, select, type_into


@pytest.fixture
def page(qtbot, window, answers, tmp_path):
    answers.append(write_device(tmp_path / "laptop.json", hybrid_laptop()))
    pick(qtbot, window, window.top_bar.device, "Import")
    qtbot.waitUntil(lambda: window.document.setup.resolved.other_device is not None)
    return window.plan_page


def marked(page):
    lines = page.export_preview.toPlainText().splitlines()
    return [
        lines[number].strip() for number in page.export_preview.marked if not lines[number].startswith("#")
    ]


def fitted(page, setting):
    return next(
        page.overrides.item(row, 2).text()
        for row in range(page.overrides.rowCount())
        if page.overrides.item(row, 0).text() == setting
    )


def test_it_opens_on_an_example_that_fits_in_a_small_screen(window):
    assert "Fits" in window.top_bar.verdict.text()
    assert (window.top_bar.engine.value, window.document.modified) == ("Simulated", False)
    assert window.minimumSizeHint().width() <= 1280
    assert window.minimumSizeHint().height() <= 660


def test_a_constant_changes_the_bar_the_table_and_the_marked_lines(window, page):
    kv_before = page.memory.bar.segments[2].size_bytes
    type_into(page.class_table.form.rows["max_num_seqs"], 4)
    assert page.memory.bar.segments[2].size_bytes == kv_before * 65 // 33
    assert fitted(page, "Users per engine") == "4"
    assert marked(page) == ["max-num-seqs: 4", "kv-cache-memory-bytes: 383385600"]
    assert page.export_preview.toPlainText() == window.document.setup.native_file(0)


def test_the_three_sliders_move_cores(qtbot, window, page):
    pick(qtbot, window, window.top_bar.model, "Qwen3-TTS 0.6B")
    sliders = page.split.sliders
    for key, direction in (
        ("max_cpus", Qt.Key.Key_Right),
        ("cpu_share_engine0", Qt.Key.Key_Right),
        ("cpu_share_stage0", Qt.Key.Key_Right),
    ):
        QTest.keyClick(sliders[key].slider, direction)
    assert [row.reading.text() for row in sliders.values()] == ["7 of 14", "5 : 2", "4 : 1"]
    assert marked(page) == ["VLLM_CPU_OMP_THREADS_BIND: 0,2,4,6", "VLLM_CPU_OMP_THREADS_BIND: '8'"]
    assert page.core_map.uses[12] == [(1, 1, "decoder")]
    assert page.export_preview.toPlainText() == window.document.setup.native_file(0)
    QTest.keyClick(sliders["cpu_share_stage0"].slider, Qt.Key.Key_End)
    assert sliders["cpu_share_stage0"].slider.value() == 4  # the decoder keeps a core


def test_one_drag_is_one_step_to_undo(window, page):
    row = page.split.sliders["max_cpus"]
    row.slider.setSliderDown(True)
    for position in (7, 8, 9):
        row.slider.setValue(position)
    row.slider.setSliderDown(False)
    command(window, "^Undo$")
    assert row.reading.text() == "6 of 14"
    command(window, "^Redo$")
    assert row.reading.text() == "9 of 14"


def test_undo_works_from_inside_a_number(window, page):
    field = page.class_table.form.rows["headroom_bytes"]
    type_into(field, "2,5")
    assert constants_of(window.document.project, "x86_cpu").headroom_bytes == 2.5 * GIB
    QTest.keyClick(field.editor, Qt.Key.Key_Z, Qt.KeyboardModifier.ControlModifier)
    assert window.document.project.class_table == {}


def test_a_click_uses_or_spares_a_core(page):
    for core in ((0, 1), (19,)):
        QTest.mouseClick(
            page.core_map, Qt.MouseButton.LeftButton, pos=page.core_map.tiles[core].center().toPoint()
        )
    assert sorted(page.core_map.uses) == [2, 4, 6, 8, 10, 19]
    click(page.split.sliders["max_cpus"].reset)
    assert sorted(page.core_map.uses) == [0, 2, 4, 6, 8, 10]


def test_all_constants_of_all_classes_are_edited_saved_and_reset(window, page, answers, tmp_path):
    table = page.class_table
    assert "has only one stage" in table.form.rows["chunk_min_frames"].toolTip()
    assert not table.form.rows["chunk_min_frames"].editor.isEnabled()
    table.unlock.click()
    for name in HARDWARE_CLASSES:
        select(table.classes, name)
        for key, row in table.form.rows.items():
            assert key in row.toolTip()
            control = row.slider if isinstance(row, SliderRow) else row.editor
            QTest.keyClick(control, Qt.Key.Key_Space if CONSTANTS[key].value_type is bool else Qt.Key.Key_Up)
    answers.append(tmp_path / "p")
    command(window, "^Save$")
    stored = read_project(tmp_path / "p.edgetuner")
    assert {name: set(edits) for name, edits in stored.class_table.items()} == {
        name: set(CONSTANTS) for name in HARDWARE_CLASSES
    }
    click(table.form.rows["max_num_seqs"].reset)
    assert constants_of(window.document.project, "npu_phone").max_num_seqs == default_value(
        "npu_phone", "max_num_seqs"
    )
    click(table.reset)
    assert set(window.document.project.class_table) == set(HARDWARE_CLASSES) - {"npu_phone"}


def test_a_remedy_button_makes_the_plan_fit(window, page):
    type_into(page.split.form.rows["engines"], 16)
    type_into(page.class_table.form.rows["headroom_bytes"], 3)
    assert "Does not fit" in window.top_bar.verdict.text()
    click_text(
        page.notice_area,
        next(offer.text for offer in page.notice_area.notices[0].actions if "engines" in offer.text),
    )
    assert window.document.setup.plan.fits


def test_the_export_button_writes_what_the_command_writes(qtbot, window, page, answers, tmp_path):
    answers += [tmp_path / "p.yaml", tmp_path / "window"]
    command(window, "^Save$")
    export(qtbot, window)
    cli("export", tmp_path / "p.yaml", "-o", tmp_path / "command")
    select(page.files, "engine-1.yaml")
    assert (
        (tmp_path / "window/engine-1.yaml").read_text()
        == (tmp_path / "command/engine-1.yaml").read_text()
        == page.export_preview.toPlainText()
    )
    (tmp_path / "window/engine-0.yaml").write_text("mine")
    answers += [tmp_path / "window", None]
    export(qtbot, window)
    assert (tmp_path / "window/engine-0.yaml").read_text() == "mine"


def test_a_speech_export_asks_about_remote_code_for_that_model_only(qtbot, window, page, answers, tmp_path):
    pick(qtbot, window, window.top_bar.model, "Qwen3-TTS 0.6B")
    answers += ["Allow", tmp_path]
    export(qtbot, window)
    assert yaml.safe_load((tmp_path / "engine-1.yaml").read_text())["stages"][0]["trust_remote_code"] is True
    pick(qtbot, window, window.top_bar.model, "Qwen3-0.6B")
    assert (window.document.project.trust_remote_code, window.document.setup.missing_consents) == (False, ())


def test_a_project_opens_and_a_broken_one_changes_nothing(qtbot, open_app, answers, tmp_path):
    (tmp_path / "good.yaml").write_text("model: qwen3-0.6b")
    (tmp_path / "bad.yaml").write_text("tuning:\n  engines: many")
    window = open_app(tmp_path / "good.yaml")
    qtbot.waitUntil(lambda: window.top_bar.model.value == "Qwen3-0.6B")
    answers.append(tmp_path / "bad.yaml")
    command(window, "Open…")
    qtbot.waitUntil(lambda: "bad.yaml, line 2" in said(window.notice_area))
    assert (window.document.path.name, window.top_bar.model.value) == ("good.yaml", "Qwen3-0.6B")


def test_unsaved_changes_survive_a_failed_save_on_closing(window, page, answers, tmp_path):
    answers += ["Save", tmp_path / "laptop.json/p.yaml"]
    assert not window.close()
    assert "Cannot write" in said(window.notice_area)
    assert window.document.modified


def test_a_models_name_stays_text(qtbot, window, answers, tmp_path):
    answers.append(write_checkpoint(tmp_path / "<b>R&D"))
    pick(qtbot, window, window.top_bar.model, "From a folder")
    assert window.top_bar.model.value == "<b>R&D"
    assert "&lt;b&gt;R&amp;D" in window.top_bar.model.toolTip()
    assert all(
        label.textFormat() != Qt.TextFormat.AutoText for label in window.centralWidget().findChildren(QLabel)
    )


def test_every_control_has_a_tooltip(window):
    for title in ("Device", "Run", "Compare", "Playground", "Plan"):
        click_text(window.side_bar, title)
    for kind in (QAbstractButton, QAbstractSlider, QAbstractSpinBox, QComboBox):
        for control in window.findChildren(kind):
            own = (
                not isinstance(control, QScrollBar)
                and control.metaObject().className() != "QTableCornerButton"
            )
            assert not own or control.toolTip() or control.parent().toolTip() or control.isHidden(), control


def test_the_theme_can_be_chosen(window):
    for name, dark in (("Dark theme", True), ("Light theme", False)):
        command(window, name)
        corner = window.grab().toImage().pixelColor(2, 2)
        assert (corner.name(), corner.lightness() < 128) == (colors().panel, dark)


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("prefix_cache_bytes", "512M", GIB // 2),
        ("prefix_cache_bytes", "3 GB", 3e9),
        ("max_num_batched_tokens", "1,500", 1500),
    ],
)
def test_sizes_and_numbers_are_typed_as_people_type_them(window, page, key, text, value):
    type_into(page.fitting.rows[key], text)
    assert getattr(window.document.project.tuning, key) == pytest.approx(value, rel=1e-3)


def test_typed_flags_reach_the_file_and_a_forbidden_one_is_refused(window, page):
    type_into(page.fitting.rows["extra_flags"], "--seed 1")
    assert "--port 8000 --seed 1" in page.export_preview.toPlainText()
    type_into(page.fitting.rows["extra_flags"], "--port 1")
    assert "cannot set --port" in said(window.notice_area)
    assert window.document.project.tuning.extra_flags == "--seed 1"


def test_a_file_in_the_flags_is_read_in_the_background_and_sought_again_if_missing(qtbot, window, tmp_path):
    document = window.document
    document.choose_model("the model", str(write_gguf(tmp_path / "m.gguf")))
    qtbot.waitUntil(lambda: document.setup.kind.name == "llamacpp")
    document.edit(extra_flags="--model-draft draft.gguf")
    assert document.setup.has_unread_files
    qtbot.waitUntil(lambda: not document.setup.has_unread_files)
    assert "There is no file draft.gguf" in document.setup.inputs.extra_files["draft.gguf"].problem
    draft = write_gguf(tmp_path / "draft.gguf")
    document.edit(max_inflight=3)
    qtbot.waitUntil(lambda: str(draft) in document.setup.plan.extra_flags)
