"""Whisper on real vLLM."""

import pytest

from tests.support.processes import cli_json

pytestmark = [pytest.mark.engines, pytest.mark.shares_cores, pytest.mark.thorough, pytest.mark.timeout(600)]


@pytest.mark.usefixtures("inspected", "two_process_vllm", "piper")
def test_a_plan_for_one_user_starts_with_the_planned_cache_and_transcribes(home):
    """One user leaves no slack: with a block less, or with vLLM's own batch budget, it refuses to start."""
    options = "--model", "whisper-tiny", "--engine", "vllm", "--set", "max_num_seqs=1", "--set", "max_cpus=1"
    planned_tokens = cli_json("plan", *options)["engines"][0]["kv_tokens"]
    run = cli_json("run", *options, "--workload", "voice-commands", "--requests", 2, "--concurrency", 1)
    assert (run["engine"], run["simulated"], run["requests"]["completed"]) == ("vllm", False, 2)
    assert run["wer"] < 0.5
    (log,) = home.glob("runs/*/engine-0.log")
    assert f"KV cache size: {planned_tokens:,} tokens" in log.read_text()
