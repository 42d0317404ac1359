"""KL divergence by the real `llama-perplexity`, and a word error rate by the real faster-whisper."""

import pytest

from edge_tuner.storage.places import bundled
from tests.support.models_page import click_row, open_models
from tests.support.processes import cli_json
from tests.support.window import said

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


@pytest.mark.thorough
def test_the_measure_button_gives_whisper_its_word_error_rate(
    qtbot, open_app, faster_whisper, whisper, piper, voice
):
    window = open_app()
    window.document.choose_model("Whisper", str(whisper), "faster-whisper")
    qtbot.waitUntil(lambda: window.document.project.model == str(whisper))
    page = open_models(qtbot, window)
    click_row(page, whisper.name)
    assert page.chart.measure.isEnabled()
    page.chart.on_bundled.trigger()

    def is_measured():
        assert not said(window.notice_area)
        return (quality := page.details.row.quality) and quality.basis != "assumed"

    qtbot.waitUntil(lambda: bool(said(window.notice_area) or is_measured()), timeout=240_000)
    assert is_measured()
    assert page.details.row.quality.wer < 0.3
