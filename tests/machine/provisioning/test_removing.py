"""Removing the copy, and what came with it, from a device."""

import subprocess
from subprocess import PIPE

import msgspec
import pytest

from edge_tuner.installers.store import Receipt
from edge_tuner.machine.provisioning.removing import offer_removal, remove
from edge_tuner.machine.ssh.address import Address
from edge_tuner.machine.ssh.login import log_in
from edge_tuner.schema.errors import EdgeTunerError
from tests.support.ssh import write_script

IN_USE = ("engines/llamacpp-1/program", "sent/model.gguf", "memory.yaml", "runs/mirrored/run.json")


def fill(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("{}")


def files_in(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def remove_from(board):
    with log_in(Address.parse(board.address)) as shell:
        offer = offer_removal(shell, lambda path: path.name == "mirrored")
        remove(shell, offer)
    return offer


def test_nothing_of_ours_is_left_in_the_home(laptop, board):
    del board.environment["EDGE_TUNER_HOME"]
    laptop.connect(board)
    fill(board.user_home / ".local/share/edge-tuner", IN_USE)
    fill(board.user_home, [".config/edge-tuner/settings.yaml", ".cache/edge-tuner/spoken/a.wav"])
    fill(board.user_home, [".local/state/edge-tuner/log/edge-tuner.log"])
    offer = remove_from(board)
    assert [name for name, _ in offer.facts()] == ["App", "Engines", "Sent", "Other", "Results"]
    assert files_in(board.user_home) == {"stopped"}
    assert not list(board.user_home.rglob("edge-tuner"))


def test_results_that_the_laptop_lacks_and_strangers_files_stay(laptop, board):
    laptop.connect(board)
    staying = {"runs/only here/run.json", "tunings/t/tuning.json", "holiday/photo.jpg"}
    fill(board.home, [*IN_USE, *staying])
    offer = remove_from(board)
    assert files_in(board.home) == staying
    assert "this computer has no copy: runs/only here, tunings/t." in offer.notes[0]


def test_what_was_there_before_stays(laptop, board):
    earlier = {"engines/llamacpp-1/program", "runs/mirrored/run.json", "settings.yaml", "cache/theirs"}
    fill(board.home, earlier)
    laptop.connect(board)
    fill(board.home, IN_USE)
    assert "did not come with the private copy" in remove_from(board).notes[0]
    assert files_in(board.home) == earlier


def test_another_edge_tuner_keeps_its_engines_and_results(laptop, board):
    laptop.connect(board)
    write_script(board.bin / "edge-tuner", '[ "$1" = --version ] && echo Edge Tuner 0.1.0')
    fill(board.home, IN_USE)
    assert "was installed in another way" in remove_from(board).notes[0]
    assert files_in(board.home) == set(IN_USE) - {"sent/model.gguf"}


def test_the_app_takes_its_container_images_with_it(laptop, board):
    laptop.connect(board)
    (board.home / "engines").mkdir()
    receipt = Receipt(title="vLLM", image="vllm@sha256:1", installed_at=0)
    (board.home / "engines/vllm.json").write_bytes(msgspec.json.encode(receipt))
    remove_from(board)
    assert (board.user_home / "images-removed").exists()


def test_nothing_is_removed_under_a_job(laptop, board):
    laptop.connect(board)
    (board.user_home / "job").touch()
    with pytest.raises(EdgeTunerError, match="board is busy with a tuning of kiosk"):
        remove_from(board)
    assert (board.home / "app/current/bin/edge-tuner").exists()


def test_nothing_is_removed_under_a_deployment_that_was_started_on_the_device(laptop, board):
    with subprocess.Popen([laptop.connect(board), "serve"], stdin=PIPE, stdout=PIPE) as serving:
        serving.stdout.readline()
        with pytest.raises(EdgeTunerError, match="is still running on board"):
            remove_from(board)
    assert (board.home / "app/current/bin/edge-tuner").exists()


def test_a_device_without_it_has_nothing_to_remove(board):
    fill(board.home, ["app/theirs.txt", "cache/theirs"])
    assert not remove_from(board).going
    assert len(files_in(board.home)) == 2
