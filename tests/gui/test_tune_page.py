from PySide6.QtCore import QPoint
from PySide6.QtWidgets import QApplication

from edge_tuner.app.tuning.tuning import last_tuning
from edge_tuner.schema.run.trials import CURRENT
from edge_tuner.storage.calibrations import read_calibration
from tests.search.test_calibration import stored_for
from tests.support.far_window import connect, wait
from tests.support.window import PATIENCE_MS, click, said, select

QUICK = {
    "requests": 12,
    "rate": 100.0,
    "input_tokens": 8,
    "output_tokens": 16,
    "max_num_seqs": 1,
    "engines": 1,
}


def forecast_of(qtbot, window):
    card = window.plan_page.prediction
    qtbot.waitUntil(lambda: card.forecast is not None, timeout=PATIENCE_MS)
    return card.forecast


def until_idle(qtbot, window):
    qtbot.waitUntil(lambda: not window.runner.running, timeout=2 * PATIENCE_MS)


def tune_page(window, **values):
    window.document.edit(**values)
    window.go_to("Tune")
    return window.page("Tune")


def test_the_plan_page_predicts_as_settings_change_and_says_on_what_basis(qtbot, window):
    card = window.plan_page.prediction
    before, shown = forecast_of(qtbot, window), card.figures["TTFB p50"].likeliest.text()
    assert card.basis.text() == "30 requests · rough estimate"
    window.document.edit(input_tokens=1000)
    assert card.forecast is None
    assert forecast_of(qtbot, window).summary.ttfb_ms.p50 > before.summary.ttfb_ms.p50
    assert card.figures["TTFB p50"].likeliest.text() != shown
    stored_for(window.document.setup, power_mode="another")
    window.document.edit(input_tokens=100)
    forecast_of(qtbot, window)
    assert card.basis.text().endswith("stale calibration")
    window.document.edit(engines=16, headroom_bytes=2**40)
    qtbot.waitUntil(lambda: "does not fit" in card.note.text())


def test_a_what_if_shows_only_its_own_settings_and_is_marked(qtbot, window):
    rows, yaml = window.plan_page.what_if.form.rows, window.plan_page.export_preview.toPlainText()
    select(rows["scheduler"].editor, "Split")
    assert [key for key, row in rows.items() if row.isVisible()] == [
        "scheduler",
        "decode_slots",
        "handover_queue",
    ]
    forecast_of(qtbot, window)
    assert "no real engine" in window.plan_page.prediction.note.text()
    assert window.plan_page.export_preview.toPlainText() == yaml


def test_a_tuning_is_stopped_resumed_applied_and_undone(qtbot, window):
    page = tune_page(window, **QUICK)
    for name in ("engines", "cores", "admission", "max_num_batched_tokens"):
        page.hold.boxes[name].click()
    before = window.document.project
    assert before.search.hold == "engines, cores, admission, max_num_batched_tokens"
    QApplication.processEvents()
    place_of_button = page.tune.mapTo(window, QPoint())
    click(page.tune)
    qtbot.waitUntil(lambda: bool(page.record and page.record.trials), timeout=PATIENCE_MS)
    assert (window.top_bar.run.text(), page.tune.isEnabled()) == ("■ Stop", False)
    assert page.tune.mapTo(window, QPoint()) == place_of_button
    click(page.stop)
    until_idle(qtbot, window)
    assert "no gain is claimed" in said(page.verdict)
    assert not said(window.notice_area)
    first = page.record.trials[0]
    click(page.resume)
    until_idle(qtbot, window)
    record = page.record
    assert (record.trials[0], first.candidate) == (first, CURRENT)
    assert record.finding.text in said(page.verdict)
    assert "not measurements" in said(page.verdict)
    assert page.table.rowCount() == 1 + len(record.finalists)
    assert len(page.chart.items[0].data) == len(record.candidates)
    assert {page.table.rowHeight(place) for place in range(page.table.rowCount())} == {24}
    assert (page.chart.target.label.format, page.table.wordWrap()) == ("", False)
    page.table.selectRow(1)
    assert page.table.item(1, 1).text() in page.chosen_title.text()
    page.table.clearSelection()
    click(page.apply)
    assert window.document.setup.plan.first_stage.max_num_seqs > 1
    assert said(page.verdict).endswith("Applied.")
    window.document.history.undo()
    assert window.document.project == before
    with qtbot.waitSignal(window.document.replaced):
        window.document.new()
    assert (page.record, page.table.isVisible()) == (None, False)


def test_closing_the_window_in_a_tuning_leaves_it_to_be_resumed(qtbot, window, open_app):
    page = tune_page(window, **QUICK)
    click(page.tune)
    qtbot.waitUntil(lambda: window.runner.live is not None, timeout=PATIENCE_MS)
    window.release()
    again = open_app()
    page = tune_page(again, **QUICK)
    qtbot.waitUntil(page.resume.isVisible)


def test_the_capacity_of_another_device_is_predicted_and_drawn(qtbot, window):
    with qtbot.waitSignal(window.document.reading, check_params_cb=lambda what: not what):
        window.document.choose("a device", device="orin-nano")
    page = tune_page(window, engines=1)
    with qtbot.waitSignal(page.searches.ended, timeout=PATIENCE_MS):
        click(page.sweep)
    assert page.capacity_text.text().startswith("Predicted roughly, with no calibration: it holds")
    assert list(page.capacity_chart.items[0].xData) == [
        point.users for point in page.searches.capacity.predicted
    ]
    plot = page.capacity_chart.plot
    plot.resize(plot.width() - 20, plot.height() - 20)
    assert plot.viewRange()[1][1] > max(page.capacity_chart.items[0].yData)
    window.document.edit(ttfb_ms=20.0)
    assert (page.capacity_chart.isVisible(), "holds" in page.capacity_text.text()) == (False, False)


def test_a_calibration_is_exported_and_imported(qtbot, window, answers, tmp_path):
    stored = stored_for(window.document.setup)
    card = tune_page(window).calibration
    qtbot.waitUntil(card.export_button.isEnabled)
    assert (card.calibrate.isEnabled(), "error of 4%" in card.text.text()) == (False, True)
    assert [card.costs.item(1, column).text() for column in range(2)] == ["Prompt of 128", "172 ms"]
    answers.append(copy := tmp_path / "copy.yaml")
    click(card.export_button)
    stored.unlink()
    answers.append(copy)
    click(card.import_button)
    qtbot.waitUntil(lambda: said(window.notice_area).startswith("Kept the calibration"))
    assert read_calibration(stored) == read_calibration(copy)


def test_a_window_follows_a_far_tuning_and_keeps_a_copy_of_it_once_stopped(qtbot, window, open_app, fake_ssh):
    connect(qtbot, window, fake_ssh)
    slow = QUICK | {"warmup": 500, "hold": "engines, cores, admission, max_num_batched_tokens"}
    click(tune_page(window, **slow).tune)
    wait(qtbot, lambda: window.runner.live and window.runner.live.replay)
    project = window.document.project
    window.runner.leave()
    window.release()

    again = open_app()
    connect(qtbot, again, fake_ssh)
    wait(qtbot, lambda: again.runner.found)
    again.runner.follow()
    page = tune_page(again, **slow)
    assert again.document.project == project
    wait(qtbot, lambda: page.record and page.record.candidates and again.runner.live)
    assert page.stop.isVisible()
    click(page.stop)
    until_idle(qtbot, again)
    assert page.resume.isVisible()
    assert not said(again.notice_area)
    fake_ssh.cut()
    assert last_tuning(again.document.whole) == page.searches.tuning
    assert (page.searches.tuning.folder / "trial-01/run.json").exists()
