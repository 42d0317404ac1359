"""A chat in the window with real llama.cpp."""

import pytest

from tests.support.window import PATIENCE_MS, say

pytestmark = [pytest.mark.engines, pytest.mark.shares_cores, pytest.mark.timeout(300)]


def test_the_model_gets_the_history_until_the_context_is_full(qtbot, open_app, gguf, tmp_path, monkeypatch):
    monkeypatch.delenv("EDGE_TUNER_VLLM")  # or the window's example would first spend a minute asking vLLM
    project = tmp_path / "chat.yaml"
    project.write_text(
        f"model: {gguf}\nengine: llamacpp\ntuning: {{engines: 1, max_cpus: 1}}\n"
        "playground: {temperature: 0, max_tokens: 12}\n"
    )
    window = open_app(project)
    qtbot.waitUntil(lambda: window.document.path == project, timeout=PATIENCE_MS)
    window.document.edit(max_model_len_stage0=256)
    window.go_to("Playground")
    say(qtbot, window, "My dog is called Biscuit.")
    recalled = say(qtbot, window, "What is my dog called?")
    assert "Biscuit" in recalled.answer.toPlainText()
    assert "tok/s" in recalled.facts.text()
    crowded = say(qtbot, window, "Say yes." + " yes" * 175)
    assert (crowded.record.state, crowded.record.engine_input_tokens <= 256 - 12) == ("completed", True)
    assert "outgrown the context of 256 tokens" in crowded.caution.text()
