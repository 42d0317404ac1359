"""The workload that `plan --save` keeps in a project, which is the one that its export carries."""

import pytest

from edge_tuner.app.runs.workloads import source_of
from edge_tuner.storage.projects import read_project
from tests.support.processes import cli

MODEL = ("--model", "smollm2-135m-instruct", "--engine", "simulated")


@pytest.mark.parametrize("name", ["chat", "voice-commands"])
def test_a_bundled_workload_is_saved_and_outlasts_the_next_save(tmp_path, name):
    project = tmp_path / "my.edgetuner"
    cli("plan", *MODEL, "--workload", name, "--save", project)
    cli("plan", project, "--set", "max_num_seqs=3", "--save", project)
    assert source_of(read_project(project)) == name


def test_a_file_replaces_the_saved_workload_and_a_missing_one_changes_nothing(tmp_path):
    project = tmp_path / "my.edgetuner"
    prompts = tmp_path / "prompts.txt"
    prompts.write_text("What time is it?\n")
    cli("plan", *MODEL, "--workload", "chat", "--save", project)
    cli("plan", project, "--workload", prompts, "--save", project)
    refused = cli("plan", project, "--workload", tmp_path / "gone.txt", "--save", project, status=2)
    assert "gone.txt" in refused.stderr
    assert source_of(read_project(project)) == str(prompts)


def test_a_workload_that_would_be_ignored_is_refused():
    assert "Add --save" in cli("plan", *MODEL, "--workload", "chat", status=2).stderr
