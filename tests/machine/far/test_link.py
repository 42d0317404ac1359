"""A link that breaks, and comes back."""

import threading

import pytest

from edge_tuner.machine.far import link, wire
from edge_tuner.machine.far.link import LinkState
from edge_tuner.machine.ssh import failures
from tests.support.processes import alive, descendants, wait_for
from tests.support.ssh import PASSWORD, make_key, write_script


def wait_until_up(machine):
    wait_for(lambda: machine.link == LinkState("up"))


def test_listeners_hear_each_state_in_order(fake_ssh):
    machine = fake_ssh.machine()
    states = []
    machine.listen(states.append)
    machine.connect()
    fake_ssh.cut()
    wait_for(lambda: isinstance(machine.link.error, failures.NoRouteError))
    fake_ssh.restore()
    wait_until_up(machine)
    machine.close()
    told = [(state.status, state.connecting, state.retrying) for state in states]
    assert told[:3] == [("down", True, False), ("up", False, False), ("down", False, True)]
    assert told[-3:] == [("down", True, True), ("up", False, False), ("gone", False, False)]


def test_a_frozen_link_fails_its_calls_and_is_made_again(sshd, monkeypatch):
    machine = sshd.connect()
    before = [process for process in descendants() if process.name() == "ssh"]
    sshd.freeze()
    monkeypatch.setattr(wire, "BEAT_EVERY_S", 0.05)
    with pytest.raises(failures.LinkDownError, match="board has stopped answering"):
        machine.models.cached()
    monkeypatch.setattr(wire, "BEAT_EVERY_S", 1)
    assert before
    assert not alive(before)
    sshd.restore()
    wait_until_up(machine)
    assert machine.models.cached() == {}


def test_beats_keep_a_quiet_wire_alive_and_silence_ends_it(monkeypatch):
    monkeypatch.setattr(wire, "BEAT_EVERY_S", 0.01)
    sent = threading.Semaphore(0)
    beats = []
    silent_after = []

    def write(beat):
        beats.append(beat)
        sent.release()

    def read():
        """Returns each of the first hundred beats, and then nothing until the silence is noticed."""
        if len(beats) < 100:
            sent.acquire()
            return beats[0]
        wait_for(lambda: silent_after)
        return b""

    quiet = wire.Wire(read, write)
    quiet.keep_alive(40, lambda: silent_after.append(len(beats)))
    assert list(quiet.frames()) == []
    assert silent_after[0] >= 100


def test_a_request_to_reconnect_does_not_wait_for_the_next_retry(fake_ssh, monkeypatch):
    monkeypatch.setattr(link, "RETRY_AFTER_S", (0, 0, 3600))
    machine = fake_ssh.connect()
    fake_ssh.cut()
    wait_for(lambda: len(fake_ssh.logins) == 3 and not machine.link.connecting)
    fake_ssh.restore()
    machine.reconnect()
    wait_until_up(machine)
    assert len(fake_ssh.logins) == 4


def test_a_request_to_reconnect_replaces_an_attempt_that_hangs(fake_ssh):
    machine = fake_ssh.connect()
    hanging = fake_ssh.folder / "hanging"
    fake_ssh.login_script.write_text(f"[ -e {hanging} ] || {{ touch {hanging}; exec sleep 3600; }}")
    fake_ssh.cut()
    fake_ssh.restore()
    wait_for(hanging.exists)
    machine.connect()
    assert machine.link == LinkState("up")
    wait_for(lambda: "sleep" not in [process.name() for process in fake_ssh.processes()])


def test_an_automatic_attempt_asks_nothing_and_then_waits_for_the_user(sshd):
    sshd.authorized_keys.write_text(make_key(sshd.key, PASSWORD))
    prompts = []
    may_ask = []

    def find_program(_shell, attended):
        may_ask.append(attended)
        return ["edge-tuner"]

    machine = sshd.connect(
        on_prompt=lambda prompt: prompts.append(prompt) or PASSWORD, find_program=find_program
    )
    sshd.cut()
    sshd.restore()
    wait_for(lambda: isinstance(machine.link.error, failures.AnswerNeededError))
    assert not machine.link.retrying
    assert len(prompts) == 1
    machine.reconnect()
    wait_until_up(machine)
    assert len(prompts) == 2
    sshd.authorized_keys.write_text(make_key(sshd.key))
    sshd.cut()
    sshd.restore()
    wait_for(lambda: may_ask == [True, True, False])


def test_closing_withdraws_a_question_and_ends_the_attempt(sshd):
    sshd.known_hosts.write_text("")

    def close_and_agree(prompt):
        machine.close()
        assert prompt.withdrawn.is_set()
        return "yes"

    machine = sshd.machine(on_prompt=close_and_agree)
    with pytest.raises(failures.LoginCancelledError):
        machine.connect()
    assert sshd.known_hosts.read_text() == ""
    assert "ssh" not in [process.name() for process in alive(descendants())]


def test_a_first_attempt_that_fails_is_not_repeated(fake_ssh):
    fake_ssh.cut()
    machine = fake_ssh.machine()
    with pytest.raises(failures.NoRouteError) as raised:
        machine.connect()
    assert machine.link == LinkState("down", raised.value)


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("echo No module named msgspec >&2; exit 1", "did not start on board. No module named msgspec"),
        ("echo Nothing to do", "did not start on board. Nothing to do"),
        ("echo edge-tuner-link 0123 9.9", r"another version of Edge Tuner: 9\.9"),
    ],
)
def test_a_far_program_that_cannot_serve_is_named(fake_ssh, script, words):
    write_script(fake_ssh.bin / "edge-tuner", script)
    with pytest.raises(failures.FarProgramError, match=words):
        fake_ssh.connect()
