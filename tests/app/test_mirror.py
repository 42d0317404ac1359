"""Copies of a device's runs. The device here is a folder, and may say what a real one would not."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from edge_tuner.app.runs import mirror
from edge_tuner.app.runs.housekeeping import delete_run
from edge_tuner.app.runs.mirror import mirror_new_runs, mirror_run, mirrored_names
from edge_tuner.machine.local import LOCAL
from edge_tuner.machine.parts.runs import Runs, ended_run_in
from edge_tuner.machine.ssh.failures import LinkDownError
from edge_tuner.results.folder import runs_folder
from edge_tuner.results.labels import RunLabel, change_label, read_label
from edge_tuner.schema.errors import EdgeTunerError
from tests.support.builders import write_tree
from tests.support.far_jobs import contents

ADDRESS = "ssh://board"


def write_run(folder, started="2026-01-01T10:00:00.001"):
    info = {"started": started, "project": {"device": ADDRESS}}
    write_tree(folder, {"run.json": json.dumps(info), "requests.jsonl": "{}\n" * 99, "services/a/empty": ""})
    return folder


@pytest.fixture
def original(tmp_path):
    return write_run(tmp_path / "device/noon")


@pytest.fixture
def machine(original, monkeypatch):
    monkeypatch.setattr(mirror, "_CALL_BYTES", 64)
    runs = Runs()
    runs.ended = lambda: [ended_run_in(original)]
    return SimpleNamespace(address=ADDRESS, label="board", runs=runs)


def test_a_copy_that_is_cut_short_leaves_nothing_and_is_made_later(machine, original):
    def read(folder, pieces):
        if pieces[0].offset_bytes:
            raise LinkDownError("The link broke.")
        return Runs().read(folder, pieces)

    machine.runs.read = read
    with pytest.raises(LinkDownError):
        mirror_new_runs(machine)
    assert list(runs_folder().iterdir()) == []
    del machine.runs.read
    assert mirror_new_runs(machine) == ([runs_folder() / "noon"], [])
    assert contents(runs_folder() / "noon") == contents(original)
    assert (mirror_new_runs(machine), mirrored_names(ADDRESS)) == (([], []), {"noon"})


def test_another_run_of_the_same_name_stays(machine):
    ours = contents(write_run(runs_folder() / "noon", started="2026-01-01T10:00:00.002"))
    assert mirror_new_runs(machine) == ([runs_folder() / "noon-2"], [])
    assert contents(runs_folder() / "noon") == ours


def test_a_device_that_shares_the_data_folder_gets_no_copies_of_copies(machine):
    mirror_new_runs(machine)
    write_run(runs_folder() / "own")
    for _ in range(2):
        mirror_new_runs(SimpleNamespace(address=ADDRESS, label="board", runs=LOCAL.runs))
    assert sorted(path.name for path in runs_folder().iterdir()) == ["noon", "own"]


@pytest.mark.parametrize(
    "name", ["../out", "a/../../out", "{tmp}/out", "..\\out", "C:out", "NUL", "", ".git/hooks/out"]
)
def test_a_name_that_could_leave_the_copys_folder_is_refused(machine, name, tmp_path):
    machine.runs.files = lambda _: {name.format(tmp=tmp_path): 1}
    folders, [problem] = mirror_new_runs(machine)
    assert "whose name cannot be used here" in problem
    assert (folders, list(Path(tmp_path).rglob("out"))) == ([], [])


def test_a_run_that_the_disk_cannot_hold_is_refused_at_once(machine):
    machine.runs.files = lambda _: {"run.json": 2**60}
    assert "which this disk does not have" in mirror_new_runs(machine)[1][0]


def test_a_link_in_the_chosen_folder_is_not_written_through(machine, original, tmp_path):
    for name in ("chosen", "elsewhere"):
        (tmp_path / name).mkdir()
    (tmp_path / "chosen/services").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(EdgeTunerError, match="services is a link"):
        mirror_run(machine, ended_run_in(original), tmp_path / "chosen")
    assert list((tmp_path / "elsewhere").iterdir()) == []


def test_what_is_hidden_in_a_run_stays_on_the_device(machine, original):
    shown = contents(original)
    write_tree(original, {".lock": "", ".ipynb_checkpoints/notes.ipynb": ""})
    [copy], _ = mirror_new_runs(machine)
    assert contents(copy) == shown


def test_a_deleted_copy_is_not_made_again_when_its_job_is_followed_again(machine, original):
    [copy], _ = mirror_new_runs(machine)
    delete_run(copy)
    mirror_run(machine, ended_run_in(original))
    assert (mirror_new_runs(machine), (copy / "run.json").exists()) == (([], []), False)
    assert (original / "run.json").exists()


def test_a_label_follows_from_the_device_and_never_replaces_one_given_here(machine, original):
    change_label(original, name="there", note="first")
    [copy], _ = mirror_new_runs(machine)
    assert read_label(copy) == RunLabel("there", "first")
    change_label(copy, name="here")
    for note in ("second", "third"):
        change_label(original, name=f"there, {note}", note=note)
        mirror_new_runs(machine)
        mirror_run(machine, ended_run_in(original))
        assert read_label(copy) == RunLabel("here", note)
