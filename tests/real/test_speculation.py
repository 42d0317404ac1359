"""Speculative decoding on real llama.cpp, by the engine's own account of its guesses."""

import re

import pytest

from edge_tuner.results.stored import open_run
from tests.support.processes import cli

pytestmark = [pytest.mark.engines, pytest.mark.shares_cores, pytest.mark.timeout(300)]

REPLY_TOKENS = 32
# llama.cpp guesses from a text of over 60 tokens, and only where a repeat lies over 12 tokens back.
SENTENCE = "The old miller walked down to the river each morning, and fed the ducks with crumbs of bread. "
SETTINGS = "max_cpus=1 max_num_seqs=1 max_model_len_stage0=256 requests=1 api=completions"
GREEDY = "extra_flags=--temp 0"  # A replay samples as the engine likes, and could leave the repeated text.


@pytest.mark.parametrize("method", ["ngram", "draft"])
def test_guesses_are_accepted_and_every_token_is_counted(method, gguf, home, tmp_path):
    """The model is its own draft, since the 16-bit file is many times slower."""
    (prompts := tmp_path / "prompts.txt").write_text(SENTENCE * 3 + SENTENCE[:30])
    settings = *SETTINGS.split(), f"speculation={method}", f"draft_model={gguf}", GREEDY
    cli(
        *("run", "--engine", "llamacpp", "--model", gguf, "--workload", prompts),
        *(f"--set={text}" for text in (*settings, f"output_tokens={REPLY_TOKENS}")),
    )
    (log,) = home.glob("runs/*/engine-0.log")
    accepted = re.findall(r"(\d+) accepted /", log.read_text())
    assert int(accepted[-1]) > REPLY_TOKENS / 2
    (record,) = (record for record in open_run(log.parent).records if not record.warmup)
    assert (record.output_tokens, record.tokens_estimated) == (REPLY_TOKENS, False)
