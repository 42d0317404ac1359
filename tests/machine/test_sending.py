"""Sending files: what is sent, what is not sent again, and each way in which it can go wrong.

The receiving part works in this process here, so that a test can make it fail at a chosen piece.
"""

import errno
import os
import random
import shutil
import threading
from pathlib import Path

import pytest
from msgspec.structs import replace

from edge_tuner.machine.local import LocalMachine
from edge_tuner.machine.sending.arrival import Arrival
from edge_tuner.machine.sending.messages import Piece, SourceFile
from edge_tuner.machine.sending.pacing import CALLS_IN_FLIGHT, Pacer
from edge_tuner.machine.sending.parcels import model_parcel, parcel_of
from edge_tuner.machine.sending.sender import send, send_path
from edge_tuner.schema.errors import BadInputError, CancelledError, EdgeTunerError, NotUtf8Error
from edge_tuner.schema.units import KIB, MIB
from tests.support.builders import write_tree

CONTENT = random.Random(0).randbytes(6 * MIB)


@pytest.fixture
def board():
    machine = LocalMachine()
    machine.address = "ssh://board"
    machine.label = "board"
    return machine


@pytest.fixture
def model(tmp_path):
    (tmp_path / "laptop").mkdir()
    (path := tmp_path / "laptop/model.gguf").write_bytes(CONTENT)
    return path


def before_each_call(monkeypatch, board, act):
    """Calls `act` with the offset of each call's first piece, before the call is carried out."""
    receive = board.files.receive

    def watched(source, pieces):
        act(pieces[0].offset)
        receive(source, pieces)

    monkeypatch.setattr(board.files, "receive", watched)


def await_calls_in_flight():
    for thread in threading.enumerate():
        if thread.name.startswith("sending"):
            thread.join()


def send_half(board, model):
    def cut(offset):
        if offset >= len(CONTENT) // 2:
            raise EdgeTunerError("The link is down.")

    with pytest.MonkeyPatch.context() as patch:
        before_each_call(patch, board, cut)
        with pytest.raises(EdgeTunerError, match="link is down"):
            send(board, model_parcel(model))
        await_calls_in_flight()
    (copy,) = board.files.sent()
    return copy


def files_under(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def test_a_file_arrives_whole_and_is_not_sent_again(board, model):
    steps = []
    first = send(board, model_parcel(model), on_progress=lambda progress: steps.append(progress.step))
    assert Path(first.path).read_bytes() == CONTENT
    assert first.sent_bytes == len(CONTENT)
    assert list(dict.fromkeys(steps)) == ["Sending model.gguf to board", "Checking model.gguf on board"]
    assert send(board, model_parcel(model)) == (first.path, 0, ())


def test_a_cut_transfer_has_no_name_and_resumes(board, model):
    copy = send_half(board, model)
    assert not copy.is_whole
    assert not Path(copy.path).exists()
    assert len(CONTENT) // 2 <= copy.arrived_bytes < len(CONTENT)
    sent = send(board, model_parcel(model))
    assert sent == (copy.path, len(CONTENT) - copy.arrived_bytes, ())
    assert Path(sent.path).read_bytes() == CONTENT


def test_cancelling_does_not_wait_for_a_frozen_link(board, model, monkeypatch):
    frozen = threading.Event()
    thawed = threading.Event()
    before_each_call(monkeypatch, board, lambda offset: offset > MIB and (frozen.set(), thawed.wait()))
    try:
        with pytest.raises(CancelledError, match="is kept"):
            send(board, model_parcel(model), cancelled=frozen.is_set)
    finally:
        thawed.set()
    await_calls_in_flight()
    assert send(board, model_parcel(model)).sent_bytes < len(CONTENT) - MIB


def test_a_damaged_part_is_named_and_sent_again(board, model, home):
    send_half(board, model)
    (partial,) = home.glob("sent/.partial-*/*")
    with partial.open("r+b") as stream:
        stream.write(b"rot")
    sent = send(board, model_parcel(model))
    assert sent.notes == ("What board had of model.gguf was damaged, so it was sent again.",)
    assert Path(sent.path).read_bytes() == CONTENT


def test_a_file_that_keeps_arriving_wrong_never_gets_its_name(board, model, monkeypatch):
    receive = board.files.receive

    def garble(source, pieces):
        receive(source, [replace(piece, data=piece.data[::-1]) for piece in pieces])

    monkeypatch.setattr(board.files, "receive", garble)
    with pytest.raises(EdgeTunerError, match="wrong SHA-256 twice"):
        send(board, model_parcel(model))
    assert not Path(board.files.sent()[0].path).exists()


def test_a_source_that_changed_after_a_cut_is_sent_from_its_start(board, model):
    send_half(board, model)
    model.write_bytes(CONTENT[::-1])
    sent = send(board, model_parcel(model))
    assert sent.notes == ("model.gguf has changed since part of it was sent, so it was sent from its start.",)
    assert Path(sent.path).read_bytes() == CONTENT[::-1]


@pytest.mark.parametrize("size", [MIB, 7 * MIB])
def test_a_source_that_changes_on_the_way_is_refused(board, model, monkeypatch, size):
    before_each_call(monkeypatch, board, lambda offset: offset or os.truncate(model, size))
    with pytest.raises(EdgeTunerError, match="changed while it was being sent"):
        send(board, model_parcel(model))
    await_calls_in_flight()


def test_room_is_checked_before_anything_is_sent(board, model, monkeypatch):
    usage = shutil.disk_usage(model)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=5 * MIB))
    with pytest.raises(EdgeTunerError, match=r"board has 5 MiB free. model.gguf needs 6 MiB"):
        send(board, model_parcel(model))
    assert board.files.sent()[0].arrived_bytes == 0


@pytest.mark.parametrize("writer", [(Arrival, "_append"), (os, "fsync")], ids=["a piece", "the record"])
def test_a_full_disk_is_named(board, model, monkeypatch, writer):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(*writer, full)
    with pytest.raises(EdgeTunerError, match=r"disk is full. What has arrived of model.gguf is kept"):
        send(board, model_parcel(model))
    await_calls_in_flight()


def test_the_same_content_under_another_name_or_time_does_not_cross_the_link(board, model, tmp_path):
    first = send(board, model_parcel(model))
    os.utime(model, (1, 1))
    assert send(board, model_parcel(model)) == (first.path, 0, ())
    moved = send(board, model_parcel(model.rename(tmp_path / "moved.gguf")))
    assert moved.sent_bytes == 0
    board.files.delete_sent(str(model))
    assert Path(moved.path).read_bytes() == CONTENT


def test_a_copy_that_was_changed_on_the_device_is_sent_again(board, model):
    copy = Path(send(board, model_parcel(model)).path)
    os.truncate(copy, 10)
    assert not board.files.sent()[0].is_whole
    send(board, model_parcel(model))
    assert copy.read_bytes() == CONTENT


def test_pieces_may_come_in_any_order_and_twice(model, tmp_path):
    parcel = model_parcel(model)
    arrival = Arrival(parcel, tmp_path)
    pieces = [Piece(model.name, at, CONTENT[at : at + 300_000]) for at in range(0, len(CONTENT), 200_000)]
    random.Random(1).shuffle(pieces)
    for piece in pieces:
        arrival.write([piece])
        assert CONTENT.startswith(arrival.partial_file(parcel.files[0]).read_bytes())
    assert arrival.arrived_bytes(parcel.files[0]) == len(CONTENT)


@pytest.mark.parametrize("bytes_per_s", [200 * KIB, 2 * MIB, 20 * MIB])
def test_the_pace_fills_a_link_and_keeps_its_queue_short(bytes_per_s):
    """A model of a link with 50 ms of delay, on which a call waits for all that is in flight."""
    pacer = Pacer()
    pacer.note_answer(pacer.call_bytes, 0.05 + pacer.call_bytes / bytes_per_s)
    for _ in range(20):
        queue_s = CALLS_IN_FLIGHT * pacer.call_bytes / bytes_per_s
        pacer.note_answer(pacer.call_bytes, max(0.05, queue_s))
    assert 0.05 < queue_s < 0.3


SHARDS = ["m-00001-of-00002.gguf", "m-00002-of-00002.gguf"]
CHECKPOINT = ["c/config.json", "c/model.safetensors", "c/speech_tokenizer/config.json", "c/tokenizer.model"]
CTRANSLATE2 = ["w/config.json", "w/model.bin", "w/vocabulary.txt"]
VOICE = ["v.onnx", "v.onnx.json"]


@pytest.mark.parametrize(
    ("named", "files", "entry"),
    [
        (SHARDS[1], SHARDS, SHARDS[0]),
        ("c", CHECKPOINT, "c"),
        ("c/config.json", CHECKPOINT, "c"),
        ("w/model.bin", CTRANSLATE2, "w"),
        ("v.onnx", VOICE, "v.onnx"),
        ("v.onnx.json", VOICE, "v.onnx"),
        ("g", ["g/only.gguf"], "g"),
    ],
)
def test_a_model_is_sent_with_all_that_it_needs_and_no_more(board, tmp_path, named, files, entry):
    others = ["other.gguf", "c/.git/lfs/blob", "c/pytorch_model.bin", "w/notes.md", "g/only.gguf", "g/a.iso"]
    write_tree(tmp_path / "m", {name: name for name in (*SHARDS, *CHECKPOINT, *CTRANSLATE2, *VOICE, *others)})
    copy = Path(send(board, model_parcel(tmp_path / "m" / named)).path)
    assert copy.name == entry
    assert files_under(copy.parent) == {name: (tmp_path / "m" / name).read_bytes() for name in files}


def test_a_snapshot_of_links_arrives_as_files(board, tmp_path):
    write_tree(tmp_path, {"blobs/1": "{}", "blobs/2": "weights"})
    (snapshot := tmp_path / "snapshots/abc").mkdir(parents=True)
    (snapshot / "config.json").symlink_to("../../blobs/1")
    (snapshot / "model.safetensors").symlink_to("../../blobs/2")
    copy = Path(send(board, model_parcel(snapshot)).path)
    assert not any(path.is_symlink() for path in copy.iterdir())
    assert files_under(copy) == files_under(snapshot)


def test_a_folder_of_recordings_follows_its_source(board, tmp_path):
    odd = ["-rf.wav", "$(x) `y`;'\".wav", "größe 日本/a\nb.wav", "back\\slash.wav", "~.wav"]
    write_tree(folder := tmp_path / "takes", {name: name for name in (*odd, "gone.wav")})
    (folder / "empty.txt").touch()
    copy = send_path(board, folder)
    assert files_under(copy) == files_under(folder)
    (folder / "gone.wav").unlink()
    assert send(board, parcel_of(folder)).sent_bytes == 0
    assert files_under(copy) == files_under(folder)


def test_deleting_leaves_nothing_behind(board, model, home, tmp_path):
    send_half(board, model)
    write_tree(tmp_path / "takes", {"deep/er/a.wav": "a"})
    send_path(board, tmp_path / "takes")
    for copy in board.files.sent():
        board.files.delete_sent(copy.source)
    assert list((home / "sent").iterdir()) == []


@pytest.mark.parametrize("name", ["../out", "a/../../out", "/out", "", "a\0b"])
def test_a_name_cannot_lead_out_of_its_folder(board, model, name):
    parcel = replace(model_parcel(model), files=(SourceFile(name, 1, 1),))
    with pytest.raises(BadInputError, match="not the name of a file inside a folder"):
        board.files.begin_receiving(parcel)


def test_what_cannot_be_sent_is_named(tmp_path):
    (tmp_path / SHARDS[0]).touch()
    with pytest.raises(BadInputError, match=r"00002-of-00002\.gguf: cannot be read"):
        model_parcel(tmp_path / SHARDS[0])
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(BadInputError, match="not an ordinary file"):
        parcel_of(tmp_path / "pipe")
    (latin := tmp_path / os.fsdecode(b"caf\xe9.jsonl")).touch()
    with pytest.raises(NotUtf8Error):
        parcel_of(latin)
