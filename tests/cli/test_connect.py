"""`edge-tuner connect`. tests/machine/provisioning has the faults, and tests/real a whole installation."""

from edge_tuner.storage.fingerprint import fingerprint
from tests.support.processes import cli, cli_json, wait_for


def test_an_edge_tuner_on_the_path_is_used_as_it_is(fake_ssh):
    connected = cli_json("connect", "tester@board")
    assert (connected["device"], connected["change"]) == ("ssh://tester@board", "none")
    assert (connected["program"], connected["build"]) == (str(fake_ssh.bin / "edge-tuner"), fingerprint())
    assert len(fake_ssh.logins) == 1


def test_it_shows_what_would_go_where_and_changes_nothing_unasked(fake_ssh):
    (fake_ssh.bin / "edge-tuner").unlink()
    declined = cli("connect", fake_ssh.address, input="n\n", status=1).stderr
    assert f"Where:   {fake_ssh.home}/app" in declined
    assert "Install Edge Tuner on board? [y/N]" in declined
    assert "--yes agrees beforehand" in cli("connect", fake_ssh.address, input="", status=2).stderr
    assert not fake_ssh.home.exists()


def test_another_command_names_connect_and_installs_nothing(fake_ssh):
    (fake_ssh.bin / "edge-tuner").unlink()
    error = cli("probe", "--device", fake_ssh.address, status=1).stderr
    assert "edge-tuner connect ssh://tester@board" in error


def test_removing_asks_first_and_stops_the_resident(fake_ssh):
    cli("connect", fake_ssh.address)
    (fake_ssh.home / "sent").mkdir()
    (fake_ssh.home / "sent/model.gguf").write_bytes(bytes(8192))
    assert "Sent:" in cli("connect", fake_ssh.address, "--remove", input="n\n", status=1).stderr
    assert (fake_ssh.home / "sent/model.gguf").exists()
    (removed,) = cli_json("connect", fake_ssh.address, "--remove", "--yes")["removed"]
    assert removed["paths"] == [str(fake_ssh.home / "sent")]
    assert not (fake_ssh.home / "sent").exists()
    wait_for(lambda: not fake_ssh.processes(), timeout_s=10)
    assert "nothing to remove" in cli("connect", fake_ssh.address, "--remove").stdout
