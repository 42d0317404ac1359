"""A calibration of real llama.cpp. Nothing here depends on how fast the engine is."""

import json
import math
import re

import pytest
import yaml

from tests.support.processes import alive, cli_json, descendants, json_lines

pytestmark = [pytest.mark.engines, pytest.mark.timeout(420)]

# The runs of a short calibration by the cores of each engine, as (prompt tokens, reply tokens, requests).
# The first run of an arrangement warms its engines up.
# The first two probes have the default workload's length, and the third has the template and one word.
PROBES = {
    (2,): [(128, 10, 1), (128, 10, 2), (128, 14, 2), (31, 10, 3), (160, 10, 2), (448, 10, 1)],
    (1, 1): [(128, 10, 2), (128, 10, 2), (128, 14, 2), (31, 10, 3), (160, 10, 2), (448, 10, 1)],
}


@pytest.mark.usefixtures("short_calibration")
def test_a_calibration_probes_the_engine_and_predictions_then_rest_on_it(gguf, home):
    plan = "--model", gguf, "--set", "max_cpus=2"
    rough = cli_json("predict", *plan)
    assert (rough["basis"], rough["calibration_error"]) == ("rough", None)

    made = cli_json("calibrate", *plan)

    assert alive(descendants()) == []
    assert (made["engine"], made["model"], made["stale"]) == ("llamacpp", gguf.stem, "")
    assert made["engine_version"]
    assert probes_that_ran(home / "calibrations/probes") == PROBES
    (path,) = home.glob("calibrations/*.yaml")
    stored = yaml.safe_load(path.read_text())
    check_speeds(stored["speeds"])

    assert cli_json("calibrate", *plan, "--show") == made
    calibrated = cli_json("predict", *plan)
    assert calibrated["basis"] == "calibrated"
    assert calibrated["calibration_error"] == made["error"] > 0
    assert calibrated["ttfb_ms"] != rough["ttfb_ms"]
    assert cli_json("predict", *plan, "--set", "kv_dtype=q8_0")["basis"] == "stale"
    check_that_a_run_improves_it(plan)
    check_that_predictions_follow(path, plan)


def probes_that_ran(folder):
    """Returns the stored runs in the form of `PROBES`, with the lengths that the engine itself counted."""
    found = {}
    for run in sorted(folder.iterdir()):
        scripts = sorted(run.glob("engine-*.sh"))
        cores = tuple(int(re.search(r"--threads (\d+)", script.read_text())[1]) for script in scripts)
        assert json.loads((run / "run.json").read_text())["simulated"] is False
        records = json_lines(run / "requests.jsonl")
        assert {record["state"] for record in records} == {"completed"}
        (lengths,) = {(record["engine_input_tokens"], record["output_tokens"]) for record in records}
        found.setdefault(cores, []).append((*lengths, len(records)))
    return found


def check_speeds(speeds):
    assert [fitted["cores"] for fitted in speeds["by_cores"]] == [2, 1]
    for fitted in speeds["by_cores"]:
        step_s = fitted["cost"]["step_s"]  # by rising count of tokens
        assert 0 < step_s[0] <= step_s[3] < math.inf
        assert 0 < step_s[4] <= step_s[-1] < math.inf
    assert speeds["contention"] is not None
    assert 20 < speeds["template_tokens"] < 32  # the chat template opens with a system message of this length
    assert speeds["wrapping_tokens"] == 30


def check_that_a_run_improves_it(plan):
    short = "--requests", 3, "--concurrency", 2, "--input-tokens", 12, "--output-tokens", 6
    before = cli_json("predict", *plan, *short)
    cli_json("run", *plan, *short)
    assert cli_json("calibrate", *plan, "--show")["runs"] == 1
    assert cli_json("predict", *plan, *short)["e2e_ms"] != before["e2e_ms"]


def check_that_predictions_follow(path, plan):
    """With every stored cost doubled, a request that has the engine to itself takes twice as long."""
    alone = "--requests", 1, "--concurrency", 1
    before = cli_json("predict", *plan, *alone)
    stored = yaml.safe_load(path.read_text())
    for fitted in stored["speeds"]["by_cores"]:
        cost = fitted["cost"]
        cost["step_s"] = [2 * seconds for seconds in cost["step_s"]]
        for key in ("prefill_pair_s", "decode_pair_s", "sequence_s", "request_s"):
            cost[key] *= 2
    path.write_text(yaml.safe_dump(stored))
    after = cli_json("predict", *plan, *alone)
    assert after["e2e_ms"]["p50"] == pytest.approx(2 * before["e2e_ms"]["p50"], rel=0.01)
