"""No command damages the user's files, or ends in a traceback because of where it reads or writes."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from edge_tuner.cli.options import PlanOptions
from edge_tuner.cli.typed_setup import build_setup
from edge_tuner.storage.devices import find_device
from edge_tuner.storage.tunings import held_tuning
from tests.support.builders import SPEECH, TEXT, write_checkpoint, write_trace
from tests.support.processes import COMMAND, cli, cli_json

KIOSK = f"# For the lobby\nformat: 1\nengine: simulated\nmodel: {TEXT}  # approved\n"
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's file names and /dev/full")


@pytest.fixture(autouse=True)
def kiosk(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("kiosk.yaml").write_text(KIOSK)


def assert_left_alone(target, what, *arguments):
    before = Path(target).read_bytes()
    assert what in cli(*arguments, status=2).stderr
    assert Path(target).read_bytes() == before


@pytest.mark.parametrize("target", ["kiosk.yaml", "sub/../kiosk.yaml", "link.yaml", "hard.yaml", "typo.yaml"])
@pytest.mark.parametrize("form", ["native", "class-table"])
def test_an_export_never_replaces_a_project(target, form):
    Path("sub").mkdir()
    Path("link.yaml").symlink_to("kiosk.yaml")
    os.link("kiosk.yaml", "hard.yaml")
    Path("typo.yaml").write_text("modle: [a\nengine: vllm\n")
    assert_left_alone(target, "is a project", "export", "kiosk.yaml", "--format", form, "-o", target)


def test_a_folder_is_not_begun_if_one_of_its_files_would_replace_a_project():
    Path("out").mkdir()
    shutil.copy("kiosk.yaml", "out/engine-0.yaml")
    assert_left_alone("out/engine-0.yaml", "is a project", "export", "--format", "folder", "-o", "out")
    assert os.listdir("out") == ["engine-0.yaml"]  # noqa: PTH208


def test_neither_an_export_nor_a_save_replaces_a_profile_or_a_model(tmp_path):
    shutil.copy(find_device("orin-nano"), "board.yaml")
    write_checkpoint(tmp_path / "model")
    assert_left_alone("board.yaml", "a device profile", "export", "-o", "board.yaml")
    assert_left_alone("board.yaml", "a device profile", "plan", "--save", "board.yaml")
    for target in ("model/config.json", "model/tokenizer.json"):
        assert_left_alone(target, "part of a model", "export", "--format", "overrides", "-o", target)


@pytest.mark.parametrize("form", ["native", "folder", "overrides", "class-table"])
@pytest.mark.parametrize("model", [TEXT, SPEECH])
def test_an_export_replaces_an_earlier_one(form, model):
    arguments = ("export", "--device", "agx-orin", "--model", model, "--format", form, "-o", "out")
    assert cli_json(*arguments)["files"] == cli_json(*arguments)["files"]


def test_a_report_replaces_only_an_earlier_report(tmp_path):
    Path("own.csv").write_text("a,b,c\n0,8,2\n")
    Path("other.csv").write_text("timestamp,input_tokens,output_tokens\n0,8,2\n")
    write_trace(tmp_path / "trace.json", [(0, 8, 2), (10, 8, 2)])
    columns = ("--column", "input_tokens=b", "--column", "output_tokens=c")
    cli("run", "kiosk.yaml", "--workload", "own.csv", *columns, "--out", "run")
    assert_left_alone("own.csv", "The project reads", "report", "run", "-o", "own.csv")
    for target in ("other.csv", "trace.json"):
        assert_left_alone(target, "is a workload", "report", "run", "-o", target)
    assert_left_alone("run/run.json", "a stored run", "report", "run", "-o", "run/run.json")
    assert_left_alone("run/engine-0.yaml", "a stored run", "export", "run", "-o", "run")
    for _ in range(2):
        cli("report", "run", "-o", "run")


def test_a_save_adds_only_what_changed():
    cli("plan", "kiosk.yaml", "--engines", "2", "--device", "agx-orin", "--save", "kiosk.yaml")
    assert Path("kiosk.yaml").read_text() == f"{KIOSK}device: agx-orin\ntuning:\n  engines: 2\n"


def test_a_tasks_default_is_used_but_never_stored():
    def prompt_length(**options):
        return build_setup(PlanOptions(Path("p.yaml"), **options)).project.workload.input_tokens

    cli("plan", "--device", "agx-orin", "--engine", "simulated", "--model", SPEECH, "--save", "p.yaml")
    assert "workload" not in Path("p.yaml").read_text()
    assert prompt_length() == 16
    assert prompt_length(model=TEXT) == 128


def test_a_choice_that_is_another_tasks_default_is_stored():
    options = ("--device", "agx-orin", "--model", SPEECH, "--set", "input_tokens=128")
    cli("plan", *options, "--save", "p.yaml")
    cli("plan", "p.yaml", "--save", "p.yaml")
    assert yaml.safe_load(Path("p.yaml").read_text())["workload"] == {"input_tokens": 128}


@pytest.mark.parametrize("command", [("plan",), ("predict",), ("export", "-o", "out")])
def test_a_misspelt_key_of_a_profile_is_named_once(command):
    Path("d.yaml").write_text(f"{find_device('agx-orin').read_text()}gpu_nmae: Orin\n")
    assert cli(*command, "--device", "d.yaml").stderr.count("Did you mean gpu_name?") == 1


def test_a_tuning_that_is_going_on_cannot_be_resumed():
    arguments = ("tune", "kiosk.yaml", "--requests", "2", "--rate", "0.01", "--budget", "6s")
    folder = Path(cli_json(*arguments)["folder"])  # Its budget has no room for a trial.
    with held_tuning(folder):
        assert "still going on" in cli(*arguments, "--resume", status=1).stderr


@on_linux
def test_a_path_that_is_not_utf8_is_used_or_named():
    folder = Path(os.fsdecode(b"caf\xe9"))
    (written,) = cli_json("export", "kiosk.yaml", "-o", folder)["files"]
    assert Path(written).is_file()
    (folder / "prompts.txt").write_text("Hello there\n")
    source = f"source={folder / 'prompts.txt'}"
    for command, status in ((("plan", "--save", "p.yaml"), 2), (("tune",), 2), (("run",), 1)):
        error = cli(*command, "kiosk.yaml", "--set", source, status=status).stderr
        assert r"caf\xe9/prompts.txt is not valid UTF-8" in error


@on_linux
@pytest.mark.parametrize("arguments", [("--help",), ("plan", "--json"), ("models",)])
def test_a_full_standard_output_is_one_error(arguments):
    with Path("/dev/full").open("w") as full:
        done = subprocess.run([*COMMAND, *arguments], stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.stderr == "Error: Cannot write to standard output: No space left on device.\n"
    assert done.returncode == 1


@on_linux
def test_a_reader_that_has_gone_ends_a_command_quietly():
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([*COMMAND, "models"], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (1, b"")


@pytest.mark.parametrize(("options", "stored"), [((), None), (("--set", "requests=30"), {"requests": 30})])
def test_a_pipelines_defaults_are_not_stored(options, stored):
    services = ("--service", "stt=whisper-tiny", "--service", f"llm={TEXT}", "--pipeline", "stt,llm")
    cli("plan", "--device", "agx-orin", *services, *options, "--save", "p.yaml")
    assert yaml.safe_load(Path("p.yaml").read_text()).get("workload") == stored
