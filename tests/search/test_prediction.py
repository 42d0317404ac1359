import msgspec
import pytest
from msgspec.structs import replace

from edge_tuner.app.tuning.forecasts import forecast
from edge_tuner.schema.project.what_if import WhatIf
from tests.search.test_calibration import stored_for
from tests.support.builders import SPEECH, cpu_device, setup_for, write_device
from tests.support.exports import all_text
from tests.support.processes import cli, cli_json
from tests.support.virtual_rig import speeds_of

BUSY = {"rate": 30, "requests": 60, "lengths": "uniform"}


def predicted(**values):
    return forecast(setup_for(cpu_device(), **values)).summary


def test_a_seed_gives_the_same_figures_in_every_process():
    load = ("predict", "--device", "orin-nano", "--workload", "chat", "--engines", 1, "--max-requests", 40)
    first, again, other = (cli_json(*load, "--seed", seed) for seed in (1, 1, 2))
    assert first == again != other
    assert (first["simulated"], first["basis"], first["requests"]["completed"]) == (True, "rough", 40)
    assert first["ttfb_ms"]["p50"] < first["e2e_ms"]["p50"]
    assert first["engines"][0]["completed"] == 40


@pytest.mark.parametrize(
    "load",
    [
        ("--engines", 2, "--concurrency", 1, "--input-tokens", 300),  # the neighbour is idle
        ("--engines", 2, "--concurrency", 2, "--input-tokens", 300),  # and here it is busy
        ("--engines", 1, "--concurrency", 1, "--input-tokens", 4),  # the template is longer than the prompt
        ("--engines", 1, "--concurrency", 1, "--set", "texts=voice-commands"),
    ],
)
def test_the_prediction_agrees_with_a_run_on_the_simulated_engine(load, tmp_path):
    """Each step is long, so that a busy test machine adds little. Every mistake here is a third or more."""
    token_s = 0.001 if 300 in load else 0.01
    speeds = replace(speeds_of(0.05, token_s, contention=1.0, serial=1), wrapping_tokens=30)
    stored_for(setup_for(cpu_device()), speeds=speeds)
    device = write_device(tmp_path / "device.json", cpu_device())
    options = "--device", device, "--requests", 2, "--output-tokens", 3, *load
    predicted, ran = (cli_json(command, *options) for command in ("predict", "run"))
    assert (predicted["basis"], ran["simulated"]) == ("calibrated", True)
    assert (predicted["requests"], predicted["output_tokens"]) == (ran["requests"], ran["output_tokens"])
    for figure in ("ttfb_ms", "e2e_ms"):
        assert ran[figure]["p50"] == pytest.approx(predicted[figure]["p50"], rel=0.2)


def test_it_says_that_it_is_no_measurement_and_refuses_what_does_not_fit():
    assert "not measured. A rough estimate" in cli("predict").stdout
    assert "more memory" in cli("predict", "--device", "orin-nano", "--engines", 9, status=3).stderr
    assert "own settings" in cli("predict", "--endpoint", "http://127.0.0.1:1", status=2).stderr


def test_admission_and_the_queue_are_those_of_a_real_run():
    summary = predicted(**BUSY, max_inflight=1, queue_size=3)
    assert summary.requests.rejected > 0
    assert summary.requests.completed + summary.requests.rejected == 60
    assert (summary.peak_queue, summary.engines[0].peak_inflight) == (3, 1)


def test_requests_that_outlast_the_drain_deadline_are_cancelled():
    assert predicted(**BUSY, drain_s=0.1).requests.cancelled > 0


def test_more_engines_do_not_always_win():
    assert predicted(engines=4).ttfb_ms.p50 > 2 * predicted(engines=1).ttfb_ms.p50


def test_a_prefix_cache_and_affinity_pay_where_prompts_share():
    sharing = {"prefix_tokens": 1024, "prefixes": 8, "requests": 80, "engines": 2, "rate": 0.5}
    plain = predicted(**sharing)
    routed = predicted(**sharing, policy="prefix_affinity")
    roomy = predicted(**sharing, prefix_cache_bytes=2**30)
    assert plain.prefix_hit_share < min(routed.prefix_hit_share, roomy.prefix_hit_share)
    assert predicted().prefix_hit_share == 0


def test_a_conversation_finds_its_history_in_the_cache():
    assert predicted(turns=5, requests=10, input_tokens=256, rate=0.1).prefix_hit_share > 0.4


def test_speech_that_is_slower_than_playback_has_underruns():
    light, heavy = (
        predicted(model=SPEECH, mode="concurrency", concurrency=users, max_num_seqs=users, requests=2 * users)
        for users in (1, 32)
    )
    assert light.rtf.p95 < 1 < heavy.rtf.p50
    assert light.underrun_ms.p95 < 100 < heavy.underrun_ms.p50


@pytest.mark.parametrize("scheduler", ["split", "arbitrated"])
def test_a_what_if_changes_the_prediction_and_says_so_but_is_in_no_export(scheduler, tmp_path):
    found = forecast(setup_for(cpu_device(), **BUSY, scheduler=scheduler))
    assert found.summary.ttfb_ms != predicted(**BUSY).ttfb_ms
    assert "no real engine" in found.caveat
    cli(
        "export",
        "--engine",
        "vllm",
        "--set",
        f"scheduler={scheduler}",
        "--format",
        "folder",
        "-o",
        tmp_path / "out",
    )
    exported = all_text(tmp_path / "out")
    assert "max-num-seqs" in exported
    assert not [key for key in msgspec.structs.asdict(WhatIf()) if key in exported.replace("-", "_")]


def test_the_simulated_engine_serves_with_a_what_if():
    load = ("--requests", 2, "--concurrency", 1, "--output-tokens", 2, "--set", "micro_batch_wait_ms=400")
    run = cli_json("run", "--engine", "simulated", "--set", "scheduler=arbitrated", *load)
    assert (run["requests"]["completed"], run["ttfb_ms"]["p50"] >= 400) == (2, True)
