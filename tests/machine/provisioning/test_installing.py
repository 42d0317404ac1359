"""Finding, installing and updating the copy on a device."""

import fcntl
import hashlib
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path
from subprocess import PIPE

import pytest

from edge_tuner.machine.provisioning import fetching
from edge_tuner.machine.provisioning.finding import NoCopyError, program_finder
from edge_tuner.machine.provisioning.offers import InstallDialogue
from edge_tuner.machine.provisioning.survey import survey_copies
from edge_tuner.machine.ssh.address import Address
from edge_tuner.machine.ssh.login import log_in
from edge_tuner.schema.errors import CancelledError, EdgeTunerError
from edge_tuner.storage import places
from tests.machine.provisioning.conftest import make_bare
from tests.support.processes import wait_for
from tests.support.ssh import need_openssh, write_script

OLD = "aaaaaaaaaaaaaaaa"
NEW = "bbbbbbbbbbbbbbbb"


def build_of(board):
    program = board.home / "app/current/bin/edge-tuner"
    return subprocess.check_output([program, "_link", "--greeting"], text=True).split()[1]


def folders(board):
    return sorted(path.name.partition("-")[0] for path in (board.home / "app").glob("*-????????"))


@pytest.mark.parametrize("place", ["bin", "user/.local/bin"])
def test_this_very_version_is_used_where_the_user_installed_it(fake_ssh, place):
    (fake_ssh.folder / place).mkdir(parents=True, exist_ok=True)
    (fake_ssh.bin / "edge-tuner").rename(fake_ssh.folder / place / "edge-tuner")
    assert fake_ssh.connect(find_program=program_finder()).link.status == "up"
    assert not (fake_ssh.home / "app").exists()
    assert len(fake_ssh.logins) == 1


def test_a_release_that_cannot_be_driven_is_named_and_left_alone(laptop, board):
    released = write_script(board.bin / "edge-tuner", '[ "$1" = --version ] && echo Edge Tuner 0.1.0')
    assert laptop.connect(board) == str(board.home / "app/current/bin/edge-tuner")
    (offer,) = laptop.offers
    assert offer.action == "Install"
    assert f"board has Edge Tuner 0.1.0 at {released}, which cannot be driven" in offer.reason
    assert "0.1.0 (build aaaaaaaa)" in offer.reason


def test_it_is_installed_once_with_bytecode_in_one_login(laptop, board):
    board.home = board.folder / "it's $my home é"
    board.environment["EDGE_TUNER_HOME"] = board.home
    laptop.connect(board)
    assert len(board.logins) == 1
    assert build_of(board) == OLD
    assert any(board.home.glob("app/libraries-*/__pycache__/numpy.*.pyc"))
    assert str(board.home / "app") in dict(laptop.offers[0].facts())["Where"]
    sent = [progress for progress in laptop.progress if progress.step == "Sending to board"]
    assert sent[-1].done_bytes == sent[-1].total_bytes > 0
    laptop.connect(board)
    assert len(laptop.offers) == 1


@pytest.mark.parametrize("refusal", [{"agree": False}, {"attended": False}])
def test_nothing_is_written_without_consent(laptop, board, refusal):
    with pytest.raises(NoCopyError, match=r"not installed on board.*edge-tuner connect ssh://tester@board"):
        laptop.connect(board, **refusal)
    assert not board.home.exists()


@pytest.mark.parametrize(
    "variables", [{}, {"XDG_DATA_HOME": "/d", "XDG_STATE_HOME": "/s"}, {"EDGE_TUNER_HOME": "~/e"}]
)
def test_the_shell_finds_the_folders_that_the_app_uses(board, monkeypatch, variables):
    del board.environment["EDGE_TUNER_HOME"]
    board.environment.update(variables)
    with log_in(Address.parse(board.address)) as shell:
        survey = survey_copies(shell)
    for name in [name for name in os.environ if name.startswith("XDG_") or name == "EDGE_TUNER_HOME"]:
        monkeypatch.delenv(name)
    for name, value in {**variables, "HOME": str(board.user_home)}.items():
        monkeypatch.setenv(name, value)
    for name in ("data_folder", "config_folder", "cache_folder", "log_folder"):
        assert Path(getattr(survey, name)) == getattr(places, name)()


def test_an_update_stops_the_resident_and_sends_libraries_only_if_they_changed(laptop, board):
    laptop.connect(board)
    laptop.become(NEW)
    laptop.connect(board)
    assert (laptop.offers[1].action, laptop.offers[1].wheels) == ("Update", ())
    assert "has Edge Tuner 0.1.0 (build aaaaaaaa) in the private folder" in laptop.offers[1].reason
    assert build_of(board) == NEW
    assert (board.user_home / "stopped").exists()
    laptop.become(OLD)
    laptop.need_libraries("2.0")
    laptop.connect(board)
    assert any(board.home.glob("app/current/libraries/small-2.0.dist-info"))
    assert folders(board) == ["copy", "libraries"]


@pytest.mark.parametrize("begins_at", ["the offer", "Sending to board"])
def test_there_is_no_update_under_a_job(laptop, board, begins_at):
    laptop.connect(board)
    laptop.become(NEW)
    laptop.progress.clear()

    def begin_job():
        if begins_at == "the offer" or (board.user_home / "stopped").exists():
            (board.user_home / "job").touch()
        return False

    with pytest.raises(EdgeTunerError, match=r"board is busy with a tuning of kiosk.* _link --stop --force"):
        laptop.connect(board, cancelled=begin_job)
    assert build_of(board) == OLD
    assert folders(board) == ["copy", "libraries"]


def test_a_program_that_was_started_on_the_device_keeps_its_files_through_an_update(laptop, board):
    with subprocess.Popen([laptop.connect(board), "serve"], stdin=PIPE, stdout=PIPE) as serving:
        serving.stdout.readline()
        laptop.become(NEW)
        laptop.need_libraries("2.0")
        laptop.connect(board)
        assert folders(board) == ["copy", "copy", "libraries", "libraries"]


@pytest.mark.parametrize("how", ["cancelled", "killed"])
def test_an_interrupted_update_leaves_the_earlier_copy_working(laptop, board, how):
    laptop.connect(board)
    laptop.become(NEW)
    laptop.need_libraries("2.0", more={"large.bin": os.urandom(2**20)})
    laptop.progress.clear()

    def interrupt():
        if laptop.progress and how == "killed":
            board.cut()
        return bool(laptop.progress) and how == "cancelled"

    with pytest.raises(CancelledError if how == "cancelled" else EdgeTunerError):
        laptop.connect(board, cancelled=interrupt)
    wait_for(lambda: not board.processes())
    assert build_of(board) == OLD
    board.restore()
    laptop.connect(board)
    assert build_of(board) == NEW
    assert folders(board) == ["copy", "libraries"]


def test_what_is_sent_is_never_read_by_the_shell(laptop, board):
    """The program on the device dies of an archive that is none, while more is on its way."""
    commands = b"\n: >ran\n" * 100_000
    laptop.need_libraries("2.0")
    fetching.cached_path(laptop.wheel).write_bytes(commands)
    laptop.wheel = laptop.wheel._replace(size_bytes=10, sha256=hashlib.sha256(commands).hexdigest())
    with pytest.raises(EdgeTunerError):
        laptop.connect(board)
    wait_for(lambda: not board.processes())
    assert not (board.user_home / "ran").exists()


def test_a_copy_that_does_not_start_never_replaces_one_that_does(laptop, board):
    laptop.connect(board)
    laptop.become(NEW, __init__="import no_such_module")
    with pytest.raises(EdgeTunerError, match=r"does not start with .* No module named 'no_such_module'"):
        laptop.connect(board)
    assert build_of(board) == OLD


def test_a_copy_whose_python_has_gone_is_installed_again(laptop, board):
    laptop.connect(board)
    (board.home / "app/current/bin/python").unlink()
    laptop.connect(board)
    assert "does not start" in laptop.offers[1].reason
    assert build_of(board) == OLD


def test_two_installations_do_not_mix(laptop, board):
    (board.home / "app").mkdir(parents=True)
    with (board.home / "app/lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with pytest.raises(EdgeTunerError, match="Another installation is under way on board"):
            laptop.connect(board)


def test_a_later_python_is_found_beside_one_that_is_too_old(laptop, board):
    (board.bin / "python3").rename(board.bin / "python3.10")
    write_script(board.bin / "python3", "echo Python 3.8.10")
    laptop.connect(board)
    assert build_of(board) == OLD


@pytest.mark.parametrize(
    ("program", "script", "words"),
    [
        ("python3", "exit 127", "board has no Python 3"),
        ("python3", "echo Python 3.8.10", r"board has Python 3\.8\.10, which is too old"),
        ("python3", '[ "$1" = -V ] && echo Python 3.11.2', "lacks part of its standard library"),
        ("uname", "echo MINGW64_NT-10.0", "board runs Windows"),
    ],
)
def test_a_device_that_cannot_run_it_is_told_why(laptop, board, program, script, words):
    (board.bin / program).unlink()
    write_script(board.bin / program, script)
    with pytest.raises(EdgeTunerError, match=words):
        laptop.connect(board)
    assert not laptop.offers


def test_a_32_bit_system_is_told_that_there_are_no_wheels(board):
    narrow = "import sys; sys.maxsize = 2**31 - 1; source = sys.argv.pop(1); exec(source)"
    python = f'[ "$1" = -V ] && exec {sys.executable} -V\nexec {sys.executable} -c "{narrow}" "$3" "$4"'
    write_script(board.bin / "python3", python)
    with pytest.raises(EdgeTunerError, match="board has a 32-bit system"):
        board.connect(find_program=program_finder(InstallDialogue(pytest.fail, print, bool)))


@pytest.mark.parametrize(
    ("options", "words", "is_offered"),
    [
        ("size=1m", r"disk of board is too full.* which has 1 MiB free", False),
        ("size=20m", "disk of board filled up during the installation", True),
        ("ro", "is read-only", False),
        ("noexec", "mounted noexec", False),
    ],
)
def test_a_disk_that_cannot_hold_it(laptop, start_sshd, tmp_path_factory, options, words, is_offered):
    need_openssh(namespaces=True)
    disk = tmp_path_factory.mktemp("disk")
    board = make_bare(
        start_sshd(wrapper=["sh", "-c", f'mount -t tmpfs -o {options} none {disk} && exec "$@"', "-"])
    )
    board.environment["EDGE_TUNER_HOME"] = disk / "home"
    laptop.need_libraries("2.0", more={"larger-than-foreseen.bin": bytes(24 * 2**20)})
    with pytest.raises(EdgeTunerError, match=words):
        laptop.connect(board)
    assert bool(laptop.offers) == is_offered
    with log_in(Address.parse(board.address)) as shell:
        assert shell.run(f"[ -e {disk}/home/app ]").status == 1


def test_wheels_come_from_the_users_index_once_and_a_damaged_one_comes_again(laptop, board):
    laptop.need_libraries("2.0", cached=False)
    fetching.cached_path(laptop.wheel).write_bytes(b"damaged")
    laptop.connect(board)
    assert laptop.offers[0].download_bytes == laptop.wheel.size_bytes
    shutil.rmtree(laptop.index)
    shutil.rmtree(board.home)
    laptop.connect(board)
    assert laptop.offers[1].download_bytes == 0


def test_a_wheel_with_another_hash_is_never_sent(laptop, board):
    laptop.need_libraries("2.0", cached=False)
    laptop.wheel = laptop.wheel._replace(sha256="0" * 64)
    with pytest.raises(EdgeTunerError, match="does not match its known hash"):
        laptop.connect(board)
    assert not board.home.exists()


def test_a_laptop_with_no_network_says_so(laptop, board, monkeypatch):
    laptop.need_libraries("2.0", cached=False)
    monkeypatch.delenv("PIP_NO_INDEX")
    monkeypatch.delenv("PIP_FIND_LINKS")
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        monkeypatch.setenv("PIP_INDEX_URL", f"http://127.0.0.1:{not_listening.getsockname()[1]}/simple")
        with pytest.raises(EdgeTunerError, match="This computer cannot reach the package index"):
            laptop.connect(board)
