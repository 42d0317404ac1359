import logging
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication

from edge_tuner.gui.shell.faults import FaultReporter
from edge_tuner.storage.leftovers import find_unsaved
from edge_tuner.storage.log import log_path, start_log
from edge_tuner.storage.settings import change_settings
from tests.support.window import click_text, said

PROGRAM = """
import os, pathlib, signal, sys
{before}
from edge_tuner.gui.main import show_window
if {once_shown!r}:
    from edge_tuner.gui.shell.window import MainWindow
    from PySide6.QtCore import QTimer
    from PySide6.QtGui import QFileOpenEvent
    from PySide6.QtWidgets import QApplication
    act = lambda window: exec({once_shown!r}, dict(globals(), window=window))
    MainWindow.showEvent = lambda window, _: QTimer.singleShot(0, lambda: act(window))
sys.exit(show_window(None))
"""


def start(once_shown="", before=""):
    program = PROGRAM.format(before=before, once_shown=once_shown)
    return subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=60)


@pytest.fixture
def watch():
    handler, watchers = start_log(), []

    def watch(window):
        watchers.append(FaultReporter(window))
        watchers[-1].watch(window, window.document)
        return watchers[-1]

    yield watch
    for faults in watchers:
        faults.release()
    logging.getLogger().removeHandler(handler)
    handler.close()


@pytest.fixture
def desktop_dialog(tmp_path, monkeypatch):
    """Stands in for the desktop's dialog program. Reading this path waits for what it was told to show."""
    os.mkfifo(shown := tmp_path / "shown")
    (tmp_path / "osascript").write_text(f'#!/bin/sh\nprintf "%s\\n" "$@" > "{shown}"\n')
    (tmp_path / "osascript").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    return shown


@pytest.mark.parametrize("on_another_thread", [False, True])
def test_an_unexpected_error_is_shown_once_with_diagnostics(qtbot, window, watch, on_another_thread):
    change_settings(api_keys={"http://127.0.0.1:1": "opensesame"})
    faults, calls = watch(window), []

    def fail():
        calls.append(None)
        raise ValueError(f"<b>opensesame in {Path.home() / 'file'}")

    for _ in range(2):
        threading.Thread(target=fail).start() if on_another_thread else QTimer.singleShot(0, fail)
    qtbot.waitUntil(lambda: len(calls) == 2 and faults.dialog is not None)
    assert faults.dialog.text.text().startswith("ValueError: <b>[hidden]")
    click_text(faults.dialog, "Copy diagnostics")
    qtbot.waitUntil(lambda: faults.dialog.copied.text() == "Copied")
    copied = QApplication.clipboard().text()
    for words in ("PySide6", "in fail", "[hidden] in ~/file", "2 × Simulated", "vLLM: not found"):
        assert words in copied
    assert "opensesame" not in copied + log_path().read_text()
    assert log_path().read_text().count("Unexpected error") == 1
    click_text(faults.dialog, "Close")
    qtbot.waitUntil(lambda: faults.dialog is None)
    assert window.isVisible()


def test_a_crash_is_reported_at_the_next_start_and_only_then(open_app, watch):
    crashed = start("os.abort()", before="import resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0))")
    assert crashed.returncode == -signal.SIGABRT
    faults = watch(open_app())
    assert "Fatal Python error: Aborted" in faults.dialog.details.toPlainText()
    faults.dialog.close()
    faults.release()
    assert watch(open_app()).dialog is None


def test_changes_outlive_a_request_to_terminate(qtbot, open_app, tmp_path):
    path = tmp_path / "kiosk.edgetuner"
    steps = f"window.document.save(pathlib.Path({str(path)!r})); window.document.edit(engines=5)"
    assert start(f"{steps}; os.kill(os.getpid(), signal.SIGTERM)").returncode == 0
    window = open_app()
    assert "unsaved changes to kiosk.edgetuner" in said(window.startup_notice_area)
    click_text(window.startup_notice_area, "Restore")
    qtbot.waitUntil(lambda: window.document.project.tuning.engines == 5)
    assert (window.document.path, window.document.modified, find_unsaved()) == (path, True, None)


def test_discarded_changes_leave_no_copy(qtbot, window, answers, home):
    window.document.edit(engines=5)
    window.recovery.start(0)
    qtbot.waitUntil(lambda: len(list(home.glob("unsaved-*"))) == 1)
    assert find_unsaved() is None  # its window is still open
    answers.append("Discard")
    assert window.close()
    assert not list(home.glob("unsaved-*"))


def test_a_file_sent_by_the_desktop_opens_even_without_standard_streams(tmp_path):
    (path := tmp_path / "kiosk.edgetuner").write_text("model: qwen3-0.6b")
    done = start(
        "window.document.changed.connect(lambda: window.document.path and window.close()); "
        f"QApplication.sendEvent(QApplication.instance(), QFileOpenEvent({str(path)!r})); "
        "sys.stderr.write('-')",
        before="sys.stdout = sys.stderr = None",
    )
    assert done.returncode == 0
    assert "ERROR" not in log_path().read_text()
    assert [file.name for file in log_path().parent.iterdir()] == ["edge-tuner.log"]


def test_a_failure_before_the_window_exists_is_logged():
    done = start(
        before="import edge_tuner.app.project.example as module; module.example_setup = lambda host: 1 / 0"
    )
    assert done.returncode == 1
    assert "ZeroDivisionError" in log_path().read_text()


def test_a_missing_platform_plugin_is_shown_by_the_desktop(desktop_dialog, monkeypatch):
    monkeypatch.setenv("QT_QPA_PLATFORM", "absent")
    done = start()
    assert done.returncode == 1
    for told in (done.stderr, desktop_dialog.read_text(), log_path().read_text()):
        assert 'plugin "absent"' in told


def test_a_missing_qt_library_is_shown_by_the_desktop(desktop_dialog):
    assert start(before="sys.modules['PySide6.QtWidgets'] = None").returncode == 1
    assert "Qt does not load" in desktop_dialog.read_text()
