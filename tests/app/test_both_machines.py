"""The use cases give the same answers on this machine and on a far one, each from that machine's disk."""

import dataclasses
import sys
from pathlib import Path

import pytest
import yaml
from msgspec.structs import replace

from edge_tuner.app.machines.hosts import host_for, with_machine_settings
from edge_tuner.app.machines.pool import close_machines
from edge_tuner.app.project.consent import Consent, allow
from edge_tuner.app.project.edits import edited
from edge_tuner.app.project.example import example_setup
from edge_tuner.app.project.services.assistant import assistant_setup
from edge_tuner.app.project.services.edits import edited_services
from edge_tuner.app.project.services.setup import planned_with, read_and_set_up, with_read_files
from edge_tuner.app.project.services.verdict import services_blocker, services_verdict
from edge_tuner.app.project.verdict import blocker, verdict
from edge_tuner.app.runs.repeats import restored
from edge_tuner.machine.machine import Machine
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.project.project import THIS_MACHINE, Project
from edge_tuner.schema.run.endpoints import server_name
from edge_tuner.schema.units import GIB
from edge_tuner.storage.settings import change_settings, read_settings
from tests.support.builders import write_gguf, write_tree
from tests.support.exports import all_text
from tests.support.ollama_store import store_model
from tests.support.processes import cli, cli_json


def host_of(place):
    return host_for(place.machine.address)


def test_the_example_and_the_assistant_open_ready_to_run(place):
    host = host_of(place)
    example = example_setup(host)
    assert (example.project.device, example.resolved.other_device) == (place.device, None)
    assert (example.fits, blocker(example)) == (True, None)
    assistant = assistant_setup(host, place.device)
    assert assistant.host is host
    assert services_blocker(assistant) is None


def test_models_are_read_from_the_machines_own_disk(place):
    host = host_of(place)

    def planned(**fields):
        return read_and_set_up(Project(device=place.device, **fields), host)

    path = write_gguf(place.user_home / "m.gguf")
    setup = planned(model="~/m.gguf")
    assert (setup.plan.model.location, setup.weights_here) == (str(path), True)
    with pytest.raises(BadInputError, match=r"other\.gguf"):
        planned(model="~/other.gguf")

    store_model(place.ollama_models, "registry.ollama.ai/library/kiosk/latest", path)
    assert planned(model="ollama:kiosk").weights_here
    with pytest.raises(BadInputError, match="Its own store has ollama:kiosk"):
        planned(engine="ollama")
    with pytest.raises(BadInputError, match="Choose from: kiosk"):
        planned(model="ollama:kiosc")


def test_each_machine_keeps_its_own_settings_and_never_gets_the_users(place):
    change_settings(api_keys={"http://127.0.0.1:1": "secret"})
    host = with_machine_settings(host_of(place), memory_floor_bytes=GIB, images={"vllm": "acme/x"})
    host = allow(host, [Consent("flags", "--seed 1")])
    assert (host.settings.memory_floor_bytes, host.settings.trusted_flags) == (GIB, ("--seed 1",))
    assert list(host.settings.api_keys.values()) == ["secret"]
    stored = yaml.safe_load((place.home / "settings.yaml").read_text())
    assert stored["images"] == {"vllm": "acme/x"}
    is_local = host.machine.is_local
    assert bool(stored["api_keys"]) == bool(stored["trusted_flags"]) == is_local
    assert bool(read_settings().images) == is_local


class Untouchable(Machine):
    """It has no parts, so any call to one fails."""

    address = ""
    label = "the machine"
    open_worker = close = None


@pytest.fixture(scope="session")
def touches():
    """While `watching`, notes each file that is opened and each process that is started."""
    noted = {"watching": False, "events": []}

    def note(event, arguments):
        is_code = event == "open" and str(arguments[0]).endswith((".py", ".pyc"))
        if (
            noted["watching"]
            and event in ("open", "os.scandir", "os.listdir", "subprocess.Popen")
            and not is_code
        ):
            noted["events"].append((event, arguments[0]))

    sys.addaudithook(note)
    return noted


def test_a_step_of_a_slider_touches_no_machine_and_no_disk(place, touches, monkeypatch):
    draft = write_gguf(place.user_home / "draft.gguf")
    flags = "--model-draft draft.gguf"
    write_gguf(place.user_home / "m.gguf")
    consents = [Consent("flags", flags), Consent("images", "acme/x")]
    host = allow(host_of(place), consents)
    project = Project(device=place.device, model="~/m.gguf", image="acme/x")
    unread = read_and_set_up(project, host)
    unread = planned_with(unread, edited(project, "", extra_flags=flags))
    assert unread.has_unread_files
    assert "still being read" in blocker(unread).message
    one = with_read_files(unread)
    assert one.plan.extra_flags == ("--model-draft", str(draft))
    several = assistant_setup(host, place.device)

    cut_off = dataclasses.replace(host, machine=Untouchable())
    one, several = (dataclasses.replace(setup, host=cut_off) for setup in (one, several))
    with monkeypatch.context() as patched:
        for name in ("stat", "lstat", "access"):
            patched.setattr(f"os.{name}", lambda path, *_, **__: touches["events"].append(("stat", path)))
        touches.update(watching=True, events=[])
        try:
            moved = planned_with(one, edited(one.project, "", engines=2))
            verdict(moved)
            moved.specs()
            services_verdict(planned_with(several, edited_services(several, {"llm.engines": 2})))
        finally:
            touches["watching"] = False
    assert touches["events"] == []
    assert len(moved.plan.engines) == 2
    assert moved.inputs.extra_files[str(draft)].model
    assert moved.installation.image == "acme/x"


def test_the_commands_that_only_look(place):
    on = ("--device", place.device)
    path = write_gguf(place.user_home / "m.gguf")
    store_model(place.ollama_models, "registry.ollama.ai/library/kiosk/latest", path)
    write_tree(
        place.user_home,
        {"copy/proc/meminfo": "MemTotal: 1048576 kB\n", "copy/proc/cpuinfo": "processor: 0\n"},
    )
    assert cli_json("probe", *on)["ram_total_bytes"] > 0
    assert cli_json("probe", *on, "--sysroot", place.user_home / "copy")["ram_total_bytes"] == GIB
    assert "ollama:kiosk:latest" in [model["reference"] for model in cli_json("models", *on)["models"]]
    problems = [problem for engine in cli_json("doctor", *on)["engines"] for problem in engine["problems"]]
    assert any(str(place.home.parent / "missing") in problem for problem in problems)
    assert cli_json("plan", *on, "--model", "~/m.gguf")["fits"]
    predicted = cli_json("predict", *on, "--model", "~/m.gguf", "--requests", 2, "--output-tokens", 4)
    assert predicted["requests"]["completed"] == 2
    assert "takes ssh://" in cli("doctor", "--device", "orin-nano", status=2).stderr


def test_a_project_for_a_profile_is_planned_on_this_machine(place):
    setup = read_and_set_up(Project(device="orin-nano"), host_of(place))
    assert (setup.host.machine.is_local, setup.plan.device.hardware_class) == (True, "jetson")
    back = read_and_set_up(replace(setup.project, device=place.device), setup.host)
    assert back.host.machine is place.machine


def test_a_run_is_stored_here_and_can_be_planned_again_for_its_machine(place):
    write_gguf(place.user_home / "m.gguf")
    load = ("--requests", 2, "--input-tokens", 8, "--output-tokens", 4, "--rate", 50)
    run = cli_json("run", "--device", place.device, "--model", "~/m.gguf", "--engine", "simulated", *load)
    assert run["requests"]["completed"] == 2
    assert len(list(place.home.glob("runs/*/run.json"))) == 1
    folder = Path(run["folder"])
    again = restored(folder, host_for(THIS_MACHINE))
    assert again.host.machine is place.machine
    assert again.plan.model.location == str(place.user_home / "m.gguf")

    close_machines()
    change_settings(trusted_hosts=())  # as for a run that someone else made
    refusal = cli("plan", folder, status=0 if place.device == THIS_MACHINE else 2).stderr
    assert ("which you have not allowed" in refusal) == (place.device != THIS_MACHINE)


def test_an_export_is_written_here_and_names_the_machines_model(place, tmp_path):
    model = write_gguf(place.user_home / "m.gguf")
    export = ("export", "--device", place.device, "--model", "~/m.gguf", "--engine", "llamacpp")
    cli(*export, "-o", tmp_path / "start.sh")
    cli(*export, "--format", "folder", "-o", tmp_path / "deployment")
    assert str(model) in (tmp_path / "start.sh").read_text()
    assert str(model) in all_text(tmp_path / "deployment")


def test_a_key_reaches_its_server_and_no_other_file_of_either_machine(place, server, home):
    on = ("--device", place.device, "--endpoint", server.url)
    change_settings(api_keys={server_name(server.url, place.machine.address): "sesame"})
    cli("run", *on, "--requests", 2, "--rate", 99)
    assert server.keys == {"Bearer sesame"}
    files = {path for folder in (home, place.home) for path in folder.rglob("*") if path.is_file()}
    assert [path for path in files if b"sesame" in path.read_bytes()] == [home / "settings.yaml"]
