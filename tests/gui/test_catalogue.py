"""The window takes a catalogue model by loose words."""

from tests.support.window import said


def choose(qtbot, window, words):
    with qtbot.waitSignal(window.document.reading, check_params_cb=lambda what: not what):
        window.document.choose_model(words, words)


def test_words_become_the_exact_name_and_unclear_ones_change_nothing(qtbot, window):
    choose(qtbot, window, "qwen3 1.7b q8")
    assert window.document.project.model == "unsloth/Qwen3-1.7B-GGUF:Q8_0"

    choose(qtbot, window, "gemma 12b")
    assert window.document.project.model == "unsloth/Qwen3-1.7B-GGUF:Q8_0"
    assert "unsloth/gemma-4-12b-it-GGUF:Q4_K_M" in said(window.notice_area)
