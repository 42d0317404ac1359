"""The Playground page, and the live session that it shares with the gateway."""

import gzip
import json
import re
import subprocess
import sys
import wave
from urllib.request import Request, urlopen

import psutil
import pytest
from msgspec.structs import replace
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest

from edge_tuner.app.project.consent import Consent
from edge_tuner.gui.dialogs.serving import ServeDialog
from edge_tuner.gui.pages.playground.chat import ChatView
from edge_tuner.gui.widgets.notices import Notice
from edge_tuner.results.stored import open_run
from edge_tuner.workloads.files.reader import read_workload
from tests.support.builders import SPEECH
from tests.support.processes import alive, descendants, json_lines, named, wait_for
from tests.support.servers import DONE, WORD, event, prompt_of
from tests.support.window import (
    PATIENCE_MS,
    click,
    click_text,
    enter,
    run_to_the_end,
    said,
    say,
    select,
    type_into,
)


@pytest.fixture
def page(window):
    window.document.edit(max_tokens=4)
    click_text(window.side_bar, "Playground")
    return window.playground_page


@pytest.fixture
def attached(window, server):
    window.document.host_state.allow([Consent("endpoints", server.url)])
    window.document.change(replace(window.document.project, engine="attached", endpoints=(server.url,)))
    return server


def press(qtbot, window, button, text):
    window.playground_page.view.composer.text.setPlainText(text)
    with qtbot.waitSignal(window.runner.answered, timeout=PATIENCE_MS):
        click(button)


def sent(server):
    return [(message["role"], message["content"]) for message in server.bodies[-1]["messages"]]


def in_capitals(handler, body):
    """Thinks, and then answers with the last message in capitals."""
    deltas = {"reasoning_content": "hm"}, {"content": body["messages"][-1]["content"].upper()}
    usage = event({"choices": [], "usage": {"prompt_tokens": 30, "completion_tokens": 2}})
    handler.reply(200, b"".join(event({"choices": [{"delta": delta}]}) for delta in deltas) + usage + DONE)


def test_a_chat_keeps_its_replies_and_sends_them_as_history(qtbot, window, page, attached):
    attached.script = in_capitals
    assert page.view.transcript.invitation.isVisible()
    first = say(qtbot, window, "<b>one")
    page.system_prompt.setPlainText("Be brief.")
    say(qtbot, window, "user: two")
    assert sent(attached) == [
        ("system", "Be brief."),
        ("user", "<b>one"),
        ("assistant", "<B>ONE"),
        ("user", "user: two"),
    ]
    window.go_to("Plan")
    window.go_to("Playground")
    shown = [
        text.toPlainText() for text in (first.said.text, first.thoughts, first.answer) if text.isVisible()
    ]
    assert shown == ["<b>one", "hm", "<B>ONE"]
    assert re.fullmatch(r"TTFB .* ms( · .* tok/s)? · 2 tokens · engine 0 · scripted", first.facts.text())
    assert page.view.composer.status.text() == "Context: 32 of 512 tokens"
    click_text(page, "New chat")
    say(qtbot, window, "three")
    assert (sent(attached)[1:], len(page.view.transcript.turns)) == ([("user", "three")], 1)


def test_a_reply_says_its_pace_and_that_it_met_the_limit(qtbot, window, page):
    turn = say(qtbot, window, "Hello")
    assert re.match(r"TTFB .* ms · [\d.,]+ tok/s · 4 tokens", turn.facts.text())
    assert "Cut off at 4 tokens" in turn.caution.text()
    assert "simulated" in said(page.view.notice_area)


def test_shift_and_return_begin_a_line_and_an_empty_message_is_not_sent(qtbot, window, page, attached):
    text = page.view.composer.text
    QTest.keyClick(text, Qt.Key.Key_Return)
    assert (page.view.transcript.turns, said(page.view.notice_area)) == ([], "Type a message first.")
    QTest.keyClicks(text, "a")
    QTest.keyClick(text, Qt.Key.Key_Return, Qt.KeyboardModifier.ShiftModifier)
    say(qtbot, window, "b")
    assert (sent(attached), text.toPlainText()) == ([("user", "a\nb")], "")


def test_a_reply_streams_and_what_had_come_when_it_was_stopped_stays(qtbot, window, page, attached):
    attached.script = lambda handler, _: (handler.reply(200, WORD), attached.closing.wait())
    composer = page.view.composer
    enter(composer.text, "Go")
    (turn,) = page.view.transcript.turns
    qtbot.waitUntil(lambda: turn.answer.toPlainText() == "word", timeout=PATIENCE_MS)
    enter(composer.text, "More")
    assert (composer.send.text(), composer.text.toPlainText()) == ("Stop", "More")
    with qtbot.waitSignal(window.runner.answered, timeout=PATIENCE_MS):
        QTest.keyClick(composer.text, Qt.Key.Key_Escape)
    assert ("stopped" in turn.facts.text(), turn.problem.isVisible()) == (True, False)
    attached.script = attached.stream
    say(qtbot, window, "")
    assert [content for _, content in sent(attached)] == ["Go", "word", "More"]


def test_a_failed_turn_is_no_part_of_the_history(qtbot, window, page, attached):
    attached.script = lambda handler, _: handler.reply(400, {"error": "no"})
    assert say(qtbot, window, "one").problem.text() == "HTTP 400: no"
    attached.script = attached.stream
    say(qtbot, window, "two")
    assert sent(attached) == [("user", "two")]


def test_a_chat_that_outgrows_the_context_says_what_the_model_no_longer_sees(qtbot, window, page, attached):
    attached.script = in_capitals
    attached.count_tokens = lambda body: len(prompt_of(body))
    turns = [say(qtbot, window, letter * 110) for letter in "abc"]
    assert [content[0] for _, content in sent(attached)] == ["b", "B", "c"]
    assert [turn.caution.isVisible() for turn in turns] == [False, False, True]
    assert "context of 512 tokens, so the model no longer sees the first exchange" in turns[2].caution.text()
    press(qtbot, window, page.view.composer.send, "d" * 600)
    assert "600 tokens, and the context holds 512" in said(page.view.notice_area)
    assert page.view.composer.text.toPlainText() == "d" * 600


def test_the_transcript_follows_its_end_unless_it_was_scrolled_back(qtbot, window, page, attached):
    attached.script = in_capitals
    bar = page.view.transcript.bar
    width = window.width()
    page.view.composer.text.setPlainText("line\n" * 40 + "x" * 400)
    turn = say(qtbot, window, "")
    qtbot.waitUntil(lambda: bar.value() == bar.maximum() > 0)
    assert (window.width(), turn.answer.horizontalScrollBar().maximum()) == (width, 0)
    bar.setValue(10)
    end = bar.maximum()
    turn.answer.show_text("line\n" * 80)
    qtbot.waitUntil(lambda: bar.maximum() > end)
    assert bar.value() == 10


def test_a_banner_leaves_the_message_free(qtbot, window, page):
    def top_of(widget):
        return widget.mapTo(window, QPoint()).y()

    window.report(Notice("bad", "It went wrong."))
    banner = window.notice_area
    qtbot.waitUntil(lambda: 0 < top_of(banner) - top_of(page) < 30 and banner.height() < 80)
    window.go_to("Plan")
    qtbot.waitUntil(lambda: top_of(banner) > window.height() - 120)


def test_a_new_project_begins_with_no_chat(qtbot, window, page):
    say(qtbot, window, "Hello")
    with qtbot.waitSignal(window.document.replaced, timeout=PATIENCE_MS):
        window.document.new()
    (shown,) = (chat for chat in page.findChildren(ChatView) if chat.isVisible())
    assert shown.transcript.turns == []
    assert shown.transcript.invitation.text().startswith("Chat with the model.")


def test_a_batch_is_kept_too_but_is_no_part_of_the_history(qtbot, window, page):
    view = page.view
    select(view.mode, "A batch, side by side")
    press(qtbot, window, view.composer.send, "One\n\nTwo words\n")
    (batch,) = view.transcript.turns
    assert [turn.answer.toPlainText() for turn in batch.turns] == ["token token token token"] * 2
    assert [turn.facts.text()[-8:] for turn in batch.turns] == ["engine 0", "engine 1"]
    assert (view.exchanges, window.runner.live) == ([], None)


def test_sampling_settings_reach_the_engine_and_the_count_is_of_the_whole_chat(qtbot, window, page, attached):
    attached.count_tokens = lambda body: 10 * len(body.get("messages", ""))
    values = {
        "temperature": 0,
        "top_p": 0.5,
        "top_k": 7,
        "min_p": 0.1,
        "presence_penalty": 0.2,
        "frequency_penalty": 0.3,
        "repetition_penalty": 1.4,
    }
    for key, value in values.items():
        type_into(page.form.rows[key], value)
    say(qtbot, window, "One")
    assert attached.bodies[0].items() >= values.items()
    press(qtbot, window, page.view.count, "Two")
    assert page.view.composer.status.text() == "30 tokens to send"


def test_a_split_character_appears_whole_and_one_failure_leaves_the_others(qtbot, window, page, attached):
    shown = []

    def answer(handler, body):
        if body["messages"][0]["content"] == "bad":
            return handler.reply(400, {"error": "<b>no</b>"})
        handler.reply(200, b'data: {"choices": [{"text": "a\\ud83d"}]}\n\n')
        wait_for(lambda: "a" in shown)
        return handler.wfile.write(b'data: {"choices": [{"text": "\\ude42"}]}\n\n' + DONE)

    attached.script = answer
    entries = page.view.transcript.turns
    window.runner.replied.connect(lambda _: shown.append(entries[0].turns[1].answer.toPlainText()))
    select(page.view.mode, "A batch, side by side")
    press(qtbot, window, page.view.composer.send, "bad\ngood")
    assert (entries[0].turns[0].problem.text(), set(shown) - {""}) == ("HTTP 400: <b>no</b>", {"a", "a🙂"})


def test_collected_replies_wait_for_those_before_them_and_stop_ends_them(qtbot, window, page, attached):
    attached.script = lambda handler, body: (
        attached.hang if body["messages"][0]["content"] == "slow" else attached.stream
    )(handler, body)
    composer = page.view.composer
    select(page.view.mode, "A batch, in order")
    composer.text.setPlainText("slow\nquick")
    with qtbot.waitSignal(
        window.runner.replied,
        check_params_cb=lambda replied: replied.record.state == "completed",
        timeout=PATIENCE_MS,
    ):
        click(composer.send)
    slow, quick = page.view.transcript.turns[0].turns
    assert (quick.answer.toPlainText(), composer.send.text()) == ("", "Stop")
    press(qtbot, window, composer.send, "")
    assert ("stopped" in slow.facts.text(), quick.answer.toPlainText()) == (True, "word word word word")


def test_run_takes_over_from_a_prompt_that_has_not_left_yet(qtbot, window, page):
    window.document.edit(requests=1)
    enter(page.view.composer.text, "Hello")
    run_to_the_end(qtbot, window)
    assert (window.runner.can_be_asked, page.view.transcript.turns[0].facts.text()) == (True, "Not answered")


def test_speech_is_drawn_saved_and_kept_apart_from_the_chat(qtbot, window, page, answers, tmp_path):
    chat = page.view
    with qtbot.waitSignal(window.document.changed):
        window.document.choose("", model=SPEECH, device="nvidia-laptop-8gb")
    window.document.edit(engines=1)
    turn = say(qtbot, window, "Good day.")
    say(qtbot, window, "Good night.")
    answers.append(tmp_path / "a.wav")
    click(turn.audio.save)
    levels = turn.audio.waveform.levels
    with wave.open(str(tmp_path / "a.wav")) as audio:
        assert (audio.getframerate(), audio.getnframes()) == (24_000, len(levels))
    assert (levels.max() > 0, "0.6 s of speech · RTF" in turn.facts.text()) == (True, True)
    assert (len(page.view.transcript.turns), chat.transcript.turns) == (2, [])


def serve(qtbot, window, *, text=False, port=0):
    click_text(window.side_bar, "Run")
    click(window.run_page.session.serve)
    dialog = window.findChild(ServeDialog)
    dialog.host.setText("0.0.0.0")
    click_text(dialog, "Serve")
    qtbot.waitUntil(lambda: "needs an API key" in dialog.problem.text())
    dialog.origins.setText("https://app.example, http://kiosk:3000")
    dialog.host.setText("127.0.0.1"), dialog.port.setValue(port), dialog.record_text.setChecked(text)
    click_text(dialog, "Serve")
    qtbot.waitUntil(lambda: "Serving at" in said(window.run_page.notice_area), timeout=PATIENCE_MS)
    return window.runner.live.replay.url


def post(url, prompt, tokens):
    with urlopen(
        Request(f"{url}/completions", json.dumps({"prompt": prompt, "max_tokens": tokens}).encode())
    ) as answer:
        return json.load(answer)


@pytest.mark.parametrize("text", [False, True])
def test_an_applications_requests_are_drawn_and_recorded(
    qtbot, window, page, answers, server, tmp_path, text
):
    url = serve(qtbot, window, text=text, port=server.server_port)
    assert str(server.server_port) not in url
    with urlopen(Request(f"{url}/models", headers={"Origin": "http://kiosk:3000"})) as listing:
        assert listing.headers["Access-Control-Allow-Origin"] == "http://kiosk:3000"
    post(url, "a secret plan", 5)
    click_text(window.side_bar, "Playground")
    say(qtbot, window, "Hello")
    click_text(window.side_bar, "Run")
    qtbot.waitUntil(lambda: sum(len(curve.x) for curve in window.run_page.charts.ttfb.curves) == 2)
    run_to_the_end(qtbot, window)
    answers.append(tmp_path / "mine.jsonl.gz")
    qtbot.wait(1)
    click_text(window.run_page.notice_area, "Save as a workload…")
    (request,) = read_workload(tmp_path / "mine.jsonl.gz").requests
    assert (request.input_tokens, request.output_tokens, window.runner.live.ended.run.state) == (
        3,
        5,
        "finished",
    )
    assert (b"secret" in gzip.decompress((tmp_path / "mine.jsonl.gz").read_bytes())) == text


def test_the_run_page_names_the_limit_that_holds_requests_back(qtbot, window, attached):
    attached.script = attached.hang
    window.document.edit(max_awaiting=1, requests=4, rate=100.0)
    click(window.top_bar.run)
    queue = window.run_page.session.queue
    qtbot.waitUntil(lambda: queue.text().startswith("3 queued (peak 3)"), timeout=PATIENCE_MS)
    assert queue.text().endswith("held by awaiting output 1")
    click_text(window.side_bar, "Playground")
    assert not window.playground_page.view.composer.send.isEnabled()


def test_the_chart_marks_an_engines_death(qtbot, window):
    window.document.edit(requests=999, rate=10.0, input_tokens=5, output_tokens=2)
    click(window.top_bar.run)
    qtbot.waitUntil(lambda: bool(window.runner.live and window.runner.live.done), timeout=PATIENCE_MS)
    named(descendants(), "simulation.server")[0].kill()
    chart = window.run_page.charts.ttfb
    qtbot.waitUntil(lambda: bool(chart.moments), timeout=PATIENCE_MS)
    assert (
        chart.moments[0].label.format.endswith("stopped during the run"),
        chart.moments[0].value() > 0,
    ) == (True, True)


def test_engines_of_an_older_plan_are_stale_until_the_next_run(qtbot, window):
    window.document.edit(requests=2, rate=99.0, output_tokens=2, max_num_seqs=2)
    run_to_the_end(qtbot, window)
    first, old, card = (
        window.runner.live.ended.run,
        named(descendants(), "simulation.server"),
        window.run_page.session,
    )
    window.document.edit(policy="round_robin")
    assert not card.stale.isVisible()
    window.document.edit(max_num_seqs=3)
    assert ([row.phase.text() for row in card.rows], card.stale.isVisible()) == (["Stale"] * 2, True)
    run_to_the_end(qtbot, window)
    users = [run.plan.first_stage.max_num_seqs for run in (first, window.runner.live.ended.run)]
    assert (users, alive(old), card.stale.isVisible()) == ([2, 3], [], False)


IN_MID_RUN = """
import sys
from PySide6.QtCore import QTimer
from edge_tuner.__main__ import main
from edge_tuner.gui.dialogs import questions
from edge_tuner.gui.shell.window import MainWindow
def start(window, _):
    window.document.edit(requests=9999, rate=20.0, output_tokens=2)
    window.top_bar.run.click()
    def close_once_busy():
        if CLOSES and window.runner.live and window.runner.live.done:
            QTimer.singleShot(0, window.close)
    window.runner.changed.connect(close_once_busy)
questions.ask = lambda _, question, *answers: print(question, flush=True) or answers[-1]
MainWindow.showEvent = start
main()
"""


@pytest.mark.parametrize("closes", [True, False], ids=["closed", "killed"])
def test_a_window_that_goes_in_mid_run_leaves_a_partial_run_and_no_process(home, closes):
    program = [sys.executable, "-c", f"CLOSES = {closes}\n{IN_MID_RUN}"]
    with subprocess.Popen(program, stdout=subprocess.PIPE, text=True) as app:
        started = wait_for(lambda: named(tree := descendants(app.pid), "simulation.server") and tree)
        if not closes:
            wait_for(lambda: any(map(json_lines, home.glob("runs/*/requests.jsonl"))))
            psutil.Process(app.pid).kill()
        asked = app.communicate(timeout=60)[0]
    wait_for(lambda: not alive(started), timeout_s=10)
    assert (app.returncode, "Closing stops it" in asked) == ((0, True) if closes else (-9, False))
    assert open_run(*home.glob("runs/*")).info.partial
