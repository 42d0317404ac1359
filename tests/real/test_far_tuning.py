"""A calibration and a tuning of real llama.cpp behind a real sshd, with the link cut in the middle."""

import json
from pathlib import Path

import pytest

from edge_tuner.app.machines.pool import close_machines
from edge_tuner.search.calibration.calibration import PROBING_VARIABLE
from tests.search.test_far_searches import files_in, records_on
from tests.support.processes import cli_json, named, start_cli, wait_for

pytestmark = [pytest.mark.engines, pytest.mark.shares_cores, pytest.mark.thorough, pytest.mark.timeout(600)]

# With everything held, the tuning has one trial after its calibration.
HELD = (
    "engines,cores,max_num_seqs,max_num_batched_tokens,prefix_cache_bytes,policy,admission,"
    "kv_dtype,speculation"
)
SETTINGS = ("max_cpus=1", "max_num_seqs=1", "max_model_len_stage0=256")
LOAD = ("--concurrency", 3, "--requests", 3, "--input-tokens", 16, "--output-tokens", 8)


def test_a_tuning_outlasts_the_link_and_its_results_serve_while_the_device_is_off(sshd, engines, gguf, home):
    sshd.environment["EDGE_TUNER_LLAMACPP"] = engines / "llama.cpp/bin/llama-server"
    sshd.environment[PROBING_VARIABLE] = 0
    plan = (
        "--device",
        sshd.address,
        "--engine",
        "llamacpp",
        "--model",
        gguf,
        *(f"--set={one}" for one in SETTINGS),
    )

    with start_cli("tune", *plan, *LOAD, "--hold", HELD, "--budget", "1h", "--json") as process:
        try:
            wait_for(lambda: any(sshd.home.glob("calibrations/probes/trial-02")) or process.poll(), 200)
            sshd.cut()
            wait_for(lambda: any(record["trials"] for record in records_on(sshd)) or process.poll(), 300)
            assert not any(home.glob("machines/*/calibrations/*"))
            sshd.restore()
            printed, told = process.communicate(timeout=300)
        finally:
            process.kill()

    assert process.returncode == 0, told
    result = json.loads(printed)
    assert (result["engine"], result["simulated"], result["finished"]) == ("llamacpp", False, True)
    (original,) = sshd.home.glob("tunings/*")
    assert Path(result["folder"]).is_relative_to(home)
    assert files_in(Path(result["folder"])) == files_in(original)
    assert not named(sshd.processes(), "llama-server")

    close_machines()
    sshd.cut()
    (record,) = records_on(sshd)
    shown = cli_json("calibrate", *plan, "--show")
    assert (shown["error"], shown["stale"]) == (record["calibration_error"], "")
    assert cli_json("predict", *plan, *LOAD)["basis"] == "calibrated"
    assert cli_json("predict", *plan[2:], *LOAD)["basis"] == "rough"
