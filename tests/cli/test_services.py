"""The options for several services, and what `plan` says of them."""

import json

import pytest
import yaml

from edge_tuner.app.project.services.setup import resolve_services
from edge_tuner.machine.local import LOCAL
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.project.project import Project, Service
from edge_tuner.schema.units import GIB, MIB
from tests.support.audio import write_recordings, write_tone
from tests.support.processes import cli, cli_json
from tests.support.services import ASSISTANT

SERVICES = [word for name, model in ASSISTANT.items() for word in ("--service", f"{name}={model}")]
ON_PI = ["--device", "raspberry-pi-5-8gb", *SERVICES, "--pipeline", "stt,llm,tts"]


def test_the_plan_has_each_services_own_and_adds_them_up():
    whole = cli_json("plan", *ON_PI, "--set", "tts.engines=2", "--reserve", "Home Assistant=600MiB")
    one_model = cli_json("plan")
    services = whole["services"]
    assert [len(service["engines"]) for service in services.values()] == [1, 1, 2]
    assert all(service.keys() == one_model.keys() for service in services.values())
    assert whole["predicted_bytes"] == sum(service["predicted_bytes"] for service in services.values())
    assert whole["predicted_bytes"] <= whole["usable_bytes"]
    assert (whole["fits"], whole["set_aside_bytes"], whole["core_sharing"]) == (True, 600 * MIB, "shared")


def test_the_text_gives_a_reason_for_each_share():
    said = " ".join(cli("plan", *ON_PI, "--set", "core_sharing=split").stdout.split())
    assert "3 services on Raspberry Pi 5" in said
    assert "llm CPUs cpu 0-1 A language model on the CPU gets a double part." in said


def test_a_setting_that_names_a_service_wins_over_one_for_all():
    services = cli_json("plan", *ON_PI, "--set", "llm.max_cpus=3", "--set", "max_cpus=1")["services"]
    assert [len(service["engines"][0]["stages"][0]["cpus"]) for service in services.values()] == [1, 3, 1]


def test_a_remedy_is_given_as_options_that_work():
    crowded = [*ON_PI, "--set", "llm.engines=8"]
    refused = cli("plan", *crowded, status=3)
    options = refused.stderr.strip().splitlines()[-1].rpartition(": ")[2].split()
    assert options[1].startswith("llm.")
    assert cli_json("plan", *crowded, *options)["fits"]


def test_a_saved_project_plans_the_same_and_takes_further_options(tmp_path):
    path = tmp_path / "assistant.edgetuner"
    saved = cli_json("plan", *ON_PI, "--set", "headroom_bytes=2GiB", "--reserve", "a=1GiB", "--save", path)
    assert yaml.safe_load(path.read_text())["format"] == 2
    assert cli_json("plan", path) == saved
    changed = cli_json("plan", path, "--service", "llm=qwen2.5-0.5b-instruct-q4_k_m", "--reserve", "a=0")
    assert changed["usable_bytes"] == saved["usable_bytes"] + GIB
    assert changed["predicted_bytes"] < saved["predicted_bytes"]


def test_an_attached_server_has_its_task_from_its_place(tmp_path):
    path = tmp_path / "attached.yaml"
    services = cli_json("plan", *ON_PI, "--set", "stt.endpoint=tcp://127.0.0.1:9", "--save", path)["services"]
    assert services["stt"]["engine"] == "attached"
    assert yaml.safe_load(path.read_text())["services"]["stt"]["task"] == "transcribe"


def test_an_attached_server_is_asked_for_the_model_with_its_services_name(tmp_path):
    path = tmp_path / "attached.yaml"
    named = ("--service", "other=http://127.0.0.1:9", "--set", "other.model=theirs")
    cli("plan", "--service", "mine=http://127.0.0.1:9", *named, "--save", path)
    assert [own["model"] for own in yaml.safe_load(path.read_text())["services"].values()] == [
        "mine",
        "theirs",
    ]


def test_what_a_service_names_needs_consent_once(tmp_path):
    path = tmp_path / "theirs.yaml"
    services = {name: {"model": model} for name, model in ASSISTANT.items()}
    services["llm"]["tuning"] = {"extra_flags": "--seed 7"}
    path.write_text(yaml.safe_dump({"format": 2, "services": services, "engine": "auto"}))
    assert (
        "needs your consent"
        in cli_json("plan", path, "--set", "llm.engine=llamacpp")["services"]["llm"]["verdict"]
    )
    cli_json("plan", path, "--set", "llm.extra_flags=--seed 7")
    assert (
        "consent" not in cli_json("plan", path, "--set", "llm.engine=llamacpp")["services"]["llm"]["verdict"]
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--service llm", "--service takes NAME=MODEL"),
        ("--service llm=qwen3-0.6b", "--service names llm twice"),
        ("--service ../x=qwen3-0.6b", "'../x' cannot name a service"),
        ("--service LLM=qwen3-0.6b", "There is a service llm already"),
        ("--service x=nothing", "Service x: The model 'nothing' is not bundled"),
        ("--pipeline stt,lm", "There is no service 'lm'. Did you mean llm?"),
        ("--pipeline tts,llm", "The pipeline is tts (speak), llm (chat)"),
        ("--set lm.engines=2", "There is no service 'lm'"),
        ("--set llm.engnes=2", "Service llm: --set: There is no setting 'engnes'"),
        ("--set llm.rate=2", "All services share one rate"),
        ("--model qwen3-0.6b", "--model is for one model"),
        ("--set llm.engine=piper", "Service llm: Piper does not serve"),
        ("--reserve x=600", "must be a size such as 512MiB"),
    ],
)
def test_a_mistake_is_named(options, message):
    refused = cli("plan", *ON_PI, *options.split(), status=2)
    assert message in refused.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [("--pipeline a,b", "this project has none"), ("--set llm.engines=2", "this has one model")],
)
def test_an_option_for_services_is_refused_with_one_model(options, message):
    refused = cli("plan", *options.split(), status=2)
    assert message in refused.stderr


def test_services_are_listed_in_the_order_of_a_turn_and_saved_where_they_were(tmp_path):
    path = tmp_path / "backwards.yaml"
    services = {name: {"model": model} for name, model in reversed(ASSISTANT.items())}
    text = yaml.safe_dump({"format": 2, "services": services, "pipeline": ["llm", "tts"]}, sort_keys=False)
    path.write_text(text)
    assert list(cli_json("plan", path, "--save", path)["services"]) == ["llm", "tts", "stt"]
    assert path.read_text() == text


@pytest.mark.parametrize(
    ("options", "opening"),
    [
        ("--device nothing", "There is no device profile"),
        ("--workload nothing", "There is no workload file"),
        ("--rate fast", "--rate"),
        ("--set engnes=2", "--set: There is no setting"),
    ],
)
def test_no_service_is_blamed_for_what_all_share(options, opening):
    refused = cli("predict", *SERVICES, *options.split(), status=2)
    assert refused.stderr.startswith(f"Error: {opening}")


def test_no_service_is_blamed_for_the_device_of_a_project_that_is_opened():
    project = Project(device="nothing", services={"llm": Service(model="qwen3-0.6b")})
    with pytest.raises(BadInputError, match=r"^There is no device profile"):
        resolve_services(project, LOCAL)


def test_naming_the_voice_commands_gives_a_saved_pipeline_the_turns_that_it_has_anyway(tmp_path):
    path = tmp_path / "assistant.edgetuner"
    cli("plan", *ON_PI, "--set", "concurrency=2", "--save", path)
    usual = cli_json("predict", path)
    assert usual["requests"]["total"] == 12
    assert cli_json("predict", path, "--workload", "voice-commands") == usual


def test_a_reservation_that_leaves_no_room_is_named_as_a_way_out():
    assert "less would make room" in cli("plan", *ON_PI, "--reserve", "camera=7GiB", status=3).stderr
    assert "less would make room" not in cli("plan", *ON_PI, "--set", "llm.engines=8", status=3).stderr


def test_an_engine_without_a_cache_is_not_said_to_have_no_preemptions():
    assert "Preemptions" not in cli("predict", "--model", "whisper-tiny", "--requests", "2").stdout


def test_only_a_kind_with_class_rules_has_their_column():
    assert cli("plan", *ON_PI).stdout.count("Class rules") == 1


def test_a_prediction_names_every_model_and_remarks_once_on_the_recordings(tmp_path):
    folder = write_recordings(tmp_path / "said", "Turn on the lights.")
    write_tone(folder / "untold.wav")
    predicted = cli("predict", *ON_PI, "--workload", folder, "--json")
    assert predicted.stderr.count("Note:") == 1
    whole = json.loads(predicted.stdout)
    assert whole["served_model"] == ", ".join(own["served_model"] for own in whole["services"].values())
