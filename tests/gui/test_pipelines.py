"""A pipeline on the Run, Compare and Playground pages."""

import os

import pytest

from edge_tuner.gui.shell.theme import colors
from edge_tuner.gui.state import player
from edge_tuner.results.stored import read_listed_run
from tests.support.audio import write_recordings, write_tone
from tests.support.pipelines import scripted_assistant
from tests.support.window import PATIENCE_MS, click, click_text, run_to_the_end, said, say, select, type_into

TASKS = {"stt": "transcribe", "llm": "chat", "tts": "speak"}


@pytest.fixture
def servers():
    with scripted_assistant() as servers:
        yield servers


@pytest.fixture
def window(qtbot, open_app, servers, tmp_path):
    lines = ["format: 2", "pipeline: [stt, llm, tts]", "services:"]
    for name, task in TASKS.items():
        url = getattr(servers, name).url
        lines.append(f"  {name}: {{model: any, engine: attached, task: {task}, endpoints: ['{url}']}}")
    (path := tmp_path / "assistant.edgetuner").write_text("\n".join(lines))
    window = open_app(path)
    qtbot.waitUntil(lambda: window.document.services is not None, timeout=PATIENCE_MS)
    window.document.host_state.allow(window.document.whole.missing_consents)
    return window


@pytest.fixture
def page(qtbot, window, answers, tmp_path):
    """The Run page, with two recordings as its workload."""
    window.go_to("Run")
    page = window.run_page
    answers.append(write_recordings(tmp_path / "takes", "turn off the lights", "turn on the lights"))
    select(page.workload.source, "Open recordings…")
    qtbot.waitUntil(lambda: "2 recordings" in page.preview.facts.text(), timeout=PATIENCE_MS)
    window.document.edit(think_s=0)
    return page


def cells(table, place):
    return [table.turns.index(place, position).data() for position in range(4)]


def colors_in(widget):
    image = widget.grab().toImage()
    return {image.pixelColor(x, y).name() for x in range(image.width()) for y in range(0, 52, 2)}


def test_a_run_shows_each_turn_and_each_service(qtbot, window, page, servers):
    assert page.workload.summary.text() == "2 turns, 1 user at once."
    type_into(page.assistant.form.rows["system_prompt"], "Be brief.")
    type_into(page.assistant.form.rows["voice_to_voice_ms"], 1)
    run_to_the_end(qtbot, window)
    assert servers.llm.bodies[-1]["messages"][0]["content"] == "Be brief."
    tiles = page.figures.tiles
    assert tiles["Voice to voice p95"].note.text() == "target 1.0 ms"
    assert (tiles["Within target"].value.text(), tiles["Word error rate"].value.text()) == ("0%", "12.5%")
    turns = page.details.turns
    assert cells(turns.table, 0)[:2] == ["2", "turn on the lights"]
    assert turns.sentence.text().startswith("A turn waits")
    assert {colors().engine(index).name() for index in range(3)} <= colors_in(turns.table.viewport())
    assert [curve.y.max() for curve in page.inflight.chart.curves] == [1, 1, 1]
    assert [row.phase.isVisible() for row in page.session.rows] == [True] * 3
    assert "changed" not in said(page.notice_area)
    turns.table.selectRow(0)
    assert turns.lines[1].text() == "Answered: It is **done**. Anything else?"
    assert "first audio" in turns.parts.text()

    click_text(page.tabs, "tts")
    assert (page.charts.isVisible(), page.inflight.isVisible(), window.document.service) == (
        True,
        False,
        "tts",
    )
    assert ("RTF p95" in page.figures.tiles, page.details.requests.model.rowCount()) == (True, 4)


def test_failed_turns_name_their_cause_and_stored_runs_are_compared_opened_and_repeated(
    qtbot, window, page, servers
):
    run_to_the_end(qtbot, window)
    type_into(page.assistant.form.rows["max_reply_tokens"], 9)
    servers.stt.transcript = ""
    run_to_the_end(qtbot, window)
    assert cells(page.details.turns.table, 0) == ["2", "stt: It heard no words.", "", "failed"]

    window.go_to("Compare")
    compare = window.compare_page
    qtbot.waitUntil(lambda: compare.comparison is not None, timeout=PATIENCE_MS)
    assert compare.view.figures.item(0, 0).text() == "Voice to voice p50"
    assert compare.view.choice.currentText() == "Turns by Voice to voice (ms)"
    select(compare.view.choice, "Requests by llm: TTFB (ms)")
    assert [curve.y.max(initial=0) for curve in compare.view.chart.curves] == [100, 0]
    servers.stt.transcript = "turn on the lights"  # A run in which every turn fails would end the repeats.
    compare.runs.list.setCurrentRow(1)
    with qtbot.waitSignal(window.stored.opened, timeout=PATIENCE_MS):
        click_text(compare.runs, "Open")
    qtbot.waitUntil(lambda: cells(page.details.turns.table, 0)[1] == "turn on the lights")
    with qtbot.waitSignal(window.runner.ended, timeout=PATIENCE_MS):
        click_text(page, "Run again")
    assert window.runner.live.about.project.assistant.max_reply_tokens == 64
    with qtbot.waitSignal(window.runner.repeated, timeout=PATIENCE_MS):
        window.stored.repeat_in_turn([side.runs[0].folder for side in compare.comparison.sides])
    repeats = map(read_listed_run, window.runner.folders)
    assert [run.info.project.assistant.max_reply_tokens for run in repeats] == [64, 9] * 3


def test_services_without_a_pipeline_show_their_own_figures(qtbot, window, page):
    window.go_to("Plan")
    select(window.plan_page.services.pipeline, "None")
    run_to_the_end(qtbot, window)
    table = page.details.services
    rows = [(table.item(place, 0).text(), table.item(place, 1).text()) for place in range(table.rowCount())]
    assert rows == [("stt", "2 of 2"), ("llm", "2 of 2"), ("tts", "2 of 2")]
    assert (page.assistant.isVisible(), page.figures.tiles["Completed"].value.text()) == (False, "6")


def test_one_model_shows_nothing_of_services(open_app):
    window = open_app()
    for title in ("Run", "Playground"):
        window.go_to(title)
        page = window.page(title)
        assert (page.tabs.isVisible(), page.assistant.isVisible()) == (False, False)


def test_a_conversation_keeps_its_history_and_a_service_can_be_tried_alone(
    qtbot, window, servers, answers, tmp_path
):
    def sent():
        return [message["content"] for message in servers.llm.bodies[-1]["messages"]]

    window.go_to("Playground")
    page = window.playground_page
    answers.append(write_tone(tmp_path / "take.wav"))
    with qtbot.waitSignal(window.runner.answered, timeout=PATIENCE_MS):
        click(page.view.composer.picker)
    (turn,) = page.view.transcript.turns
    exchange = ["turn on the lights", "It is **done**. Anything else?"]
    assert [turn.said.text.toPlainText(), turn.answer.toPlainText()] == exchange
    assert all(part in turn.parts.text() for part in ("transcript", "first token", "first audio"))
    say(qtbot, window, "And the fan?")
    assert sent()[1:] == [*exchange, "And the fan?"]
    click_text(page, "New chat")
    say(qtbot, window, "Hello")
    assert sent()[1:] == ["Hello"]

    click_text(page.tabs, "tts")
    spoken = say(qtbot, window, "Only this.")
    assert (servers.tts.data_of("synthesize")[-1]["text"], spoken.audio.isVisible()) == ("Only this.", True)
    click_text(page.tabs, "Pipeline")
    assert [exchange.said for exchange in page.view.exchanges] == ["Hello"]


def test_a_conversation_that_outgrows_the_context_says_so(qtbot, window, servers):
    window.go_to("Playground")
    first, second = (say(qtbot, window, word * 150) for word in ("one ", "two "))
    assert len(servers.llm.bodies[-1]["messages"]) == 2
    assert (first.caution.text(), "no longer sees the first exchange" in second.caution.text()) == ("", True)


@pytest.mark.skipif(os.name == "nt", reason="Windows plays sound without another program.")
def test_play_takes_the_first_player_that_works_and_says_why_none_did(qtbot, window, monkeypatch, tmp_path):
    def press(*players):
        monkeypatch.setattr(player, "PLAYERS", players)
        click(audio.play)

    window.go_to("Playground")
    notices = window.playground_page.view.notice_area
    audio = say(qtbot, window, "Hello").audio
    heard = tmp_path / "heard.wav"
    failing = ("sh", "-c", "echo no sound audio >&2; exit 1")
    press(("absent-player",), failing, ("sh", "-c", 'cp "$1" "$0"', str(heard)))
    qtbot.waitUntil(lambda: audio.play.text() == "Play")
    assert (heard.read_bytes(), said(notices)) == (audio.wav, "")
    press(("tail", "-f"))
    assert audio.play.text() == "Stop"
    click(audio.play)
    assert (audio.play.text(), said(notices)) == ("Play", "")
    press(failing)
    qtbot.waitUntil(lambda: "cannot be played here (sh: no sound audio)" in said(notices))
    press()
    assert "No audio player was found" in said(notices)
