"""A project for a far device: consent, the meaning of its paths, and what works while the device is off."""

from pathlib import PureWindowsPath

import pytest
import yaml
from msgspec.structs import replace

from edge_tuner.app.machines import hosts
from edge_tuner.app.machines.askers import Askers, ask_with
from edge_tuner.app.machines.hosts import host_for, reread
from edge_tuner.app.machines.pool import HostNotAllowedError, allow_host, close_machines
from edge_tuner.app.project.example import example_setup
from edge_tuner.app.project.services.assistant import assistant_setup
from edge_tuner.app.project.services.setup import read_and_set_up
from edge_tuner.app.project.verdict import blocker
from edge_tuner.cli.run_console import RunConsole
from edge_tuner.machine.far.connection import Connection
from edge_tuner.machine.ssh import login
from edge_tuner.schema.plan import model
from edge_tuner.schema.plan.plan import Learned
from edge_tuner.schema.project.project import THIS_MACHINE, Project
from edge_tuner.storage.devices import find_device, keep_probe
from edge_tuner.storage.learned import changing_measurements
from edge_tuner.storage.machines import known_addresses, machine_folder
from edge_tuner.storage.projects import read_project, write_project
from edge_tuner.storage.settings import read_settings
from tests.support.builders import GGUF, cpu_device, write_checkpoint, write_gguf, write_tree
from tests.support.processes import cli, cli_json
from tests.support.servers import Hub

VOICE_PROJECT = """\
format: 2
device: {address}
services:
  stt: {{model: whisper-tiny}}
  llm: {{model: ./m.gguf, tuning: {{max_cpus: 4}}}}
  tts: {{model: piper-en_US-ljspeech-medium, tuning: {{engines: 2}}}}
pipeline: [stt, llm, tts]
targets: {{voice_to_voice_ms: 1500}}
"""


def project_file(folder, text):
    return write_tree(folder, {"p.edgetuner": text}) / "p.edgetuner"


@pytest.mark.parametrize(
    "command",
    [
        ["plan"],
        ["export", "-o", "out"],
        ["predict"],
        ["run"],
        ["calibrate"],
        ["tune"],
        ["capacity"],
        ["serve"],
    ],
    ids=lambda words: words[0],
)
def test_no_command_connects_to_a_host_that_only_a_file_names(fake_ssh, tmp_path, command):
    path = project_file(tmp_path, f"device: {fake_ssh.address}\n")
    refusal = cli(command[0], path, *command[1:], status=2, cwd=tmp_path).stderr
    assert f"--device {fake_ssh.address}" in refusal
    assert fake_ssh.logins == []


def test_consent_is_asked_once_and_is_for_one_address(fake_ssh):
    here = host_for(THIS_MACHINE)
    asked = []
    answers = iter([False, True, False])
    ask_with(Askers(may_connect=lambda address: asked.append(address) or next(answers)))
    project = Project(device=fake_ssh.address)
    with pytest.raises(HostNotAllowedError):
        read_and_set_up(project, here)
    assert fake_ssh.logins == []
    for _ in range(2):
        assert read_and_set_up(project, here).host.machine.address == fake_ssh.address
    with pytest.raises(HostNotAllowedError):
        assistant_setup(here, "ssh://root@board")
    assert asked == [fake_ssh.address, fake_ssh.address, "ssh://root@board"]
    assert (len(fake_ssh.logins), read_settings().trusted_hosts) == (1, (fake_ssh.address,))


def test_a_typed_host_is_stored_as_consent_only_once_it_has_answered(fake_ssh):
    fake_ssh.cut()
    assert "No network leads to board" in cli("plan", "--device", fake_ssh.address, status=1).stderr
    assert (read_settings().trusted_hosts, known_addresses()) == ((), [])


def test_a_typed_device_takes_the_place_of_the_files_host(fake_ssh, tmp_path):
    cli("plan", project_file(tmp_path, f"device: {fake_ssh.address}\n"), "--device", "orin-nano")
    assert fake_ssh.logins == []


@pytest.mark.parametrize(
    ("device", "message"),
    [("ssh://-v", "cannot be a host's name"), ("ann@board", "A host is written ssh://ann@board.")],
)
def test_a_mistyped_host_is_explained(fake_ssh, device, message):
    assert message in cli("plan", "--device", device, status=2).stderr
    assert fake_ssh.logins == []


def test_a_voice_project_opens_with_its_model_on_the_device(fake_ssh, tmp_path):
    write_gguf(fake_ssh.user_home / "m.gguf")
    path = project_file(tmp_path, VOICE_PROJECT.format(address=fake_ssh.address))
    assert list(cli_json("plan", path, "--device", fake_ssh.address)["services"]) == ["stt", "llm", "tts"]
    close_machines()
    setup = read_and_set_up(read_project(path), host_for(THIS_MACHINE))  # The typed host was stored.
    assert setup.services["llm"].plan.model.location == str(fake_ssh.user_home / "m.gguf")


@pytest.mark.parametrize(
    "reference", ["~/m.gguf", "./m.gguf", "models/m.gguf", "/data/m.gguf", "{here}/m.gguf"]
)
def test_a_path_that_this_computer_lacks_is_opened_and_saved_as_typed(tmp_path, reference):
    reference = reference.format(here=tmp_path)
    path = project_file(tmp_path, f"device: ssh://board\nmodel: {reference}\n")
    project = read_project(path)
    assert (project.device, project.model) == ("ssh://board", reference)
    write_project(project, tmp_path / "copy.edgetuner")
    assert yaml.safe_load((tmp_path / "copy.edgetuner").read_text())["model"] == reference


def test_a_file_beside_the_project_is_this_computers(tmp_path):
    beside = write_gguf(tmp_path / "m.gguf")
    assert read_project(project_file(tmp_path, "device: ssh://board\nmodel: ./m.gguf\n")).model == str(beside)


def test_a_devices_path_keeps_its_slashes_on_windows(monkeypatch):
    monkeypatch.setattr(model, "PurePath", PureWindowsPath)
    assert replace(GGUF, folder="/data/models", file="m.gguf").location == "/data/models/m.gguf"
    assert replace(GGUF, folder="C:\\models", file="m.gguf").location == "C:\\models\\m.gguf"


def test_the_example_is_on_the_screen_after_few_calls(fake_ssh, monkeypatch):
    calls = []
    call = Connection.call

    def counted(self, part, method, *rest):
        calls.append(f"{part}.{method}")
        return call(self, part, method, *rest)

    monkeypatch.setattr(Connection, "call", counted)
    allow_host(fake_ssh.address)
    example_setup(host_for(fake_ssh.address))
    assert calls == ["engines.survey", "searches.calibrations", "models.find"]


def test_a_device_that_is_off_is_planned_for_as_it_was_last_read(fake_ssh, tmp_path):
    write_gguf(fake_ssh.user_home / "m.gguf")
    write_gguf(fake_ssh.user_home / "draft.gguf")
    options = ("--device", fake_ssh.address, "--model", "~/m.gguf", "--set", "extra_flags=-md ~/draft.gguf")
    while_on = cli_json("plan", *options)
    close_machines()
    fake_ssh.cut()

    logins = len(fake_ssh.logins)
    assert "board cannot be reached, so this rests on its last probe" in cli("plan", *options).stderr
    assert len(fake_ssh.logins) == logins + 1
    while_off = cli_json("plan", *options)
    for key in ("engines", "predicted_bytes", "usable_bytes", "warnings"):
        assert while_off[key] == while_on[key]
    assert cli_json("predict", *options, "--requests", 2, "--output-tokens", 4)["requests"]["completed"] == 2
    cli("export", *options, "-o", tmp_path / "engine.sh")
    assert str(fake_ssh.user_home / "draft.gguf") in (tmp_path / "engine.sh").read_text()

    on = options[:2]
    assert cli_json("plan", *on, "--model", "qwen3-0.6b")["engines"]
    assert "has not been read from board yet" in cli("plan", *on, "--model", "~/x.gguf", status=1).stderr
    for command in ("run", "probe", "doctor", "models"):
        assert "No network leads to board" in cli(command, *on, status=1).stderr
    logins = len(fake_ssh.logins)
    assert cli_json("plan", "--device", "ssh-tester-board")["fits"]
    assert len(fake_ssh.logins) == logins

    off = read_and_set_up(Project(device=fake_ssh.address), host_for(THIS_MACHINE))
    assert blocker(off).fix == "reconnect"
    fake_ssh.restore()
    assert blocker(read_and_set_up(off.project, reread(off.host))) is None

    close_machines()
    fake_ssh.cut()
    for answer in machine_folder(fake_ssh.address).glob("answers/*"):
        answer.write_text("{")
    assert "No network leads to board" in cli("plan", *on, status=1).stderr


@pytest.mark.parametrize(
    "command",
    [("run", "--requests", 1, "--input-tokens", 8, "--output-tokens", 2), ("jobs",)],
    ids=lambda words: words[0],
)
def test_what_a_commands_job_taught_the_device_is_known_while_it_is_off(fake_ssh, monkeypatch, command):
    learned = {"engine": {"settings": Learned(idle_bytes=1, measured_bytes=2, predicted_bytes=3)}}
    look_at = RunConsole.look_at

    def learn_and_look(*arguments):
        with monkeypatch.context() as on_device:
            on_device.setenv("EDGE_TUNER_HOME", str(fake_ssh.home))
            with changing_measurements() as measurements:
                measurements.update(learned)
        return look_at(*arguments)

    cli("connect", fake_ssh.address)
    monkeypatch.setattr(RunConsole, "look_at", learn_and_look)
    cli(*command, "--device", fake_ssh.address)
    close_machines()
    fake_ssh.cut()
    assert host_for(fake_ssh.address).measurements == learned


def test_a_silent_device_is_not_waited_for_long_where_its_last_probe_will_do(sshd, monkeypatch):
    allow_host(sshd.address)
    assert not host_for(sshd.address).off_note
    close_machines()
    sshd.freeze()
    monkeypatch.setattr(hosts, "_BRIEF_REACHING_S", 0.2)
    monkeypatch.delattr(login, "REACHING_S")  # Falling back on the usual wait is then an error.
    assert "did not answer in time" in host_for(sshd.address).off_note


def test_a_kept_probe_never_takes_a_bundled_profiles_name():
    keep_probe(cpu_device(), "ssh://nvidia@orin-nano")
    assert find_device("orin-nano").stem == "jetson-orin-nano-8gb"
    assert find_device("nvidia-orin-nano").stem == "ssh-nvidia-orin-nano"


def test_the_hubs_library_never_stays_in_the_devices_memory(fake_ssh, tmp_path):
    with Hub(write_checkpoint(tmp_path / "tiny")) as hub:
        del fake_ssh.environment["HF_HUB_OFFLINE"]
        fake_ssh.environment.update(HF_ENDPOINT=hub.url, HF_HUB_DISABLE_IMPLICIT_TOKEN="1")
        fake_ssh.environment["PYTHONPROFILEIMPORTTIME"] = "1"  # The resident's go to its errors.log.
        found = fake_ssh.connect().models.find("acme/tiny")
    assert (found.model.hub_id, found.weights_here) == ("acme/tiny", False)
    imported = (fake_ssh.home / "resident/errors.log").read_text()
    assert "edge_tuner.worker.worker" in imported
    assert "huggingface_hub" not in imported
