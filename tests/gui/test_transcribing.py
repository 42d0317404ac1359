"""The Run page and the Playground, with a model that transcribes."""

import pytest

from edge_tuner.gui.widgets.disabling import why_disabled
from tests.support.audio import write_recordings, write_tone
from tests.support.window import PATIENCE_MS, click, run_to_the_end, said, select
from tests.support.wyoming_server import WyomingServer


@pytest.fixture
def window(qtbot, window):
    with WyomingServer(transcribes=True) as server:
        window.document.attach((server.url,), "ears", "transcribe")
        qtbot.waitUntil(lambda: window.document.setup.attached)
        yield window


def test_a_folder_of_recordings_is_run_and_shown_by_its_own_figures(qtbot, window, answers, tmp_path):
    window.go_to("Run")
    page = window.run_page
    answers.append(write_recordings(tmp_path / "takes", "turn off the lights"))
    select(page.workload.source, "Open recordings…")
    qtbot.waitUntil(lambda: "1 recording" in page.preview.facts.text(), timeout=PATIENCE_MS)
    run_to_the_end(qtbot, window)
    tiles = page.figures.tiles
    assert list(tiles)[:2] == ["Audio to text p50", "Audio to text p95"]
    assert tiles["Word error rate"].value.text() == "25.0%"
    assert page.details.requests.model.index(0, 2).data() == "1 of 4"
    assert page.charts.choice.currentText() == "Throughput (requests/s)"


def test_the_playground_transcribes_a_chosen_recording_and_keeps_the_transcripts(
    qtbot, window, answers, tmp_path
):
    window.go_to("Playground")
    view = window.playground_page.view
    picker = view.composer.picker
    assert why_disabled(view.composer.send) == "Send a recording first."
    answers.extend([write_tone(tmp_path / "quiet.wav", level=0), write_tone(tmp_path / "take.flac")])
    with qtbot.waitSignal(picker.failed, timeout=PATIENCE_MS):
        click(picker)
    assert "it is silent" in said(view.notice_area)
    for sender in (picker, view.composer.send):
        with qtbot.waitSignal(window.runner.answered, timeout=PATIENCE_MS):
            click(sender)
    first, again = view.transcript.turns
    assert [turn.answer.toPlainText() for turn in (first, again)] == ["turn on the lights"] * 2
    assert first.said.text.toPlainText().startswith("take.flac")
    assert "Audio to text" in first.facts.text()
