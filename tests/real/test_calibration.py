import pytest

from tests.support.processes import cli_json

pytestmark = [pytest.mark.engines, pytest.mark.timeout(420)]


def test_a_calibration_of_llama_cpp_is_stored_and_predictions_rest_on_it(engines):
    model = ("--model", engines / "smollm2-q8_0.gguf", "--set", "max_cpus=1")
    rough = cli_json("predict", *model)
    made = cli_json("calibrate", *model)
    assert (made["engine"], made["stale"], bool(made["engine_version"])) == ("llamacpp", "", True)
    calibrated = cli_json("predict", *model)
    assert (rough["basis"], calibrated["basis"]) == ("rough", "calibrated")
    assert calibrated["calibration_error"] == made["error"] > 0
    assert calibrated["ttfb_ms"] != rough["ttfb_ms"]
    assert cli_json("predict", *model, "--set", "kv_dtype=q8_0")["basis"] == "stale"
