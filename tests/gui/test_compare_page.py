import shutil
import threading
from pathlib import Path

import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QDesktopServices, QPainter, QPicture
from PySide6.QtTest import QTest

from edge_tuner.app.runs import reports
from edge_tuner.gui.dialogs.labelling import LabelDialog
from edge_tuner.gui.dialogs.reporting import ReportProgress
from edge_tuner.gui.widgets.notices import Notice
from edge_tuner.results.labels import RunLabel, read_label
from edge_tuner.results.stored import open_run
from tests.support.builders import write_trace
from tests.support.runs import RELEASED, write_run, write_runs_of_two_files
from tests.support.window import PATIENCE_MS, click, click_text, run_to_the_end, said

OTHER = {"policy": "round_robin"}


def cells(table):
    return {
        table.item(row, 0).text(): [table.item(row, place).text() for place in range(1, table.columnCount())]
        for row in range(table.rowCount())
    }


@pytest.fixture
def page(window):
    return window.compare_page


def show(qtbot, window, runs):
    click_text(window.side_bar, "Compare")
    qtbot.waitUntil(
        lambda: (
            window.compare_page.runs.list.count() == runs
            and bool(window.compare_page.comparison) == (runs > 1)
        )
    )


def test_the_empty_page_says_what_to_do(qtbot, window, page):
    show(qtbot, window, 0)
    assert ("Run once" in said(page.notice_area), page.repeat.isVisible()) == (True, False)


def test_the_newest_two_are_compared_and_the_baseline_can_be_changed(qtbot, window, page, home):
    for minute, ms in enumerate((900, 100)):
        write_run(home / "runs", minute, [ms] * 4, values={"seed": minute})
    write_run(home / "runs", 2, [50] * 3 + [None], values=OTHER)
    show(qtbot, window, 3)
    assert cells(page.view.figures)["TTFB p50"] == ["100 ms", "50 ms", "−50 ms (−50%)", "–", "noise unknown"]
    assert cells(page.view.settings)["policy"] == ["Least inflight", "Round robin"]
    assert [curve.y.max() for curve in page.view.chart.curves] == [100, 75]
    page.baseline.setCurrentIndex(1)
    qtbot.waitUntil(lambda: cells(page.view.figures)["TTFB p95"][:2] == ["∞", "100 ms"])
    page.runs.list.item(2).setCheckState(Qt.CheckState.Checked)
    qtbot.waitUntil(lambda: page.other.currentText().startswith("B, 2 runs"))


def test_one_click_repeats_two_set_ups_in_turn(qtbot, window, page):
    window.document.edit(engines=1, requests=3, mode="concurrency", input_tokens=10, output_tokens=2)
    for limit in (0, 1):
        window.document.edit(max_inflight_per_engine=limit)
        run_to_the_end(qtbot, window)
    project = window.document.project
    show(qtbot, window, 2)
    click(page.repeat)
    qtbot.waitUntil(lambda: page.isVisible() and page.comparison.contrasts[0].pairs == 3, timeout=PATIENCE_MS)
    limits = [
        {run.info.project.routing.max_inflight_per_engine for run in side.runs}
        for side in page.comparison.sides
    ]
    assert (limits, len(page.runs.ticked), window.document.project) == ([{0}, {1}], 6, project)
    assert " to " in cells(page.view.figures)["TTFB p95"][3]


def test_stop_ends_the_repeats(qtbot, window, page, home):
    shutil.copytree(RELEASED, home / "runs/a"), shutil.copytree(RELEASED, home / "runs/b")
    show(qtbot, window, 2)
    click(page.repeat)
    qtbot.waitUntil(lambda: window.run_page.isVisible())
    click(window.top_bar.run)
    qtbot.waitUntil(lambda: not window.runner.running, timeout=PATIENCE_MS)
    assert len(list(home.glob("runs/*"))) == 3


def test_a_run_from_another_machine_opens_with_its_charts_and_can_be_saved(
    qtbot, window, page, answers, tmp_path
):
    show(qtbot, window, 0)
    answers.append(shutil.copytree(RELEASED, tmp_path / "<b>theirs"))
    click_text(page, "Add a folder…")
    qtbot.waitUntil(lambda: page.runs.list.count() == 1)
    click_text(page, "Open")
    shown = window.run_page
    qtbot.waitUntil(lambda: "stored run <b>theirs" in said(shown.notice_area))
    assert (len(shown.charts.ttfb.curves[0].x), shown.details.requests.model.rowCount()) == (4, 4)
    assert "ITL" in cells(shown.details.timings)
    for text, name in (("HTML report…", "r.html"), ("Inflight requests as PNG…", "c.png")):
        click(shown.report)
        answers.append(tmp_path / name)
        shown.report.formats.hide()
        next(action for action in shown.report.formats.actions() if action.text() == text).trigger()
        qtbot.waitUntil(
            lambda name=name: f"Wrote {tmp_path / name}" in said(window.notice_area), timeout=PATIENCE_MS
        )
    assert ("<svg" in (tmp_path / "r.html").read_text(), (tmp_path / "c.png").read_bytes()[1:4]) == (
        True,
        b"PNG",
    )


def test_a_runs_settings_are_restored_and_run_again(qtbot, window, tmp_path):
    trace = write_trace(tmp_path / "t.jsonl", [(0, 10, 2), (50, 20, 3)])
    window.document.edit(source=str(trace), engines=1, max_num_seqs=3)
    run_to_the_end(qtbot, window)
    ran, first = window.document.project, window.runner.live
    window.document.edit(engines=2, source="")
    changed = window.document.project
    click_text(window.run_page, "Restore settings")
    qtbot.waitUntil(lambda: window.document.project == ran)
    window.document.history.undo()
    assert window.document.project == changed
    trace.unlink()
    click_text(window.run_page, "Run again")
    qtbot.waitUntil(
        lambda: window.runner.live is not first and not window.runner.running, timeout=PATIENCE_MS
    )
    before, again = first.ended.run, window.runner.live.ended.run
    assert (again.workload_digest, again.plan.engines) == (before.workload_digest, before.plan.engines)


def test_a_long_report_shows_its_progress_and_can_be_cancelled(qtbot, window, answers, tmp_path, monkeypatch):
    may_read = threading.Event()
    monkeypatch.setattr(reports, "open_run", lambda folder: may_read.wait(60) and open_run(folder))
    answers.append(tmp_path / "r.html")
    window.stored.report([RELEASED, RELEASED], "report.html")
    dialog = window.findChild(ReportProgress)
    qtbot.waitUntil(lambda: dialog.isVisible() and dialog.labelText() == "Reading run 1 of 2")
    assert not dialog.isModal()
    click_text(dialog, "Cancel")
    may_read.set()
    qtbot.waitUntil(lambda: "r.html was not written" in said(window.notice_area))
    assert not (tmp_path / "r.html").exists()


def name_it(window, name, note=""):
    dialog = window.findChild(LabelDialog)
    dialog.name.setText(name)
    dialog.note.setPlainText(note)
    click_text(dialog, "Save")
    return dialog


def test_a_run_is_named_and_annotated(qtbot, window, page, home):
    write_run(home / "runs", 0, [5])
    newest = write_run(home / "runs", 1, [6], values=OTHER).folder
    show(qtbot, window, 2)
    click_text(page, "Name and note…")
    assert "at most 80 characters" in said(name_it(window, "n" * 81).notice_area)
    name_it(window, "<b>R&D", "Fan <i>on")
    qtbot.waitUntil(lambda: page.other.currentText() == "B, 1 run: <b>R&D · policy Round robin")
    item = page.runs.list.item(0)
    assert (item.text().splitlines()[0], item.text().splitlines()[-1]) == ("<b>R&D", "Fan <i>on")
    assert "Fan &lt;i&gt;on" in item.toolTip()
    assert read_label(newest) == RunLabel("<b>R&D", "Fan <i>on")


def test_a_run_is_deleted_after_a_question_and_leaves_the_comparison(qtbot, window, page, answers, home):
    folders = [write_run(home / "runs", minute, [5]).folder for minute in range(3)]
    show(qtbot, window, 3)
    page.runs.list.setCurrentRow(1)
    answers.extend([None, "Delete"])
    click_text(page, "Delete…")
    assert folders[1].exists()
    page.runs.list.setFocus()
    QTest.keyClick(page.runs.list, Qt.Key.Key_Delete)
    assert [folder.exists() for folder in folders] == [True, False, True]
    assert (page.runs.ticked, page.comparison, page.runs.list.currentRow()) == ([folders[2]], None, 1)


def test_the_run_page_names_its_run_and_lets_go_of_a_deleted_one(qtbot, window, answers, home):
    window.document.edit(engines=1, requests=1, output_tokens=2)
    run_to_the_end(qtbot, window)
    shown = window.run_page
    (folder,) = home.glob("runs/*")
    click_text(shown, "Name…")
    name_it(window, "first", "Fan\non")
    assert ("named first." in said(shown.notice_area), "note: Fan on" in said(shown.notice_area)) == (
        True,
        True,
    )
    window.stored.open(folder)
    qtbot.waitUntil(lambda: f"stored run first ({folder.name})" in said(shown.notice_area))
    answers.append("Delete")
    window.stored.delete(folder)
    assert (shown.shown, folder.exists()) == (None, False)


def test_the_chart_keeps_its_room_in_a_small_window(qtbot, window, page, home):
    window.resize(1280, 720)
    for minute in range(2):
        write_run(home / "runs", minute, [5], values={"ttfb_ms": 10 + minute}, state="stopped")
    show(qtbot, window, 2)
    page.notice_area.show_notices([Notice("caution", "A flag.")] * 5)
    qtbot.waitUntil(lambda: page.view.figures.verticalScrollBar().maximum() > 0)
    assert (page.view.chart.height() > 140, page.height() < 720) == (True, True)


def test_the_run_that_is_going_on_cannot_be_deleted(qtbot, window, page, home):
    window.document.edit(engines=1, requests=999, rate=5.0, output_tokens=2)
    click(window.top_bar.run)
    qtbot.waitUntil(lambda: bool(window.runner.live and window.runner.live.replay), timeout=PATIENCE_MS)
    show(qtbot, window, 1)
    click_text(page, "Delete…")
    assert "still going on" in said(window.notice_area)


def test_labels_keep_the_part_that_differs_and_show_no_folder(qtbot, window, page, home):
    window.resize(1280, 720)
    write_runs_of_two_files(home / "runs")
    show(qtbot, window, 2)
    qtbot.waitUntil(lambda: page.other.geometry().right() >= page.width() - 1)  # It has been laid out.
    for editor, end in ((page.baseline, "F16.gguf"), (page.other, "Q8_0.gguf")):
        assert editor.currentText().endswith(end)
        assert editor.fontMetrics().horizontalAdvance(editor.currentText()) < editor.width() - 30
    assert "/" not in "".join(cells(page.view.settings)["model"])
    view = page.runs.list
    setup, _ = view.itemDelegate().lines_of(view.model().index(0, 0))[1]
    assert (setup.text().endswith("Q8_0"), setup.lineCount() > 1) == (True, True)
    assert setup.boundingRect().width() < view.viewport().width()


def test_the_percent_axis_ends_at_100(qtbot, window, page, home):
    window.resize(1280, 1400)
    for minute in range(2):
        write_run(home / "runs", minute, [5, 6])
    show(qtbot, window, 2)
    with QPainter(picture := QPicture()) as painter:
        *_, texts = page.view.chart.plot.getAxis("left").generateDrawSpecs(painter)
    del picture
    assert [text for *_, text in texts] == ["0%", "25%", "50%", "75%", "100%"]


def test_a_written_report_can_be_opened(qtbot, window, answers, tmp_path, monkeypatch):
    opened = []
    monkeypatch.setattr(QDesktopServices, "openUrl", lambda url: opened.append(Path(url.toLocalFile())))
    answers.append(tmp_path / "a #1.csv")
    window.stored.report([RELEASED], "requests.csv")
    qtbot.waitUntil(lambda: "Wrote" in said(window.notice_area), timeout=PATIENCE_MS)
    click_text(window.notice_area, "Open")
    assert opened == [tmp_path / "a #1.csv"]
    assert "no program that opens" in said(window.notice_area)
