"""What the release calibrated, learned and began to tune is still used."""

import json
import signal

from tests.released import internals
from tests.released.comparing import assert_same_keys, assert_same_values
from tests.released.corrections import llamacpp_tokenizer, slot_passes
from tests.released.processes import started, wait_until, write_stand_in_engine
from tests.released.stored import names_in, read_json, read_surface, read_yaml

(TUNING,) = names_in("home/tunings")
RECORD = f"home/tunings/{TUNING}/tuning.json"
(CALIBRATION,) = names_in("home/calibrations")
CALIBRATION_FILE = f"home/calibrations/{CALIBRATION}"
MEASURED_SETUP = "--engine llamacpp --model models/smollm2-q8_0.gguf --set max_cpus=1"


def test_a_calibration_is_found_and_read_whole(edge_tuner):
    shown = edge_tuner(f"calibrate {MEASURED_SETUP} --device probed-device.json --show -o copy.yaml --json")
    assert_same_values(shown, read_json("expected/calibration.json"))
    assert_same_values(read_yaml("copy.yaml"), read_yaml(CALIBRATION_FILE))


def test_a_calibration_is_imported_whole(edge_tuner, kiosk):
    (kiosk / CALIBRATION_FILE).rename("brought.yaml")
    edge_tuner("calibrate --import brought.yaml")
    (imported,) = kiosk.glob("home/calibrations/*.yaml")
    assert_same_values(read_yaml(imported), read_yaml("brought.yaml"))


def test_a_calibration_gives_the_same_prediction(edge_tuner):
    today = edge_tuner(f"predict {MEASURED_SETUP} --device probed-device.json --requests 4 --json")
    assert today["basis"] == "calibrated"
    released = read_json("expected/prediction.json")
    released["predicted_bytes"] += llamacpp_tokenizer.ADDED_BYTES
    slot_passes.correct_prediction(released)
    assert_same_values(today, released, ignoring=("warnings", "reshaping"))


def test_learned_memory_is_read_whole(kiosk):
    assert_same_values(internals.read_learned_memory(), read_yaml("home/memory.yaml")["measurements"])


def test_learned_memory_is_used_by_a_plan(edge_tuner, kiosk, monkeypatch):
    # A measurement counts only for the machine and engine version that made it, so both are made to match.
    machine = f"{internals.title_of_this_machine()} | {edge_tuner('probe --json')['hardware_class']}"
    memory = kiosk / "home/memory.yaml"
    memory.write_text(memory.read_text().replace("AMD EPYC | x86_cpu", machine))
    monkeypatch.setenv("STAND_IN_VERSION", f"version: {read_yaml(CALIBRATION_FILE)['engine_version']}")
    monkeypatch.setenv("EDGE_TUNER_LLAMACPP", str(write_stand_in_engine(kiosk / "bin/llama-server")))
    edge_tuner("doctor")
    assert edge_tuner(f"plan {MEASURED_SETUP} --json")["runtime_basis"] == "learned"


def test_an_unfinished_tuning_is_listed_and_read_whole(kiosk):
    assert_same_values(internals.read_tunings_by_name(), {TUNING: read_json(RECORD)})


def test_an_unfinished_tuning_goes_on_from_its_trials(kiosk):
    released = read_json(RECORD)
    trial_count = len(released["trials"])
    with started("tune", "projects/tuning.edgetuner", "--resume", "--json") as process:
        wait_until(lambda: len(read_json(RECORD)["trials"]) > trial_count, process)
        process.send_signal(signal.SIGINT)
        printed, _ = process.communicate()
    assert process.returncode == 130
    assert_same_keys(json.loads(printed), read_surface("tune_keys"))
    resumed = read_json(RECORD)
    assert_same_values(resumed["trials"][:trial_count], released["trials"])
    assert_same_values(resumed["candidates"], released["candidates"])
    assert resumed["trials"][trial_count]["figures"]
