"""The window takes a catalogue model by loose words, and plans its real file once that is here."""

from tests.support.gguf_models import qwen3, write_sparse
from tests.support.publisher import Publisher, program
from tests.support.window import PATIENCE_MS, run_to_the_end, said


def choose(qtbot, window, words, engine=""):
    with qtbot.waitSignal(window.document.reading, check_params_cb=lambda what: not what):
        window.document.choose_model(words, words, engine)


def test_words_become_the_exact_name_and_unclear_ones_change_nothing(qtbot, window):
    choose(qtbot, window, "qwen3 1.7b q8")
    assert window.document.project.model == "unsloth/Qwen3-1.7B-GGUF:Q8_0"

    choose(qtbot, window, "gemma 12b")
    assert window.document.project.model == "unsloth/Qwen3-1.7B-GGUF:Q8_0"
    assert "unsloth/gemma-4-12b-it-GGUF:Q4_K_M" in said(window.notice_area)


def test_a_run_downloads_the_real_file_and_its_header_then_replaces_the_entry(
    qtbot, open_app, tmp_path, monkeypatch
):
    (server := tmp_path / "llama-server").write_bytes(program("fake_llama_server.py"))
    server.chmod(0o755)
    (published := tmp_path / "published").mkdir()
    write_sparse(published / "Qwen3-0.6B-Q4_K_M.gguf", qwen3(layers=4))
    with Publisher() as hub:
        hub.model("unsloth/Qwen3-0.6B-GGUF", published)
        monkeypatch.setenv("EDGE_TUNER_LLAMACPP", str(server))
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.delenv("HF_HUB_OFFLINE")
        window = open_app()
        document = window.document
        choose(qtbot, window, "qwen3 0.6b q4", "llamacpp")
        document.edit(engines=1, requests=2, max_num_seqs=1)
        assert (document.setup.plan.model.layer_count, hub.asked) == (28, [])
        undo_steps = document.history.count()

        run_to_the_end(qtbot, window)
        qtbot.waitUntil(lambda: document.setup.plan.model.layer_count == 4, timeout=PATIENCE_MS)
    assert document.setup.weights_here
    assert document.history.count() == undo_steps
