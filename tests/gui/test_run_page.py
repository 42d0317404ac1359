import json
import subprocess
import sys

import pytest
from msgspec.structs import replace
from PySide6.QtCore import QEvent, QPoint, QPointF, Qt
from PySide6.QtGui import QWheelEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QLabel, QPushButton

from edge_tuner.gui.pages.run.columns_dialog import ColumnsDialog
from edge_tuner.kinds.vllm.kind import Vllm
from edge_tuner.schema.units import format_bytes, format_ms, format_token_rate
from tests.support.builders import SPEECH, write_checkpoint, write_trace
from tests.support.processes import alive, cli, descendants, named, write_fake_vllm
from tests.support.window import PATIENCE_MS, click, click_text, pick, run_to_the_end, said, select, type_into


@pytest.fixture
def page(window):
    click_text(window.side_bar, "Run")
    for key, value in (("requests", 10), ("rate", 20), ("input_tokens", 20), ("output_tokens", 4)):
        type_into(window.run_page.workload.form.rows[key], value)
    return window.run_page


def start_a_long_run(qtbot, window):
    type_into(window.run_page.workload.form.rows["requests"], 5000)
    click(window.top_bar.run)
    qtbot.waitUntil(
        lambda: any(len(curve.x) for curve in window.run_page.charts.ttfb.curves), timeout=PATIENCE_MS
    )
    assert window.runner.running


def test_a_run_draws_both_engines_and_its_figures(qtbot, window, page):
    run_to_the_end(qtbot, window)
    dots = [len(item.getData()[0]) for item in page.charts.ttfb.items]
    assert (len(dots), sum(dots), min(dots) > 0) == (2, 10, True)
    assert all(item.getData()[1].max() >= 1 for item in page.charts.inflight.items)
    assert (len(page.charts.p95.getData()[0]), page.charts.ttfb.target.value()) == (10, 500)
    assert page.figures.tiles["TTFB p50"].note.text() == "10 completed"
    assert page.details.requests.model.index(0, 0).data() == "10"
    assert "not measurements" in said(page.notice_area)
    click_text(page, "Engine logs")
    assert "KV cache size" in page.details.log.toPlainText()


def test_a_run_shows_one_users_speed_and_goes_with_its_project(qtbot, window, page, tmp_path):
    window.document.edit(mode="concurrency", concurrency=1, requests=3)
    run_to_the_end(qtbot, window)
    alone = format_token_rate(window.runner.live.summary().one_user_tokens_per_s)
    assert page.figures.tiles["Per user"].note.text() == f"{alone} alone"
    stored = window.runner.live
    with qtbot.waitSignal(window.document.replaced):
        window.document.new()
    assert (page.shown, page.preview.isVisible()) == (None, True)
    assert not any("imulated" in part.text() for part in window.status_bar.findChildren(QLabel))
    assert page.session.stop_engines.isEnabled()
    page.show_run(stored)
    (tmp_path / "other.yaml").write_text("model: qwen3-0.6b")
    with qtbot.waitSignal(window.document.replaced):
        window.document.open(tmp_path / "other.yaml")
    assert (page.shown, page.preview.isVisible()) == (None, True)


def test_a_run_that_is_going_on_stays_in_view_under_a_new_project(qtbot, window, page):
    start_a_long_run(qtbot, window)
    with qtbot.waitSignal(window.document.replaced):
        window.document.new()
    assert (page.charts.isVisible(), window.runner.running) == (True, True)


def test_the_charts_share_crosshair_zoom_and_pan(qtbot, window, page):
    run_to_the_end(qtbot, window)
    charts = page.charts

    def spans():
        inflight, ttfb = (chart.plot.viewRange()[0] for chart in (charts.inflight, charts.ttfb))
        assert inflight == pytest.approx(ttfb)
        return ttfb

    whole, view = spans(), charts.ttfb.plot.viewport()
    middle = view.rect().center()
    QTest.mouseMove(view, middle - QPoint(5, 0)), QTest.mouseMove(view, middle)
    qtbot.waitUntil(charts.inflight.crosshair.isVisible)
    assert 0 < charts.inflight.crosshair.value() == charts.ttfb.crosshair.value() < whole[1]
    assert "inflight" in charts.inflight.readout.text()
    plain = Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier, Qt.ScrollPhase.NoScrollPhase, False
    QApplication.sendEvent(
        view,
        QWheelEvent(QPointF(middle), QPointF(view.mapToGlobal(middle)), QPoint(), QPoint(0, 360), *plain),
    )
    zoomed = spans()
    assert whole[0] < zoomed[0] < zoomed[1] < whole[1]
    QTest.keyClick(charts, Qt.Key.Key_Right)
    assert spans()[0] > zoomed[0]
    click(charts.show_all)
    assert spans() == pytest.approx(whole)


def test_the_pointer_may_leave_the_charts_after_the_window_has_closed(window, page):
    """The desktop sends this when the window hides under the pointer, and by then the plots are gone."""
    window.release()
    QApplication.sendEvent(page.charts, QEvent(QEvent.Type.Leave))
    assert not window.isVisible()


def test_a_dot_or_a_row_shows_its_requests_timeline(qtbot, window, page):
    window.document.edit(arrival="constant")
    run_to_the_end(qtbot, window)
    record, plot, table = window.runner.live.records[3], page.charts.ttfb.plot, page.details.requests.table
    dot = plot.mapFromScene(plot.getViewBox().mapViewToScene(QPointF(record.arrival_s, record.ttfb_ms)))
    QTest.mouseClick(plot.viewport(), Qt.MouseButton.LeftButton, pos=dot)
    timeline = page.details.requests.timeline
    assert (timeline.isVisible(), timeline.about.text().startswith("Request 4 ")) == (True, True)
    assert f"the rest {format_ms(record.e2e_ms - record.ttfb_ms)}" in timeline.phases.text()
    QTest.keyClick(table, Qt.Key.Key_Down)
    assert timeline.about.text().startswith("Request 3 ")
    assert list(page.charts.mark.getData()[0]) == [window.runner.live.records[2].arrival_s]


def test_the_third_chart_shows_the_engines_own_figures_or_says_that_there_are_none(qtbot, window, page):
    run_to_the_end(qtbot, window)
    select(page.charts.choice, "KV cache in use (%)")
    assert [len(curve.x) for curve in page.charts.third.curves] == [len(window.runner.live.tally.samples)] * 2
    select(page.charts.choice, "Power (W)")
    assert "unavailable" in page.charts.third.legend.text()


def test_a_speech_project_has_its_own_settings_and_headline(qtbot, window, page):
    assert not page.speech.isVisible()
    with qtbot.waitSignal(window.document.changed):
        window.document.choose("", model=SPEECH, device="nvidia-laptop-8gb")
    window.document.edit(engines=1, requests=2, input_tokens=1)
    assert (
        page.routing.form.rows["rtf"].isVisible(),
        page.workload.form.rows["output_tokens"].isVisible(),
    ) == (True, False)
    select(page.speech.form.rows["task_type"].editor, "Cloned")
    assert (page.speech.form.rows["ref_audio"].isVisible(), page.speech.form.rows["voice"].isVisible()) == (
        True,
        False,
    )
    window.document.history.undo()
    run_to_the_end(qtbot, window)
    assert list(page.figures.tiles)[:2] == ["RTF p95", "Underrun p95"]
    assert (page.charts.third_name, len(page.charts.third.curves[0].x)) == ("rtf", 2)


def test_a_bundled_workload_is_previewed_and_can_be_left_again(qtbot, window, page):
    select(page.workload.source, "Chat")
    qtbot.waitUntil(lambda: "45 requests in 15 conversations" in page.preview.facts.text())
    assert (page.preview.isVisible(), page.workload.source.currentText()) == (True, "Chat")
    select(page.workload.source, "Synthetic")
    assert window.document.project.workload.turns == 1


def test_a_file_of_unknown_columns_is_mapped_in_a_dialog(qtbot, window, page, answers, tmp_path):
    (tmp_path / "t.csv").write_text("at;size\n0;10\n3000;9000\n")
    answers.append(tmp_path / "t.csv")
    select(page.workload.source, "Open a file…")
    qtbot.waitUntil(lambda: "known format" in said(page.preview.notice_area))
    qtbot.waitUntil(page.preview.notice_area.findChild(QPushButton).isVisible)
    click_text(page.preview, "Choose columns…")
    dialog = page.findChild(ColumnsDialog)
    for editor, text in (
        (dialog.fields["time"], "at"),
        (dialog.fields["input_tokens"], "size"),
        (dialog.time_unit, "ms"),
    ):
        select(editor, text)
    click_text(dialog, "OK")
    qtbot.waitUntil(lambda: "2 requests over 3 s" in page.workload.summary.text())
    assert "1 of 2 (50%) fit" in page.preview.facts.text()


def test_a_unit_that_nothing_settles_is_asked_for_and_then_shown(qtbot, window, page, answers, tmp_path):
    rows = "timestamp,input_tokens,output_tokens,note\n0,10,5,Schöne Grüße\n30,10,5,\n"
    (tmp_path / "t.csv").write_text(rows, encoding="cp1252")
    answers.append(tmp_path / "t.csv")
    select(page.workload.source, "Open a file…")
    qtbot.waitUntil(lambda: "from 0 to 30" in said(page.preview.notice_area))
    qtbot.waitUntil(page.preview.notice_area.findChild(QPushButton).isVisible)
    click_text(page.preview, "Choose the unit…")
    dialog = page.findChild(ColumnsDialog)
    select(dialog.time_unit, "s")
    click_text(dialog, "OK")
    qtbot.waitUntil(lambda: "2 requests over 30 s" in page.workload.summary.text())
    assert "read as seconds" in page.preview.facts.text()
    assert "read as cp1252" in page.preview.facts.text()


def test_a_file_that_was_taken_for_a_table_is_read_as_prompts(qtbot, window, page, answers, tmp_path):
    (tmp_path / "t.csv").write_text("Hello, you\nName a river\n")
    answers.append(tmp_path / "t.csv")
    select(page.workload.source, "Open a file…")
    qtbot.waitUntil(lambda: "known format" in said(page.preview.notice_area))
    qtbot.waitUntil(page.preview.notice_area.findChild(QPushButton).isVisible)
    click_text(page.preview, "Read each line as a prompt")
    qtbot.waitUntil(lambda: "Read as prompts: 2 requests" in page.preview.facts.text())


def test_stop_keeps_the_run_and_the_engines_until_they_are_stopped_too(qtbot, window, page, home):
    start_a_long_run(qtbot, window)
    engines = named(descendants(), "simulation.server")
    assert "Stop" in window.top_bar.run.text()
    click(window.top_bar.run)
    qtbot.waitUntil(lambda: "partial run" in said(page.notice_area), timeout=PATIENCE_MS)
    assert [json.loads(path.read_text())["state"] for path in home.glob("runs/*/run.json")] == ["stopped"]
    assert len(alive(engines)) == 2
    click(page.session.stop_engines)
    qtbot.waitUntil(
        lambda: [row.phase.text() for row in page.session.rows] == ["Stopped"] * 2, timeout=PATIENCE_MS
    )
    assert not alive(engines)


def test_closing_in_mid_run_asks_and_leaves_no_process(qtbot, window, page, answers):
    start_a_long_run(qtbot, window)
    started = descendants()
    answers.append(None)
    assert not window.close()
    answers += ["Stop and close", "Discard"]
    assert window.close()
    assert (len(started), alive(started)) == (5, [])


def test_a_dead_worker_is_reported_and_replaced(qtbot, window, page):
    start_a_long_run(qtbot, window)
    named(descendants(), "edge_tuner.worker")[0].kill()
    qtbot.waitUntil(lambda: "ended unexpectedly" in said(page.notice_area), timeout=PATIENCE_MS)
    type_into(page.workload.form.rows["requests"], 2)
    run_to_the_end(qtbot, window)
    assert window.runner.live.summary().requests.completed == 2


def test_a_trace_is_previewed_and_replayed_on_an_attached_engine(
    qtbot, window, page, answers, server, tmp_path
):
    answers.append(write_trace(tmp_path / "t.jsonl", [(0, 9000, 10), (2000, 10, 2)]))
    select(page.workload.source, "Open a file…")
    qtbot.waitUntil(lambda: "2 requests over 2 s; 1 scaled down" in page.workload.summary.text())
    with qtbot.waitSignal(window.document.reading, check_params_cb=lambda what: not what):
        window.document.attach((server.url,), "scripted", "chat")
    select(page.workload.form.rows["mode"].editor, "Concurrency")
    run_to_the_end(qtbot, window)
    assert len(server.bodies) == 2
    assert "fit 512 tokens" in said(page.notice_area)


def test_a_broken_trace_is_named_and_starts_nothing(qtbot, window, page, answers, tmp_path):
    (tmp_path / "t.jsonl").write_text("nonsense")
    answers.append(tmp_path / "t.jsonl")
    select(page.workload.source, "Open a file…")
    click(window.top_bar.run)
    qtbot.waitUntil(lambda: "t.jsonl, line 1" in said(window.notice_area))
    assert (window.runner.running, descendants()) == (False, [])


@pytest.fixture
def on_fake_vllm(qtbot, open_app, answers, tmp_path, monkeypatch):
    def open_with(fault=""):
        monkeypatch.setenv("EDGE_TUNER_VLLM", str(write_fake_vllm(tmp_path, fault)))
        window = open_app()
        answers.append(write_checkpoint(tmp_path / "model"))
        pick(qtbot, window, window.top_bar.model, "From a folder")
        window.document.change(replace(window.document.project, engine="vllm"))
        window.document.edit(engines=1, requests=2, rate=50.0)
        return window

    return open_with


def test_a_real_run_repeats_what_is_wrong_with_its_engine(qtbot, on_fake_vllm, monkeypatch):
    monkeypatch.setattr(Vllm, "warnings", lambda *_: ("This build is slow.",))
    window = on_fake_vllm()
    run_to_the_end(qtbot, window)
    assert "This build is slow." in said(window.run_page.notice_area)


def test_a_failed_start_shows_its_cause_and_its_log(qtbot, on_fake_vllm):
    window = on_fake_vllm("raise ValueError('no <b>rope</b>')")
    run_to_the_end(qtbot, window)
    assert "Engine 0 did not start. ValueError: no <b>rope</b>" in said(window.run_page.notice_area)
    assert window.run_page.details.log.isVisible()
    assert "Traceback" in window.run_page.details.log.toPlainText()


def test_a_missing_engine_offers_simulation(qtbot, window):
    pick(qtbot, window, window.top_bar.engine, "vLLM\t")
    assert "vLLM was not found" in window.top_bar.verdict.text()
    click(window.top_bar.run)
    click_text(window.notice_area, "Simulate")
    qtbot.waitUntil(lambda: window.top_bar.engine.value == "Simulated")


CLOSE_AT_ONCE = """
from edge_tuner.__main__ import main
from edge_tuner.gui.shell.window import MainWindow
from PySide6.QtCore import QTimer
MainWindow.showEvent = lambda window, _: QTimer.singleShot(0, window.close)
main()
"""


def test_the_program_exits_cleanly_when_its_window_closes():
    done = subprocess.run([sys.executable, "-c", CLOSE_AT_ONCE], capture_output=True, text=True, timeout=60)
    assert (done.returncode, "Traceback" in done.stderr) == (0, False)


def test_a_real_run_puts_measured_beside_predicted_memory(qtbot, on_fake_vllm):
    window = on_fake_vllm()
    predicted = window.document.setup.plan.predicted_bytes
    run_to_the_end(qtbot, window)
    click_text(window.side_bar, "Plan")
    qtbot.waitUntil(
        lambda: f"measured, {format_bytes(predicted)} predicted" in window.plan_page.memory.measured.text()
    )
    assert window.document.setup.plan.predicted_bytes < predicted / 4
    click_text(window.side_bar, "Device")
    assert not window.device_page.probe.isEnabled()


def test_stop_during_a_restart_still_frees_the_engines_and_the_lock(qtbot, on_fake_vllm, tmp_path):
    window = on_fake_vllm()
    run_to_the_end(qtbot, window)
    window.document.edit(max_num_seqs=1)
    click(window.top_bar.run)
    qtbot.waitUntil(lambda: any(status.state == "stopping" for status in window.runner.live.engines.values()))
    click(window.top_bar.run)
    qtbot.waitUntil(lambda: not (window.runner.running or window.runner.has_engines), timeout=PATIENCE_MS)
    cli("run", "--model", tmp_path / "model", "--requests", 1)
