"""Choosing among the real SmolLM2 files, and running the choice on real llama.cpp."""

import pytest

from tests.support.processes import cli_json

pytestmark = [pytest.mark.engines, pytest.mark.shares_cores, pytest.mark.timeout(600)]


def test_the_recommended_file_is_taken_runs_and_is_then_shown_as_measured(gguf, tmp_path):
    project = tmp_path / "chosen.yaml"
    candidates = (
        "--candidate",
        gguf.with_name("smollm2-f16.gguf"),
        "--candidate",
        gguf.with_name("smollm2-q8_0.gguf"),
    )
    load = (
        "--concurrency",
        1,
        "--requests",
        3,
        "--input-tokens",
        48,
        "--output-tokens",
        8,
        "--target",
        "ttfb_ms=60000",
    )
    best, other = cli_json("choose", *candidates, *load, "--set", "max_cpus=1", "--save", project)[
        "candidates"
    ]
    assert (best["quantization"], best["recommended"], other["quantization"]) == ("Q8_0", True, "F16")

    run = cli_json("run", project)
    assert (run["engine"], run["simulated"], run["attainment"]) == ("llamacpp", False, 1)

    rows = {row["quantization"]: row for row in cli_json("choose", project, *candidates)["candidates"]}
    best = rows["Q8_0"]
    other = rows["F16"]
    assert (best["basis"]["fits"], other["basis"]["fits"]) == ("measured", "predicted")
    assert other["basis"]["ttfb_ms"] != "measured"
    # A run beside other work says nothing of the model's speed.
    measured = pytest.approx((run["one_user_tokens_per_s"], run["ttfb_ms"]["p50"]), abs=1e-3)
    assert ((best["tokens_per_s"], best["ttfb_ms"]) == measured) == (not run["busy_machine"])
