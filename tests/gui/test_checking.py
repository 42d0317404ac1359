"""Checking devices from the window, against a gateway with simulated engines."""

import json
import os
import socket
from pathlib import Path

import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from edge_tuner.gui.widgets.disabling import why_disabled
from edge_tuner.results.verifying.wording import table_header, table_row
from edge_tuner.storage.window_state import change_state, state_path
from tests.support.gateway import export, serving
from tests.support.processes import alive, descendants
from tests.support.window import PATIENCE_MS, click, command

KEY = "sesame-0123456789"
LOAD = "--set requests=4 --set rate=50 --set input_tokens=8 --set output_tokens=2 --set ttfb_ms=30000"


@pytest.fixture
def folder(tmp_path):
    return export(tmp_path / "kiosk", "--engine", "simulated", "--set", "engines=1", *LOAD.split())


@pytest.fixture
def dialog(qtbot, open_app, folder):
    change_state(folder_to_check=str(folder))
    window = open_app()
    command(window, "^Check devices…$")
    dialog = window.exports.check_dialog
    qtbot.waitUntil(lambda: dialog.form.standard is not None, timeout=PATIENCE_MS)
    return dialog


@pytest.fixture
def switched_off():
    """The address of a port that refuses every connection."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}"


@pytest.fixture
def silent():
    """The address of a port that takes connections and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"


def rows_of(dialog):
    """Puts back the scheme, which the table leaves out."""
    table = dialog.verdicts.table
    columns = range(table.columnCount())
    rows = ([table.item(row, column).text() for column in columns] for row in range(table.rowCount()))
    return [(f"http://{address}", *cells) for address, *cells in rows]


def wait_for_the_end(qtbot, dialog):
    qtbot.waitUntil(lambda: not dialog.is_checking, timeout=PATIENCE_MS)


def test_the_table_is_the_commands_with_the_failing_device_first(
    qtbot, dialog, folder, switched_off, answers, tmp_path
):
    (key_file := tmp_path / "key").write_text(KEY)
    with serving(folder, "--api-key-file", key_file, key=KEY) as served:
        good = served.url.removesuffix("/v1")
        dialog.form.devices.setPlainText(f"{good}  # the kitchen\n{switched_off}")
        dialog.form.key_file.setText(str(key_file))
        QTest.keyClick(dialog.form.key_file, Qt.Key.Key_Return)
        assert [row[:2] for row in rows_of(dialog)] == [(good, "checking…"), (switched_off, "checking…")]
        wait_for_the_end(qtbot, dialog)
    standard = dialog.form.standard
    passed, failed = dialog.verification.devices
    assert (passed.passed, failed.passed) == (True, False)
    assert rows_of(dialog) == [table_row(standard, failed), table_row(standard, passed)]
    assert dialog.verdicts.table.columnCount() == len(table_header(standard))
    assert failed.reasons[0] in dialog.verdicts.details.toPlainText()
    assert dialog.status.whole_text.startswith("1 of 2 devices fell short")

    QTest.keyClick(dialog.verdicts.table, Qt.Key.Key_Down)
    assert dialog.verdicts.details.toPlainText().startswith(f"{good}: passed")

    click(dialog.copy)
    answers.append(saved := tmp_path / "devices.json")
    click(dialog.save)
    assert saved.read_text() == QApplication.clipboard().text()
    assert [device["passed"] for device in json.loads(saved.read_text())["devices"]] == [True, False]
    assert KEY not in saved.read_text() + state_path().read_text()

    QTest.keyClick(dialog.verdicts.table, Qt.Key.Key_Up)
    markup = "<img src=x><b>owned</b>"
    dialog.verdicts.add_verdict(failed._replace(reasons=(markup,), causes=(markup,)))
    qtbot.waitUntil(lambda: markup in dialog.verdicts.details.toPlainText())
    assert "<b>" not in dialog.verdicts.table.item(0, len(table_header(standard)) - 1).toolTip()

    table = dialog.verdicts.table
    dialog.verdicts.begin(standard, [f"{good}/{'long-prefix/' * 20}"])
    for column in range(1, table.columnCount()):
        assert table.columnWidth(column) >= table.horizontalHeader().sectionSizeHint(column)


@pytest.mark.parametrize("ending", ["cancel", "escape", "closing the window"])
def test_an_ended_check_keeps_its_rows_and_leaves_no_process(qtbot, dialog, switched_off, silent, ending):
    before = set(descendants(os.getpid()))
    dialog.form.devices.setPlainText(f"{silent}\n{switched_off}")
    click(dialog.check)
    qtbot.waitUntil(lambda: bool(dialog.verdicts.judged), timeout=PATIENCE_MS)
    children = set(descendants(os.getpid())) - before
    assert children
    if ending == "cancel":
        click(dialog.cancel)
    elif ending == "escape":
        QTest.keyClick(dialog, Qt.Key.Key_Escape)
    else:
        dialog.parent().release()
    wait_for_the_end(qtbot, dialog)
    assert not alive(children)
    assert dialog.isVisible() == (ending == "cancel")
    assert [row[:2] for row in rows_of(dialog)] == [(switched_off, "FAILED"), (silent, "not checked")]


def test_check_says_what_it_lacks(qtbot, dialog, switched_off, tmp_path):
    form = dialog.form
    assert "addresses" in why_disabled(dialog.check)
    form.devices.setPlainText(f"{switched_off}\nftp://127.0.0.1")
    assert why_disabled(dialog.check).startswith("Line 2:")

    form.devices.setPlainText(switched_off)
    form.key_file.setText("~/lost-key")
    click(dialog.check)
    wait_for_the_end(qtbot, dialog)
    assert str(Path.home() / "lost-key") in dialog.status.whole_text

    form.folder.setText(str(tmp_path))
    qtbot.waitUntil(lambda: "deployment" in why_disabled(dialog.check), timeout=PATIENCE_MS)


def test_a_target_that_was_edited_while_the_dialog_was_open_counts(qtbot, dialog, folder, switched_off):
    checks = folder / "verify/checks.yaml"
    checks.write_text(checks.read_text().replace("ttfb_ms: 30000.0", "ttfb_ms: 7"))
    dialog.form.devices.setPlainText(switched_off)
    click(dialog.check)
    wait_for_the_end(qtbot, dialog)
    assert dialog.verification.standard.checks.project.targets.ttfb_ms == 7
    assert "TTFB 7" in dialog.form.about.whole_text
