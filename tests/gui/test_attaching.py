"""The dialog that attaches the project to running servers."""

import socket
import threading

import pytest
from msgspec.structs import replace
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QLineEdit

from edge_tuner.app.runs import served_models
from edge_tuner.gui.dialogs.attaching import AttachDialog
from edge_tuner.machine.parts.servers import ServerListing
from edge_tuner.storage.settings import read_settings
from tests.support.servers import ScriptedEngine
from tests.support.window import PATIENCE_MS, click, click_text, pick, run_to_the_end, said, select
from tests.support.wyoming_server import WyomingServer


@pytest.fixture
def server(server):
    server.models = [{"id": "other:latest"}, {"id": "kiosk:latest"}]
    return server


def open_dialog(qtbot, window):
    menu = window.top_bar.engine.menu()
    menu.aboutToShow.emit()
    next(action for action in menu.actions() if action.text().startswith("Attached")).trigger()
    (dialog,) = (dialog for dialog in window.findChildren(AttachDialog) if dialog.isVisible())
    dialog.activateWindow()
    qtbot.waitUntil(dialog.urls.hasFocus)
    return dialog


def press(*keys):
    for key in keys:
        QTest.keyClick(QApplication.focusWidget(), key)


def retype(field, text):
    field.setFocus()
    field.selectAll()
    press(Qt.Key.Key_Delete)
    QTest.keyClicks(field, text)


def list_models(qtbot, dialog):
    click(dialog.list_button)
    return wait_for_listing(qtbot, dialog)


def wait_for_listing(qtbot, dialog):
    qtbot.waitUntil(lambda: dialog.notice_area.notices[0].tone != "plain", timeout=PATIENCE_MS)
    return [dialog.models.item(row).text() for row in range(dialog.models.count())]


def attach(qtbot, window, dialog, row):
    dialog.models.setCurrentRow(row)
    with qtbot.waitSignal(window.document.reading, check_params_cb=lambda what: not what):
        click(dialog.attach)


def demand_key(server, key):
    answer = server.handle

    def check(handler):
        if handler.headers.get("Authorization") == f"Bearer {key}":
            return answer(handler)
        return handler.reply(401, {"error": "no"})

    server.handle = check


def test_a_model_chosen_by_keyboard_is_the_one_measured_and_named(qtbot, window, server):
    window.document.edit(requests=2, rate=50.0, output_tokens=2)
    dialog = open_dialog(qtbot, window)
    QTest.keyClicks(QApplication.focusWidget(), f"{server.url}/v1")
    press(Qt.Key.Key_Return)
    assert wait_for_listing(qtbot, dialog) == ["other:latest", "kiosk:latest"]
    assert not dialog.attach.isEnabled()
    assert dialog.models.hasFocus()
    press(Qt.Key.Key_Down, Qt.Key.Key_Return)
    qtbot.waitUntil(lambda: window.document.setup.attached)
    assert window.document.project.endpoints == (server.url,)
    assert window.document.project.model == "kiosk:latest"
    run_to_the_end(qtbot, window)
    assert {body["model"] for body in server.bodies} == {"kiosk:latest"}
    assert window.run_page.details.served_model.text() == "Model: kiosk:latest"


def test_tab_follows_the_dialog_from_top_to_bottom(qtbot, window, server):
    dialog = open_dialog(qtbot, window)
    QTest.keyClicks(dialog.urls, server.url)
    press(Qt.Key.Key_Tab)
    assert wait_for_listing(qtbot, dialog)
    dialog.models.setCurrentRow(0)
    for control in (dialog.key, dialog.list_button, dialog.models, dialog.task, dialog.cancel, dialog.attach):
        assert QApplication.focusWidget() is control
        press(Qt.Key.Key_Tab)


def test_a_url_that_only_the_project_names_is_not_asked(qtbot, window, server):
    window.document.change(replace(window.document.project, engine="attached", endpoints=(server.url,)))
    dialog = open_dialog(qtbot, window)
    assert dialog.urls.text() == server.url
    press(Qt.Key.Key_Tab)
    QTest.keyClicks(dialog.key, "sesame")
    press(Qt.Key.Key_Tab)
    assert "press List models" in said(dialog.notice_area)
    assert not server.keys
    assert list_models(qtbot, dialog)
    dialog.reject()
    assert (read_settings().trusted_endpoints, read_settings().api_keys) == ((), {})


def test_a_key_is_asked_for_hidden_and_kept_out_of_the_project(qtbot, window, server, tmp_path):
    demand_key(server, "sesame")
    dialog = open_dialog(qtbot, window)
    retype(dialog.urls, server.url)
    assert not list_models(qtbot, dialog)
    assert said(dialog.notice_area) == f"{server.url} asks for a key. Type it under API key."
    retype(dialog.key, "wrong")
    assert not list_models(qtbot, dialog)
    assert "refused this key" in said(dialog.notice_area)
    retype(dialog.key, "sesame")
    assert dialog.key.echoMode() == QLineEdit.EchoMode.Password
    list_models(qtbot, dialog)
    attach(qtbot, window, dialog, 0)
    assert read_settings().api_keys == {server.url: "sesame"}
    window.document.save(tmp_path / "p.yaml")
    assert "sesame" not in (tmp_path / "p.yaml").read_text()


def test_a_stored_key_goes_only_to_its_own_server_and_can_be_removed(qtbot, window, server):
    window.document.host_state.change_settings(api_keys={f"{server.url}/v1": "sesame"})
    dialog = open_dialog(qtbot, window)
    with ScriptedEngine() as second:
        second.models = [{"id": "kiosk:latest"}]
        retype(dialog.urls, f"{server.url} {second.url}")
        assert list_models(qtbot, dialog) == ["kiosk:latest"]
    assert (server.keys, second.keys) == ({"Bearer sesame"}, {None})
    retype(dialog.urls, server.url)
    assert dialog.key.text() == "sesame"
    retype(dialog.key, "")
    list_models(qtbot, dialog)
    attach(qtbot, window, dialog, 0)
    assert read_settings().api_keys == {}


def test_a_server_that_is_down_is_reported_and_can_be_attached_anyway(qtbot, window):
    model = window.document.project.model
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}"
        dialog = open_dialog(qtbot, window)
        retype(dialog.urls, url)
        assert not list_models(qtbot, dialog)
    assert url in said(dialog.notice_area)
    assert "that the server is running" in said(dialog.notice_area)
    QApplication.processEvents()
    assert dialog.models.geometry().bottom() < dialog.task.geometry().top()  # the dialog has grown
    click_text(dialog, "Attach anyway")
    qtbot.waitUntil(lambda: window.document.setup.attached)
    assert window.document.project.model == model


def test_a_server_without_models_and_a_bad_url_are_explained(qtbot, window, server):
    server.models = None  # as Ollama answers
    dialog = open_dialog(qtbot, window)
    retype(dialog.urls, server.url)
    assert list_models(qtbot, dialog) == ["The server's own"]
    assert "lists no model" in said(dialog.notice_area)
    retype(dialog.urls, "kiosk")
    assert not list_models(qtbot, dialog)
    assert "'kiosk' is not an engine's URL" in said(dialog.notice_area)
    assert not dialog.attach.isEnabled()


def test_the_listing_runs_off_the_windows_thread_and_an_edit_drops_it(qtbot, window, monkeypatch):
    may_answer = threading.Event()
    threads = []

    def slow_listing(_machine, url, _key):
        threads.append(threading.current_thread())
        may_answer.wait(PATIENCE_MS / 1000)
        return ServerListing([url], ())

    monkeypatch.setattr(served_models, "list_server", slow_listing)
    dialog = open_dialog(qtbot, window)
    for url in ("http://first", "http://second"):
        retype(dialog.urls, url)
        click(dialog.list_button)
    may_answer.set()
    assert wait_for_listing(qtbot, dialog) == ["http://second"]
    assert threading.main_thread() not in threads


def test_a_models_name_stays_plain_text(qtbot, window, server):
    name = "<b>R&D"
    server.models = [{"id": name}]
    window.document.edit(requests=1, output_tokens=2)
    dialog = open_dialog(qtbot, window)
    retype(dialog.urls, server.url)
    assert list_models(qtbot, dialog) == [name]
    attach(qtbot, window, dialog, 0)
    run_to_the_end(qtbot, window)
    shown = window.run_page.details.served_model
    assert (shown.text(), shown.textFormat()) == (f"Model: {name}", Qt.TextFormat.PlainText)
    assert "&lt;b&gt;R&amp;D" in shown.toolTip()


def test_the_task_shapes_the_pages_and_goes_with_the_server(qtbot, window, server):
    model = window.document.project.model
    dialog = open_dialog(qtbot, window)
    retype(dialog.urls, server.url)
    list_models(qtbot, dialog)
    select(dialog.task, "Speech")
    attach(qtbot, window, dialog, 1)
    window.go_to("Run")
    assert window.document.project.task == "speak"
    assert window.run_page.speech.isVisible()
    pick(qtbot, window, window.top_bar.engine, "Simulated")
    assert (window.document.project.model, window.document.project.task) == (model, "auto")
    assert not window.run_page.speech.isVisible()


def test_a_wyoming_server_tells_its_task(qtbot, window):
    dialog = open_dialog(qtbot, window)
    with WyomingServer(transcribes=True) as server:
        retype(dialog.urls, server.url)
        assert list_models(qtbot, dialog) == ["ears"]
    attach(qtbot, window, dialog, 0)
    assert (window.document.project.endpoints, window.document.setup.task) == ((server.url,), "transcribe")


def test_a_wyoming_speaker_is_offered_only_the_settings_that_reach_it(qtbot, window):
    window.document.attach(("tcp://127.0.0.1:10200",), "", "speak")  # which contacts no server
    qtbot.waitUntil(lambda: window.document.setup.attached)
    window.go_to("Run")
    rows = window.run_page.speech.form.rows
    assert [key for key, field in rows.items() if field.isVisible()] == ["voice"]
