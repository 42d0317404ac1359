"""Real vLLM with a thin model that has windowed layers."""

import pytest

from tests.support.processes import cli_json
from tests.support.thin_configs import CONFIGS
from tests.support.thin_models import DUMMY_WEIGHTS, add_tokenizer, write_sparse_checkpoint

pytestmark = [pytest.mark.engines, pytest.mark.shares_cores, pytest.mark.thorough, pytest.mark.timeout(900)]


@pytest.mark.usefixtures("inspected", "two_process_vllm")
def test_a_gemma_3_plan_for_one_user_starts_with_the_planned_cache(tmp_path, home):
    """One user leaves no slack: with a block less, vLLM refuses to start."""
    folder = write_sparse_checkpoint(
        tmp_path / "gemma", CONFIGS["gemma-3-1b"], {"model.weight": [16_000_000]}
    )
    add_tokenizer(folder)
    settings = ("max_num_seqs=1", "max_cpus=1", "api=completions", f"extra_flags={DUMMY_WEIGHTS}")
    options = ["--model", folder, *(word for setting in settings for word in ("--set", setting))]
    planned_tokens = cli_json("plan", *options)["engines"][0]["kv_tokens"]
    run = cli_json("run", *options, "--requests", 1, "--input-tokens", 600, "--output-tokens", 2)
    assert (run["simulated"], run["requests"]["completed"]) == (False, 1)
    (log,) = home.glob("runs/*/engine-0.log")
    assert f"KV cache size: {planned_tokens:,} tokens" in log.read_text()
