"""Logins by the real ssh to a real sshd."""

import os
import pty
import shlex
import shutil
import socket
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from edge_tuner.machine.ssh import ASKPASS_VARIABLE, failures, login
from edge_tuner.machine.ssh.address import Address
from edge_tuner.machine.ssh.command import PROGRAM_VARIABLE, ssh_command
from edge_tuner.machine.ssh.login import log_in
from edge_tuner.machine.ssh.prompts import prompt_of
from edge_tuner.machine.ssh.questions import Questions
from tests.support.processes import COMMAND, alive, descendants, wait_for
from tests.support.ssh import PASSWORD, make_key, need_openssh, write_script

BY_PASSWORD = "PubkeyAuthentication no\nPasswordAuthentication yes"
BY_DIALOGUE = "PubkeyAuthentication no\nKbdInteractiveAuthentication yes\nUsePAM yes"
SHELLS = [path for name in ("bash", "dash", "zsh", "fish", "tcsh") if (path := shutil.which(name))]


class User:
    """Gives the same answer to every prompt."""

    def __init__(self, answer):
        self.answer = answer
        self.prompts = []

    def __call__(self, prompt):
        self.prompts.append(prompt)
        return self.answer

    @property
    def kinds(self):
        return [prompt.kind for prompt in self.prompts]


def home_on(device, on_prompt=None, address=None, **options):
    with log_in(Address.parse(address or device.address), on_prompt, **options) as shell:
        return shell.run('printf %s "$HOME"').output


def logs_in(device, *arguments, **options):
    return home_on(device, *arguments, **options) == str(device.user_home)


def add_jump_host(device):
    """Makes the device its own jump host."""
    device.configure_client(
        f"Host board\n ProxyJump gate\nHost gate\n HostName 127.0.0.1\n Port {device.server_port}"
    )


@pytest.fixture
def by_password(start_sshd):
    need_openssh(namespaces=True)
    return start_sshd(server_config=BY_PASSWORD)


def test_a_script_gives_its_status_and_all_its_output(sshd):
    with log_in(Address.parse(sshd.address)) as shell:
        assert shell.run('cat; echo "it\'s"; printf no >&2; exit 7') == (7, "it's\nno")
        assert shell.run("if").status == 2
        assert shell.run("true") == (0, "")


@pytest.mark.parametrize("shell", SHELLS, ids=os.path.basename)
def test_any_login_shell_will_do(sshd, shell):
    sshd.environment["SHELL"] = shell
    assert logs_in(sshd)


def test_a_config_for_sessions_at_a_terminal_changes_nothing(sshd):
    lines = [
        *("RequestTTY force", "RemoteCommand tmux", "LogLevel QUIET", "SessionType none", "StdinNull yes"),
        *("ForkAfterAuthentication yes", "PermitLocalCommand yes", "LocalCommand echo here"),
        *("ExitOnForwardFailure yes", f"LocalForward 127.0.0.1:{sshd.server_port} 127.0.0.1:1"),
        *("ControlMaster auto", "ControlPersist 60", f"ControlPath {sshd.folder}/master"),
    ]
    sshd.configure_client("\n".join(lines))
    with log_in(Address.parse(sshd.address)) as shell:
        assert shell.run("printf 'a\\nb'") == (0, "a\nb")
        assert shell.login_text == ""
    assert not (sshd.folder / "master").exists()


def test_a_master_of_the_users_is_used_unless_it_is_to_be_passed_by(sshd):
    sshd.configure_client(f"ControlPath {sshd.folder}/master")
    with subprocess.Popen([sshd.program, "-MN", "board"]) as master:
        try:
            wait_for((sshd.folder / "master").exists)
            assert logs_in(sshd)
            assert sshd.network.connections == 1
            assert logs_in(sshd, share_connection=False)
            assert sshd.network.connections == 2
            sshd.login_script.write_text("exit")
            with pytest.raises(failures.LoginScriptError):
                logs_in(sshd)
            assert master.poll() is None
        finally:
            master.terminate()


def test_an_ipv6_address_reaches_a_proxy_command_whole(sshd):
    words = sshd.folder / "words"
    proxy = write_script(sshd.folder / "proxy", f"printf '%s\\n' \"$@\" >{words}")
    sshd.configure_client(f"ProxyCommand {proxy} %r %h %p")
    with pytest.raises(failures.UnreachableError, match="ssh could not log in to fe80::1%usb0"):
        log_in(Address.parse("ann@lab.example@[fe80::1%usb0]:2222"))
    assert words.read_text().splitlines() == ["ann@lab.example", "fe80::1%usb0", "2222"]


@pytest.mark.parametrize("setting", ["yes", "ask", "accept-new"])
def test_host_checking_stays_as_the_user_set_it(sshd, setting):
    sshd.configure_client(f"StrictHostKeyChecking {setting}\nForwardAgent yes")

    def settings(*command):
        lines = subprocess.run([sshd.program, "-G", *command], capture_output=True, text=True).stdout
        return set(lines.splitlines())

    changed = settings(*ssh_command(Address("board")).words[1:]) - settings("board")
    assert {line.split()[0] for line in changed} <= {
        *("requesttty", "clearallforwardings", "forwardagent", "loglevel"),
        *("serveraliveinterval", "serveralivecountmax"),
    }
    assert "forwardagent no" in changed


def test_an_unknown_host_key_is_shown_and_kept_once_accepted(sshd):
    sshd.known_hosts.write_text("")
    user = User("yes")
    assert logs_in(sshd, user)
    assert logs_in(sshd, user)
    listed = subprocess.run(["ssh-keygen", "-lf", sshd.folder / "host-key"], capture_output=True, text=True)
    assert user.kinds == ["host_key"]
    assert listed.stdout.split()[1] in user.prompts[0].text


@pytest.mark.parametrize("user", [None, User(None), User("no")], ids=["nobody", "cancelled", "refused"])
def test_an_unknown_host_key_is_never_taken_unasked(sshd, user):
    sshd.known_hosts.write_text("")
    with pytest.raises(failures.UnknownHostKeyError, match=f"`ssh -l {sshd.user} board`"):
        logs_in(sshd, user)
    assert sshd.known_hosts.read_text() == ""


def test_a_changed_host_key_is_refused_until_the_user_forgets_the_old_one(sshd):
    sshd.known_hosts.write_text(f"\n[127.0.0.1]:{sshd.network.port} {make_key(sshd.folder / 'other')}")
    user = User("yes")
    with pytest.raises(failures.ChangedHostKeyError, match="may be posing as it") as raised:
        logs_in(sshd, user)
    assert not user.prompts
    subprocess.run(shlex.split(str(raised.value).split("`")[1]), check=True, capture_output=True)
    assert logs_in(sshd, user)


def test_a_wrong_key_is_named_even_if_the_config_silences_ssh(sshd):
    sshd.configure_client("LogLevel QUIET")
    make_key(sshd.key)
    with pytest.raises(failures.WrongKeyError, match=r"accepted none of your keys.*authorized_keys"):
        logs_in(sshd)


def test_a_key_that_others_can_read_is_named(sshd):
    sshd.key.chmod(0o644)
    with pytest.raises(failures.WrongKeyError, match="chmod 600"):
        logs_in(sshd)


def test_a_keys_passphrase_is_asked_for(sshd):
    sshd.authorized_keys.write_text(make_key(sshd.key, PASSWORD))
    user = User(PASSWORD)
    assert logs_in(sshd, user)
    assert user.kinds == ["passphrase"]
    with pytest.raises(failures.WrongPasswordError, match="passphrase did not open your key"):
        logs_in(sshd, User("wrong"))
    with pytest.raises(failures.AnswerNeededError, match="needs the passphrase of your key"):
        logs_in(sshd)


def test_with_nobody_to_ask_a_locked_key_gives_way_to_the_next(sshd):
    locked = sshd.folder / "locked"
    sshd.authorized_keys.write_text(sshd.authorized_keys.read_text() + make_key(locked, PASSWORD))
    sshd.configure_client(f"IdentityFile {locked}")
    assert logs_in(sshd)


@pytest.mark.parametrize("method", [BY_PASSWORD, BY_DIALOGUE], ids=["password", "keyboard-interactive"])
def test_a_password_is_asked_for_once_and_kept_nowhere(start_sshd, method, tmp_path, caplog):
    need_openssh(namespaces=True)
    caplog.set_level("DEBUG")
    user = User(PASSWORD)
    machine = start_sshd(server_config=method).connect(on_prompt=user)
    assert machine.models.cached() == {}
    assert user.kinds == ["password"]
    assert user.prompts[0].secret
    assert PASSWORD not in caplog.text
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]
    for process in descendants():
        with suppress(psutil.Error):
            assert PASSWORD not in [*process.cmdline(), *process.environ().values()]


def test_a_wrong_password_is_named(by_password):
    by_password.configure_client("NumberOfPasswordPrompts 2")
    user = User("wrong")
    with pytest.raises(failures.WrongPasswordError, match=f"password for {by_password.user}@127.0.0.1 was"):
        logs_in(by_password, user)
    assert user.kinds == ["password"] * 2
    assert [prompt.is_repeated for prompt in user.prompts] == [False, True]


@pytest.mark.parametrize(
    ("user", "failure"), [(None, failures.AnswerNeededError), (User(None), failures.LoginCancelledError)]
)
def test_giving_up_sends_no_password_that_could_lock_the_account(by_password, user, failure):
    with pytest.raises(failure):
        logs_in(by_password, user)
    log = wait_for(lambda: "[preauth]" in (log := by_password.log.read_text()) and log)
    assert "Failed" not in log


def test_a_jump_hosts_questions_reach_the_user(by_password):
    add_jump_host(by_password)
    user = User(PASSWORD)
    assert logs_in(by_password, user)
    assert user.kinds == ["password"] * 2
    assert not any(prompt.is_repeated for prompt in user.prompts)
    with pytest.raises(failures.AnswerNeededError):
        logs_in(by_password)


def test_a_command_asks_on_its_terminal_without_showing_the_password(by_password):
    by_password.known_hosts.write_text("")
    program = (
        "from edge_tuner.machine.ssh import address, login, prompts\n"
        f"shell = login.log_in(address.Address.parse({by_password.address!r}), prompts.terminal_prompter())\n"
        "print(shell.run('echo logged in').output)"
    )
    ours, theirs = pty.openpty()
    shown = bytearray()

    def read_until(words):
        while words not in shown:
            shown.extend(os.read(ours, 1000))

    terminal = {"stdin": theirs, "stdout": theirs, "stderr": theirs, "start_new_session": True}
    with subprocess.Popen([sys.executable, "-c", program], **terminal):
        os.close(theirs)
        read_until(b"continue connecting")
        os.write(ours, b"yes\n")
        read_until(b"password:")
        os.write(ours, f"{PASSWORD}\n".encode())
        read_until(b"logged in")
    os.close(ours)
    assert PASSWORD.encode() not in shown


def test_the_apps_own_command_takes_questions_as_on_windows_and_only_with_the_token():
    questions = Questions("board")
    environment = os.environ | questions.environment
    stranger = environment | {ASKPASS_VARIABLE: environment[ASKPASS_VARIABLE] + "0"}
    assert subprocess.run([*COMMAND, "Password:"], env=stranger).returncode == 1
    with subprocess.Popen([*COMMAND, "Code\x1b[2J:"], env=environment, stdout=subprocess.PIPE) as asking:
        question = questions.waiting.get(timeout=30)
        question.answer(PASSWORD)
        assert asking.stdout.read().decode() == f"{PASSWORD}\n"
    questions.close()
    assert (question.prompt.kind, question.prompt.text) == ("code", "Code[2J:")
    assert question.prompt.withdrawn.wait(30)


@pytest.mark.parametrize(
    ("text", "hint", "kind"),
    [
        ("(nv@board) Verification code: ", "", "code"),
        ("(nv@board) Are you sure you want to continue connecting (yes/no)? ", "", "code"),
        ("Please type 'yes', 'no' or the fingerprint: ", "", "host_key"),
        ("Confirm user presence for key ED25519-SK", "none", "notice"),
        ("Allow use of key?", "confirm", "confirm"),
    ],
)
def test_a_prompts_kind(text, hint, kind):
    assert prompt_of(text, hint, "board").kind == kind


def test_a_closed_port_is_refused_also_behind_a_jump_host(sshd):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        port = closed.getsockname()[1]
        with pytest.raises(
            failures.SshRefusedError, match=f"127.0.0.1 refused the connection on port {port}"
        ):
            logs_in(sshd, address=f"board:{port}")
        add_jump_host(sshd)
        with pytest.raises(failures.SshRefusedError, match="board refused the connection"):
            logs_in(sshd, address=f"board:{port}")


@pytest.mark.parametrize(
    ("host", "failure"), [("board.invalid", failures.NoSuchHostError), ("192.0.2.7", failures.NoRouteError)]
)
def test_a_host_that_cannot_be_found_is_named(sshd, monkeypatch, host, failure):
    need_openssh(namespaces=True)
    without_network = write_script(sshd.folder / "alone", f'exec unshare --net {sshd.program} "$@"')
    monkeypatch.setenv(PROGRAM_VARIABLE, str(without_network))
    with pytest.raises(failure, match=host):
        log_in(Address(host))


def test_a_host_that_never_answers_times_out(sshd, monkeypatch):
    monkeypatch.setattr(login, "REACHING_S", 0.2)
    sshd.freeze()
    with pytest.raises(failures.TimedOutError, match="board did not answer in time"):
        logs_in(sshd)


def test_a_broken_config_is_named(sshd):
    sshd.configure_client("Hots board")
    with pytest.raises(failures.SshConfigError, match=r"line 1: Bad configuration option: hots"):
        logs_in(sshd)


def test_no_ssh_program_says_how_to_get_one(monkeypatch, tmp_path):
    with pytest.raises(failures.NoSshError, match=f"{PROGRAM_VARIABLE} names"):
        log_in(Address("board"))
    monkeypatch.delenv(PROGRAM_VARIABLE)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(failures.NoSshError, match="openssh-client"):
        log_in(Address("board"))


def test_an_old_ssh_gets_only_options_that_it_knows(monkeypatch, tmp_path):
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.setenv(PROGRAM_VARIABLE, str(write_script(tmp_path / "ssh", "echo OpenSSH_8.2p1 >&2")))
    command = ssh_command(Address("board"))
    assert "SessionType" not in " ".join(command.words)
    assert command.environment["DISPLAY"]


def test_text_from_a_login_script_is_passed_over_and_named(sshd):
    sshd.login_script.write_text("printf 'Welcome \\033[1m\\377'; echo Permission denied >&2")
    machine = sshd.connect()
    assert machine.models.cached() == {}
    assert "A login script on board prints text: 'Welcome [1m" in machine.login_notice


@pytest.mark.parametrize(
    ("script", "failure", "words"),
    [
        ("echo Not today; exit 1", failures.LoginScriptError, "It printed: Not today"),
        ("printf 'Which ROS? '; read -r answer", failures.LoginScriptError, "It printed: Which ROS?"),
        ("exec cat", failures.LoginScriptError, "may wait for input"),
        ("echo \"'sh' is not recognized as an internal\" >&2; exit 1", failures.NoPosixShellError, "Windows"),
    ],
)
def test_a_login_that_gives_no_shell_is_explained(sshd, monkeypatch, script, failure, words):
    monkeypatch.setattr(login, "LOGIN_SCRIPTS_S", 1)
    sshd.login_script.write_text(script)
    with pytest.raises(failure, match=words):
        logs_in(sshd)


def test_ssh_and_its_jump_end_with_an_app_that_is_killed_on_a_frozen_link(sshd):
    add_jump_host(sshd)
    program = (
        "from edge_tuner.machine.ssh import address, login\n"
        f"shell = login.log_in(address.Address.parse({sshd.address!r}))\n"
        "print(flush=True); input()"
    )
    with subprocess.Popen(
        [sys.executable, "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as app:
        app.stdout.readline()
        children = descendants(app.pid)
        assert [child.name() for child in children].count("ssh") == 2
        sshd.freeze()
        app.kill()
    wait_for(lambda: not alive(children), timeout_s=10)
