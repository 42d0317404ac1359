"""The window on a far machine: every page, a link that drops, and jobs that outlast the window.

`open_app` fails any of these tests in which the GUI thread waits for the link.
"""

import pytest
from PySide6.QtWidgets import QApplication

from edge_tuner.gui.pages.table import PAGES
from edge_tuner.gui.state.document import ProjectDocument
from edge_tuner.results.stored import list_runs, read_listed_run
from tests.support.builders import cpu_device, setup_for
from tests.support.far_jobs import requests_on, runs_on
from tests.support.far_window import connect, menu_texts, wait
from tests.support.window import (
    choose_in,
    click,
    click_text,
    command,
    no_waiting_for_a_link,
    pick,
    run_to_the_end,
    said,
)

SHORT = {"requests": 6, "rate": 50.0, "input_tokens": 8, "output_tokens": 2, "engines": 1}


@pytest.fixture
def far(qtbot, window, fake_ssh):
    connect(qtbot, window, fake_ssh)
    window.document.edit(**SHORT)
    return window


def start_a_long_run(qtbot, window):
    window.document.edit(requests=5000, rate=20.0)
    window.document.history.setClean()
    click(window.top_bar.run)
    wait(qtbot, lambda: window.runner.live and window.runner.live.closed)


def state_on(device):
    return read_listed_run(runs_on(device)[-1]).info.state


def visit_everything(window):
    for title in PAGES:
        window.go_to(title)
        QApplication.processEvents()
    for picker in (window.top_bar.device, window.top_bar.model, window.top_bar.engine):
        menu_texts(picker)
    for text in ("^Dark theme", "^Copy diagnostics"):
        command(window, text)


def test_a_call_from_the_gui_thread_is_noticed(qapp, fake_ssh):
    document = ProjectDocument(setup_for(cpu_device()), None)
    with pytest.raises(AssertionError, match="waited for a link"), no_waiting_for_a_link():
        document.attempt(fake_ssh.machine().hardware.describe)


def test_every_page_works_on_the_device_and_then_with_the_device_off(qtbot, far, fake_ssh, answers, tmp_path):
    visit_everything(far)
    far.go_to("Device")
    for text in ("Probe again", "Check again"):
        with qtbot.waitSignal(far.document.reading, check_params_cb=lambda what: not what):
            click_text(far.device_page, text)
    for text in ("^Install an engine", "^Serve"):
        command(far, text)
        QApplication.activeModalWidget().reject()
    for _ in range(2):
        run_to_the_end(qtbot, far)
    far.stored.restore(list_runs()[0][0].folder)
    wait(qtbot, lambda: "now has the settings" in said(far.notice_area))
    far.go_to("Playground")
    far.playground_page.view.composer.text.setPlainText("Hello")
    with qtbot.waitSignal(far.runner.answered):
        click(far.playground_page.view.composer.send)
    assert "token" in far.playground_page.view.transcript.turns[0].answer.toPlainText()
    answers.append(tmp_path / "far.edgetuner")
    far.files.save()

    fake_ssh.cut()
    choose_in(far.top_bar.device, "Disconnect")
    pick(qtbot, far, far.top_bar.device, "This machine")
    far.document.open(tmp_path / "far.edgetuner")
    wait(qtbot, lambda: far.document.setup.host.off_note and not far.document.modified)
    visit_everything(far)
    far.go_to("Plan")
    far.document.edit(input_tokens=500)
    wait(qtbot, lambda: far.plan_page.prediction.forecast)
    answers += [tmp_path / "engine.yaml", tmp_path / "report.html"]
    click(far.top_bar.export)
    far.go_to("Compare")
    wait(qtbot, lambda: far.compare_page.comparison)
    assert far.compare_page.comparison.baseline.machine == "board"
    far.stored.report(far.compare_page.runs.ticked, "report.html")
    wait(qtbot, lambda: (tmp_path / "report.html").exists() and (tmp_path / "engine.yaml").exists())
    wait(qtbot, lambda: "report.html" in said(far.notice_area))


def test_a_lost_link_moves_nothing_and_the_charts_catch_up(qtbot, far, fake_ssh):
    start_a_long_run(qtbot, far)
    QApplication.processEvents()
    place = far.stack.geometry()
    fake_ssh.cut()
    wait(qtbot, lambda: "The job goes on" in far.status_bar.link_news.text())
    seen = len(far.runner.live.closed)
    wait(qtbot, lambda: requests_on(fake_ssh) > seen + 5)
    assert (far.stack.geometry(), far.runner.running) == (place, True)
    click(far.top_bar.run)
    assert "will be stopped once the link is back" in far.status_bar.link_news.text()
    fake_ssh.restore()
    wait(qtbot, lambda: not far.runner.running)
    assert len(far.runner.live.closed) == requests_on(fake_ssh)
    assert (far.status_bar.link_news.isVisible(), said(far.notice_area)) == (False, "")


def test_a_run_left_by_one_window_is_followed_and_stopped_by_the_next(
    qtbot, far, open_app, answers, fake_ssh
):
    start_a_long_run(qtbot, far)
    answers += [None, "Leave it going"]
    assert (far.close(), far.close()) == (False, True)

    window = open_app()
    pick(qtbot, window, window.top_bar.device, "tester@board")
    wait(qtbot, lambda: "board is busy with a run" in said(window.machines.notice_area))
    click_text(window.machines.notice_area, "Follow")
    wait(qtbot, lambda: window.runner.live and 0 in window.runner.live.records)
    assert (window.run_page.isVisible(), state_on(fake_ssh)) == (True, "running")
    window.document.history.setClean()
    answers.append("Stop it")
    assert window.close()
    wait(qtbot, lambda: state_on(fake_ssh) == "stopped")


def test_leaving_the_device_during_a_run_asks_what_becomes_of_it(qtbot, far, answers, fake_ssh):
    start_a_long_run(qtbot, far)
    far.go_to("Device")
    wait(qtbot, lambda: far.device_page.sensors.note.text() == "As the run samples them.")
    answers += [None, "Leave it going"]
    for address in (fake_ssh.address, ""):
        pick(qtbot, far, far.top_bar.device, "This machine")
        assert (far.document.setup.host.machine.address, far.runner.machine.address) == (address, address)
    assert (far.runner.running, state_on(fake_ssh), said(far.notice_area)) == (False, "running", "")
    command(far, "^Undo")
    wait(qtbot, lambda: far.runner.found)
    click_text(far.machines.notice_area, "Stop it")
    wait(qtbot, lambda: state_on(fake_ssh) == "stopped" and not far.runner.running)
