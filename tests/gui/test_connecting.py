"""From the Device menu to a machine over SSH, and away from it again."""

import sys

import pytest
from msgspec.structs import replace
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QLineEdit

from edge_tuner.gui.dialogs.connecting.offer import OfferDialog
from edge_tuner.gui.dialogs.connecting.prompt import PromptDialog
from edge_tuner.schema.project.project import THIS_MACHINE
from edge_tuner.storage.settings import read_settings
from tests.support.builders import write_gguf, write_tree
from tests.support.far_window import connect, dialog_of, menu_texts, start_connecting, wait
from tests.support.processes import named
from tests.support.ssh import PASSWORD, need_openssh, write_script
from tests.support.window import choose_in, click, click_text, command, pick, said


def test_a_typed_address_puts_every_page_on_that_machine_with_one_login(qtbot, window, fake_ssh):
    fake_ssh.login_script.write_text("echo Welcome")
    connect(qtbot, window, fake_ssh)
    assert window.document.project.device == fake_ssh.address
    assert window.top_bar.device.value.startswith("board · ")
    assert (window.runner.machine.address, len(fake_ssh.logins)) == (fake_ssh.address, 1)
    window.go_to("Device")
    assert "Welcome" in window.device_page.login_notice.text()
    sensors = window.device_page.sensors
    wait(qtbot, lambda: dict(sensors.facts)["Available RAM"].endswith("iB"))
    assert any(text.endswith("\tconnected") for text in menu_texts(window.top_bar.device))

    pick(qtbot, window, window.top_bar.device, "DGX Spark")
    assert (sensors.facts, sensors.connect_button.isVisible()) == ([], True)
    assert window.runner.machine.is_local


def test_undo_and_redo_take_the_host_along_without_waiting_for_the_link(qtbot, window, fake_ssh):
    connect(qtbot, window, fake_ssh)
    window.document.host_state.change_settings(theme="dark")
    fake_ssh.freeze()
    for step, address in (("^Undo", ""), ("^Redo", fake_ssh.address)):
        command(window, step)
        host = window.document.setup.host
        assert (host.machine.address, window.runner.machine.address) == (address, address)
        assert host.settings.theme == "dark"
    fake_ssh.restore()


def test_a_model_that_the_other_machine_lacks_gives_way_to_a_bundled_one(qtbot, window, fake_ssh):
    write_gguf(fake_ssh.user_home / "only-there.gguf")
    connect(qtbot, window, fake_ssh)
    window.document.choose_model("it", "~/only-there.gguf")
    wait(qtbot, lambda: window.document.project.model == "~/only-there.gguf")
    pick(qtbot, window, window.top_bar.device, "This machine")
    assert window.document.project.device == THIS_MACHINE
    assert "has taken its place" in said(window.notice_area)


@pytest.mark.parametrize(
    ("typed", "printed", "shown"),
    [
        ("-oProxyCommand=x", "", "cannot be a host's name"),
        ("board", "ssh: Could not resolve hostname board: Name or service not known\n", "board"),
    ],
)
def test_a_failure_is_shown_in_the_dialog_which_stays_for_another_try(
    qtbot, window, fake_ssh, typed, printed, shown
):
    fake_ssh.fail_with(printed)
    dialog = start_connecting(window, typed)
    wait(qtbot, lambda: shown in said(dialog.notice_area))
    assert (dialog.proceed.isEnabled(), len(fake_ssh.logins)) == (True, int(bool(printed)))
    assert (window.document.project.device, read_settings().trusted_hosts) == (THIS_MACHINE, ())
    click(dialog.cancel)


def test_cancel_ends_a_login_that_hangs(qtbot, window, fake_ssh):
    fake_ssh.login_script.write_text("sleep 600")
    dialog = start_connecting(window, fake_ssh.address)
    wait(qtbot, fake_ssh.processes)
    click(dialog.cancel)
    wait(qtbot, lambda: not fake_ssh.processes())
    assert (dialog.proceed.isEnabled(), said(dialog.notice_area)) == (True, "")
    click(dialog.cancel)


def test_a_host_key_and_a_password_are_asked_for_again_by_the_button_and_never_stored(
    qtbot, window, start_sshd, tmp_path
):
    need_openssh(namespaces=True)
    device = start_sshd(server_config="PasswordAuthentication yes\nPubkeyAuthentication no")
    device.known_hosts.write_text("")

    def type_password():
        prompt = dialog_of(qtbot, PromptDialog, lambda shown: shown.prompt.kind == "password")
        assert prompt.field.echoMode() == QLineEdit.EchoMode.Password
        assert not prompt.refusal.isVisible()
        prompt.field.setText("wrong")
        click(prompt.proceed)
        prompt = dialog_of(qtbot, PromptDialog, lambda shown: shown.refusal.isVisible())
        prompt.field.setText(PASSWORD)
        QTest.keyClick(prompt.field, Qt.Key.Key_Return)
        wait(qtbot, lambda: window.link.is_up and not window.link.machine.is_local)

    start_connecting(window, device.address)
    key = dialog_of(qtbot, PromptDialog)
    assert ("SHA256:" in key.text.text(), key.proceed.isDefault()) == (True, False)
    click(key.proceed)
    type_password()
    device.cut()
    device.restore()
    wait(qtbot, lambda: not (window.link.is_up or window.link.state.retrying))
    click(window.status_bar.reconnect)
    type_password()
    files = (path for path in tmp_path.rglob("*") if path.is_file())
    assert [path for path in files if PASSWORD.encode() in path.read_bytes()] == []


def test_another_version_is_named_and_nothing_is_installed_until_the_user_agrees(qtbot, window, fake_ssh):
    write_script(fake_ssh.bin / "edge-tuner", "echo edge-tuner-link 0123456789ab 0.0.7")
    (fake_ssh.bin / "python3").symlink_to(sys.executable)
    dialog = start_connecting(window, fake_ssh.address)
    offer = dialog_of(qtbot, OfferDialog)
    assert str(fake_ssh.home) in dict(offer.facts)["Where"]
    assert "board has Edge Tuner 0.0.7" in offer.about.text()
    click(offer.cancel)
    wait(qtbot, lambda: "needs its own version" in said(dialog.notice_area))
    assert not fake_ssh.home.exists()
    click(dialog.cancel)


def test_a_file_that_names_a_host_connects_only_after_consent(qtbot, window, answers, fake_ssh, tmp_path):
    path = tmp_path / "theirs.edgetuner"
    path.write_text(f"format: 1\ndevice: {fake_ssh.address}\nmodel: smollm2-135m-instruct\n")
    answers.append(None)
    window.document.open(path)
    wait(qtbot, lambda: "have not allowed" in said(window.notice_area))
    assert (fake_ssh.logins, window.document.path) == ([], None)
    answers.append("Allow")
    window.document.open(path)
    wait(qtbot, lambda: window.document.path == path)
    assert window.runner.machine.address == fake_ssh.address

    window.document.new()
    wait(qtbot, lambda: not window.document.path)
    assert window.document.project.device == fake_ssh.address
    recovered = []
    local = replace(window.document.project, device=THIS_MACHINE)
    window.document.recover(local, None, lambda: recovered.append(window.document.setup.host.machine))
    wait(qtbot, lambda: recovered)
    assert recovered[0].is_local


def test_after_disconnecting_the_plan_stays_and_run_offers_to_reconnect(qtbot, window, fake_ssh):
    connect(qtbot, window, fake_ssh)
    choose_in(window.top_bar.device, "Disconnect from tester@board")
    wait(qtbot, lambda: "Disconnected from board" in window.status_bar.link_news.text())
    window.document.edit(max_num_seqs=3)
    assert window.document.setup.plan.engines[0].stages[0].max_num_seqs == 3
    click(window.top_bar.run)
    click_text(window.notice_area, "Reconnect")
    wait(qtbot, lambda: window.link.is_up and not window.document.setup.host.off_note)
    assert window.runner.machine is window.document.setup.host.machine
    assert not window.status_bar.link_news.isVisible()


def test_cancelling_a_reconnect_ends_its_login_and_allows_another(qtbot, window, fake_ssh):
    connect(qtbot, window, fake_ssh)
    choose_in(window.top_bar.device, "Disconnect from tester@board")
    fake_ssh.login_script.write_text("exec sleep 600")
    wait(qtbot, window.status_bar.reconnect.isVisible)
    click(window.status_bar.reconnect)
    wait(qtbot, lambda: named(fake_ssh.processes(), "sleep") and "Reading" in said(window.notice_area))
    click_text(window.notice_area, "Cancel")
    qtbot.waitUntil(lambda: not named(fake_ssh.processes(), "sleep"), timeout=10_000)
    fake_ssh.login_script.write_text("")
    click(window.status_bar.reconnect)
    wait(qtbot, lambda: window.link.is_up)


def test_a_key_that_is_typed_for_a_devices_loopback_is_not_the_laptops(qtbot, window, fake_ssh):
    url = "http://127.0.0.1:1"
    window.document.host_state.store_api_keys({url: "laptop"})
    connect(qtbot, window, fake_ssh)
    window.document.host_state.store_api_keys({url: "device"})
    assert read_settings().api_keys == {url: "laptop", f"{url} on {fake_ssh.address}": "device"}


def test_removing_shows_what_would_go_and_then_takes_it_off_the_device(qtbot, window, fake_ssh):
    connect(qtbot, window, fake_ssh)
    wait(qtbot, lambda: window.runner.worker_state)
    private_copy = write_tree(fake_ssh.home / "app", {"found-here": ""})
    menu_texts(window.top_bar.device)
    (action,) = window.top_bar.device.submenus["Remove Edge Tuner from"].actions()
    action.trigger()
    offer = dialog_of(qtbot, OfferDialog)
    assert str(private_copy) in dict(offer.facts)["App"]
    click(offer.proceed)
    wait(qtbot, lambda: "was removed from" in said(window.notice_area))
    wait(qtbot, lambda: not fake_ssh.processes())
    assert (window.link.is_up, private_copy.exists()) == (False, False)
