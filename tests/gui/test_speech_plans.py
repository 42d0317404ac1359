"""The Plan page and the model menu, for the kinds that have no KV cache."""

import pytest

from edge_tuner.schema.project.project import CONSTANTS
from tests.support.speech_models import write_voice
from tests.support.window import pick


def shown(form):
    return [key for key, row in form.rows.items() if not row.isHidden()]


def choose(qtbot, window, reference, kind):
    window.document.choose_model(reference, reference)
    qtbot.waitUntil(lambda: window.document.setup.kind.name == kind)


@pytest.fixture
def page(window):
    return window.plan_page


def test_only_the_controls_that_matter_are_shown_until_a_language_model_returns(qtbot, window, page):
    before = shown(page.class_table.form), shown(page.fitting)
    choose(qtbot, window, "whisper-tiny", "faster-whisper")
    assert shown(page.class_table.form) == ["headroom_bytes"]
    assert shown(page.fitting) == ["threads", "compute_type", "beam_size", "default_language", "extra_flags"]
    page.class_table.unlock.setChecked(True)
    assert shown(page.class_table.form) == list(CONSTANTS)
    page.class_table.unlock.setChecked(False)
    choose(qtbot, window, "smollm2-135m-instruct", "vllm")
    assert (shown(page.class_table.form), shown(page.fitting)) == before


def test_a_voice_file_opens_as_a_model(qtbot, window, page, tmp_path):
    window.opener.open(write_voice(tmp_path / "mine.onnx"))
    qtbot.waitUntil(lambda: window.document.setup.plan.model.name == "mine")
    assert shown(page.fitting) == ["threads", "extra_flags"]


def test_the_engine_menu_moves_whisper_to_vllm_and_back(qtbot, window, page):
    choose(qtbot, window, "whisper-tiny", "faster-whisper")
    pick(qtbot, window, window.top_bar.engine, "vLLM\t")
    assert "serve openai/whisper-tiny " in page.export_preview.toPlainText()
    assert "max_num_seqs" in shown(page.class_table.form)
    assert "max_model_len_stage0" not in shown(page.class_table.form)
    pick(qtbot, window, window.top_bar.engine, "faster-whisper")
    assert "Systran/faster-whisper-tiny" in page.export_preview.toPlainText()
