"""KL divergence by the real `llama-perplexity`."""

import pytest

from edge_tuner.storage.places import bundled
from tests.support.processes import cli_json

pytestmark = [pytest.mark.engines, pytest.mark.timeout(300)]


def test_q8_0_loses_little_against_f16(gguf, home, tmp_path):
    (text := tmp_path / "start.txt").write_bytes(bundled("resources/quality-text.txt").read_bytes()[:1600])
    printed = cli_json("quality", gguf, "--reference", gguf.with_name("smollm2-f16.gguf"), "--text", text)
    (model,) = printed["models"]
    assert model["scored"] == 3 * 63
    assert 0.0003 < model["kl_divergence"] < 0.005
    assert model["interval"][0] < model["kl_divergence"] < model["interval"][1] < 0.02
    assert 0.93 < model["same_top_token"] <= 1
    assert not list(home.rglob("*.kld"))
