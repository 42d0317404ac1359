"""The Playground page, and the live session that it shares with the gateway."""

import gzip
import json
import subprocess
import sys
import wave
from urllib.request import Request, urlopen

import psutil
import pytest
from msgspec.structs import replace

from edge_tuner.app.project.consent import Consent
from edge_tuner.gui.dialogs.serving import ServeDialog
from edge_tuner.results.stored import open_run
from edge_tuner.workloads.files.reader import read_workload
from tests.support.builders import SPEECH
from tests.support.processes import alive, descendants, json_lines, named, wait_for
from tests.support.servers import DONE
from tests.support.window import PATIENCE_MS, click, click_text, run_to_the_end, said, select, type_into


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
    window.playground_page.text.setPlainText(text)
    with qtbot.waitSignal(window.runner.answered, timeout=PATIENCE_MS):
        click(button)


def test_a_batch_starts_the_engines_and_each_reply_says_how_it_was_served(qtbot, window, page):
    select(page.mode, "A batch, one a line")
    press(qtbot, window, page.send, "One\n\nTwo words\n")
    assert [card.text.toPlainText() for card in page.cards] == [" token" * 4] * 2
    assert [card.facts.text()[:16] for card in page.cards] == ["engine 0 · TTFB ", "engine 1 · TTFB "]
    assert (
        page.cards[0].facts.text().endswith("tok/s · 4 tokens"),
        "simulated" in said(page.notice_area),
    ) == (
        True,
        True,
    )
    press(qtbot, window, page.count, "One\nTwo words")
    assert (page.counted.text(), window.runner.live) == ("3 tokens (1, 2)", None)


def test_sampling_settings_and_a_conversation_reach_the_engine(qtbot, window, page, attached):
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
    select(page.mode, "A conversation")
    press(qtbot, window, page.count, text := "System: Be brief.\nuser: Two\nlines")
    assert page.counted.text() == "20 tokens"
    press(qtbot, window, page.send, text)
    assert attached.bodies[0].items() >= values.items()
    assert attached.bodies[0]["messages"] == [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Two\nlines"},
    ]


def test_a_split_character_appears_whole_and_one_failure_leaves_the_others(qtbot, window, page, attached):
    shown = []

    def answer(handler, body):
        if body["messages"][0]["content"] == "bad":
            return handler.reply(400, {"error": "<b>no</b>"})
        handler.reply(200, b'data: {"choices": [{"text": "a\\ud83d"}]}\n\n')
        wait_for(lambda: "a" in shown)
        return handler.wfile.write(b'data: {"choices": [{"text": "\\ude42"}]}\n\n' + DONE)

    attached.script = answer
    window.runner.replied.connect(lambda _: shown.append(page.cards[1].text.toPlainText()))
    select(page.mode, "A batch, one a line")
    press(qtbot, window, page.send, "bad\ngood")
    assert (page.cards[0].problem.text(), set(shown) - {""}) == ("HTTP 400: <b>no</b>", {"a", "a🙂"})


def test_collected_replies_wait_for_those_before_them_and_stop_ends_them(qtbot, window, page, attached):
    attached.script = lambda handler, body: (
        attached.hang if body["messages"][0]["content"] == "slow" else attached.stream
    )(handler, body)
    select(page.mode, "A batch, one a line"), select(page.order, "Collected in order")
    page.text.setPlainText("slow\nquick")
    with qtbot.waitSignal(
        window.runner.replied,
        check_params_cb=lambda replied: replied.record.state == "completed",
        timeout=PATIENCE_MS,
    ):
        click(page.send)
    assert (page.cards[1].text.toPlainText(), page.send.text()) == ("", "Stop")
    press(qtbot, window, page.send, "slow\nquick")
    assert (page.cards[0].problem.text(), page.cards[1].text.toPlainText()) == (
        "It was stopped.",
        " word" * 4,
    )


def test_run_takes_over_from_a_prompt_that_has_not_left_yet(qtbot, window, page):
    window.document.edit(requests=1)
    page.text.setPlainText("Hello")
    click(page.send)
    run_to_the_end(qtbot, window)
    assert (window.runner.can_be_asked, page.cards[0].facts.text()) == (True, "Not answered")


def test_speech_is_drawn_and_saved(qtbot, window, page, answers, tmp_path):
    with qtbot.waitSignal(window.document.changed):
        window.document.choose("", model=SPEECH, device="nvidia-laptop-8gb")
    window.document.edit(engines=1)
    press(qtbot, window, page.send, "Good day.")
    (card,) = page.cards
    answers.append(tmp_path / "a.wav")
    click(card.save)
    with wave.open(str(tmp_path / "a.wav")) as audio:
        assert (audio.getframerate(), audio.getnframes()) == (24_000, len(card.waveform.levels))
    assert (card.waveform.levels.max() > 0, "0.6 s · RTF" in card.facts.text()) == (True, True)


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
    press(qtbot, window, page.send, "Hello")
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
    assert not window.playground_page.send.isEnabled()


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
