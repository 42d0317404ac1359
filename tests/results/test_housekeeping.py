"""Naming, annotating and deleting stored runs."""

import csv
import html
import shutil
import sys

import pytest

from edge_tuner.app.runs.housekeeping import delete_run
from edge_tuner.results.folder import RunWriter, runs_folder
from edge_tuner.results.labels import RunLabel, change_label, read_label
from edge_tuner.schema.errors import BadInputError
from tests.support.builders import write_tree
from tests.support.far_jobs import contents
from tests.support.processes import cli, cli_json
from tests.support.runs import RELEASED, write_run

NAME = "=<b>Q8 & [red]é"
NOTE = "<script>x</script>\nsecond line"


@pytest.fixture
def folders():
    return [
        write_run(runs_folder(), minute, [5, 6], values={"queue_size": minute + 1}).folder
        for minute in range(3)
    ]


def test_a_released_run_is_named_without_a_change_to_its_own_files():
    folder = shutil.copytree(RELEASED, runs_folder() / "old")
    figures = cli_json("runs", "old")
    cli("runs", "old", "--name", " first\ttry ")
    assert cli_json("runs", "first try", "--note", "Warm.\r\nFan on.\x1b") == {
        "folder": str(folder.resolve()),
        "name": "first try",
        "note": "Warm.\nFan on.",
    }
    assert cli_json("runs", "first try") == figures | {"name": "first try", "note": "Warm.\nFan on."}
    cli("runs", "old", "--name", "")
    assert read_label(folder) == RunLabel("", "Warm.\nFan on.")
    (folder / "label.json").unlink()
    assert contents(folder) == contents(RELEASED)


def test_a_name_and_a_note_show_everywhere_as_text(folders, tmp_path):
    change_label(folders[0], name=NAME, note=NOTE)
    for shown in (cli("runs"), cli("runs", NAME), cli("compare", NAME, "run-1")):
        assert NAME in shown.stdout
        assert "<script>x</script>" in shown.stdout
    assert cli_json("compare", NAME, "run-1")["baseline"]["names"] == [NAME]
    cli("report", *folders, "-o", tmp_path / "out")
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert (html.escape(NAME) in page, html.escape(NOTE) in page) == (True, True)
    assert ("<b>" in page, "<script" in page) == (False, False)
    for sheet in ("runs.csv", "requests.csv"):
        with (tmp_path / "out" / sheet).open(encoding="utf-8-sig", newline="") as file:
            first = next(csv.DictReader(file))
        assert (first["run"], first["name"]) == ("run-0", f"'{NAME}")


def test_a_run_is_named_as_it_is_made_and_repeated_by_that_name(place):
    load = "--requests", 1, "--output-tokens", 2, "--engines", 1, "--device", place.device
    assert "at most 80 characters" in cli("run", *load, "--name", "n" * 81, status=2).stderr
    assert cli_json("run", *load, "--name", "first try", "--note", "cold")["name"] == "first try"
    assert [(run["name"], run["note"]) for run in cli_json("runs")["runs"]] == [("first try", "cold")]
    assert len(cli_json("plan", "first try")["engines"]) == 1


def test_a_name_never_leads_to_the_wrong_run(folders):
    assert "folder of another run" in cli("runs", "run-0", "--name", "run-1", status=2).stderr
    for folder in folders[:2]:
        change_label(folder, name="twin")
    assert "run-0, run-1" in cli("runs", "twin", "--delete", "--yes", status=2).stderr
    assert all(folder.exists() for folder in folders)


@pytest.mark.parametrize("content", ["{", '{"name": 3}', '{"format": 9}', '{"name": "%s"}' % ("n" * 81)])
def test_a_damaged_label_is_named_and_kept_and_its_run_still_opens(folders, content):
    (folders[0] / "label.json").write_text(content)
    for command in (["runs"], ["runs", "run-0"]):
        assert "label.json" in cli(*command).stderr
    assert "Mend or delete" in cli("runs", "run-0", "--name", "new", status=2).stderr
    assert (folders[0] / "label.json").read_text() == content


def test_a_report_does_not_replace_a_label(folders):
    change_label(folders[0], name="kept")
    assert "part of a stored run" in cli("report", "kept", "-o", folders[0] / "label.json", status=2).stderr


@pytest.mark.parametrize("options", [["--delete"], ["--name", "x"], ["run-0", "--delete", "--note", "x"]])
def test_options_that_make_no_sense_change_nothing(folders, options):
    before = contents(runs_folder())
    cli("runs", *options, "--yes", status=2)
    assert contents(runs_folder()) == before


def test_deletion_asks_first_and_takes_only_that_run(folders):
    change_label(folders[1], name="slow")
    others = contents(folders[0]), contents(folders[2])
    assert "Delete the run slow (run-1)" in cli("runs", "slow", "--delete", input="n\n", status=1).stderr
    cli("runs", "slow", "--delete", input="", status=2)
    assert folders[1].exists()
    cli("runs", "slow", "--delete", input="y\n")
    assert (folders[1].exists(), (contents(folders[0]), contents(folders[2]))) == (False, others)


def test_the_users_own_files_in_a_runs_folder_stay(tmp_path):
    folder = shutil.copytree(RELEASED, tmp_path / "mine")
    shutil.copytree(RELEASED, folder / "services/llm")
    mine = {"engine-notes.txt": "a", "src/run.json": "b", "services/web/app.py": "c"}
    write_tree(folder, mine)
    kept = cli_json("runs", folder, "--delete", "--yes")["kept"]
    assert {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()} == set(mine)
    assert kept == [str(folder.resolve() / name) for name in ("engine-notes.txt", "services", "src")]


def test_a_link_in_a_run_is_not_followed(folders, tmp_path):
    other = shutil.copytree(RELEASED, tmp_path / "elsewhere/llm")
    (folders[0] / "services").symlink_to(other.parent)
    (folders[0] / "engine-0.log").symlink_to(other / "engine-0.log")
    assert [path.name for path in delete_run(folders[0])] == ["services"]
    assert contents(other) == contents(RELEASED)


@pytest.mark.skipif(sys.platform == "win32", reason="There the system itself refuses.")
def test_a_run_that_is_going_on_is_not_deleted_but_can_be_named():
    run = write_run(runs_folder(), 0, [5])
    writer = RunWriter(run.folder, run.info, {})
    try:
        assert "still going on" in cli("runs", "run-0", "--delete", "--yes", status=2).stderr
        cli("runs", "run-0", "--name", "live")
    finally:
        writer.close(run.info)
    cli("runs", "live", "--delete", "--yes")
    assert list(runs_folder().iterdir()) == []


@pytest.mark.parametrize(
    ("part", "whole", "why"),
    [("services/llm", "run.json", "one service"), ("trial-01", "tuning.json", "trial")],
)
def test_a_part_of_something_larger_is_not_deleted(tmp_path, part, whole, why):
    folder = shutil.copytree(RELEASED, tmp_path / part)
    (tmp_path / whole).write_text("{}")
    with pytest.raises(BadInputError, match=why):
        delete_run(folder)


def test_a_damaged_run_is_deleted_only_among_the_users_runs(tmp_path):
    for folder, status in ((runs_folder() / "broken", 0), (tmp_path / "another-programs", 2)):
        write_tree(folder, {"run.json": '{"steps": 3}'})
        cli("runs", folder, "--delete", "--yes", status=status)
        assert folder.exists() == bool(status)
