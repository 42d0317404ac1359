"""Finding the model to take, and the device that is enough."""

import threading
from itertools import groupby

import pytest
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from edge_tuner.gui.pages.models.chart.scatter import label_boxes
from edge_tuner.gui.pages.models.work import ranker
from edge_tuner.gui.widgets.disabling import why_disabled
from tests.support.far_window import wait
from tests.support.models_page import cells, centre_of, click_row, key_with, open_models, search, settle
from tests.support.window import choose_in, click, command, select

ORIN_NANO = "jetson-orin-nano-8gb"

pytestmark = pytest.mark.usefixtures("small_catalogue")


@pytest.fixture
def window(qtbot, open_app):
    window = open_app()
    window.document.choose("the board", device=ORIN_NANO)
    wait(qtbot, lambda: window.document.project.device == ORIN_NANO)
    window.document.history.clear()
    return window


@pytest.fixture
def page(qtbot, window):
    return open_models(qtbot, window)


def click_heading(page, title):
    header = page.table.horizontalHeader()
    titles = [page.table.horizontalHeaderItem(place).text() for place in range(header.count())]
    place = next(place for place, text in enumerate(titles) if text.startswith(title))
    position = header.rect().center()
    position.setX(header.sectionViewportPosition(place) + header.sectionSize(place) // 2)
    QTest.mouseClick(header.viewport(), Qt.MouseButton.LeftButton, pos=position)


def speed_of(page, key):
    return float(page.table.cell_of(key, "One user").text.split()[0])


def test_the_recommendation_is_taken_in_one_click_as_the_plan_has_it_and_undone(qtbot, window, page):
    before = window.document.project
    best = page.recommendation.row
    assert (cells(page, "Model")[0], page.details.row) == (f"★ {best.offer.title}", best)
    assert best.offer.title in page.recommendation.reason.whole_text
    order = page.table.keys

    click(page.recommendation.take)
    assert window.document.project.model == best.offer.reference
    assert best.fit.sentence in window.top_bar.verdict.toolTip()
    assert why_disabled(page.details.take) == "The project has it already."
    assert set(settle(qtbot, page).table.keys) <= set(order)
    assert page.table.cell_of(best.offer.reference, "Model").is_bold

    click(page.details.undo)
    assert (window.document.project, window.document.history.canUndo()) == (before, False)
    assert not page.details.undo.isVisible()


def test_each_figure_shows_its_basis_and_a_model_that_does_not_fit_has_none(page):
    small = key_with(page, "Qwen3-0.6B")
    marks = [page.table.cell_of(small, title).mark for title in ("One user", "TTFB", "Users", "Quality loss")]
    assert marks == ["predicted", "predicted", "predicted", "assumed"]
    large = click_row(page, "Qwen3-32B")
    assert (page.table.cell_of(large, "Fit").tone, page.table.cell_of(large, "One user").text) == ("bad", "–")
    assert page.details.facts.toPlainText().startswith("Does not fit")
    assert "Memory: Does not fit" in page.details.facts.toPlainText()


def test_a_transcribers_longer_titles_fit_their_columns(qtbot, window, page):
    window.document.choose_model("Whisper", "whisper-tiny")
    qtbot.waitUntil(lambda: "whisper-tiny" in page.table.keys, timeout=60_000)
    header = page.table.horizontalHeader()
    titles = [page.table.horizontalHeaderItem(place).text() for place in range(header.count())]
    assert any(title.startswith("Audio to text") for title in titles)
    for place, title in enumerate(titles):
        assert header.fontMetrics().horizontalAdvance(title) <= header.sectionSize(place), title


def test_the_card_is_no_surer_of_a_fit_than_the_verdict_is(page):
    click_row(page, "Qwen3-32B")
    doubtful = page.details.row._replace(fit=page.details.row.fit._replace(is_certain=False))
    page.details.show_row(page._ranker.ranking, doubtful, is_of_devices=False)
    assert page.details.facts.toPlainText().startswith("Probably does not fit, on llama.cpp")


def test_the_conditions_are_the_projects_own_and_change_the_figures(qtbot, window, page):
    key = click_row(page, "Qwen3-0.6B")
    fastest = speed_of(page, key)
    page.conditions.power_mode.setCurrentIndex(page.conditions.power_mode.findData("7W"))
    wait(qtbot, lambda: window.document.project.power_mode == "7W")
    assert speed_of(settle(qtbot, page), key) < fastest
    assert page.details.row.offer.reference == key

    page.conditions.numbers["ttfb_ms"].setValue(1)
    assert (window.document.project.targets.ttfb_ms, window.document.project.tuning.engines) == (1, 1)
    assert "from before your change" in page.recommendation.reason.whole_text
    assert settle(qtbot, page).recommendation.headline.text() == "None is recommended"
    assert "No model meets the targets" in why_disabled(page.recommendation.take)

    select(page.conditions.workload, "Chat")
    assert window.document.project.workload.turns == 3


def test_a_heading_sorts_reverses_and_gives_the_ranking_back(page):
    select(page.rows.listed, "Every file")
    best_first = page.table.keys
    selected = page.details.row
    for is_descending in (True, False):
        click_heading(page, "One user")
        texts = cells(page, "One user")
        speeds = [float(text.split()[0]) for text in texts if text != "–"]
        assert (speeds, texts[-1]) == (sorted(speeds, reverse=is_descending), "–")
    assert (page.rows.order.currentText(), page.details.row) == ("By one user", selected)
    click_heading(page, "One user")
    assert page.table.keys == best_first


def test_quality_never_sets_two_models_against_each_other(page):
    select(page.rows.listed, "Every file")
    select(page.rows.order, "By quality loss")
    models = [name for name, _ in groupby(text.removeprefix("★ ") for text in cells(page, "Model"))]
    assert len(models) == len(set(models)) >= 3
    click_row(page, "Qwen3-0.6B", "Q4_K_M")
    dots = page.chart.scatter.plot.dots
    assert len(dots) > 1
    assert {("Qwen3-0.6B" in dot.key, dot.basis) for dot in dots} == {(True, "assumed")}


def test_a_dot_selects_its_row_even_one_that_was_folded_away(page):
    listed = click_row(page, "Qwen3-0.6B")
    scatter = page.chart.scatter
    assert scatter.selected == listed
    folded = next(key for key in scatter.places() if key not in page.table.keys)
    QTest.mouseClick(scatter, Qt.MouseButton.LeftButton, pos=scatter.places()[folded].toPoint())
    assert page.table.keys[page.table.currentRow()] == page.details.row.offer.reference == folded


def test_words_typed_in_the_model_menu_lead_to_a_model_by_keyboard_alone(qtbot, window):
    menu = window.top_bar.model.menu()
    menu.popup(window.pos())
    wait(qtbot, lambda: menu.focusWidget())
    QTest.keyClicks(menu.focusWidget(), "qwen3 8b")
    QTest.keyClick(menu.focusWidget(), Qt.Key.Key_Return)
    page = settle(qtbot, window.models_page)
    assert (window.stack.current, menu.isVisible()) == (page, False)
    assert {text.removeprefix("★ ") for text in cells(page, "Model")} == {"Qwen3 8B"}
    assert len(set(cells(page, "Quant."))) > 2

    for key in (Qt.Key.Key_Down, Qt.Key.Key_Down, Qt.Key.Key_Return):
        QTest.keyClick(window.focusWidget(), key)
    assert window.document.project.model == page.table.keys[1]


def test_variants_lists_the_files_of_the_projects_model_and_selects_the_best(qtbot, window):
    window.document.choose_model("the model", "unsloth/Qwen3-0.6B-GGUF:Q8_0")
    wait(qtbot, lambda: "Q8_0" in window.document.project.model)
    choose_in(window.top_bar.model, "Quantized variants")
    page = settle(qtbot, window.models_page)
    assert {text.removeprefix("★ ") for text in cells(page, "Model")} == {"Qwen3 0.6B"}
    assert page.details.row == page.recommendation.row
    assert not page.details.row.offer.quantization.startswith("Q2")
    click(page.rows.all_models)
    assert "Qwen3 32B" in cells(page, "Model")


def test_a_search_that_finds_nothing_says_how_to_go_on(qtbot, window, page):
    search(page, "zzz")
    assert (page.table.keys, page.recommendation.row) == ([], None)
    assert "Try fewer" in settle(qtbot, page).rows.emptiness.text()
    search(page, "whisper base")
    assert "is for transcription" in page.rows.emptiness.text()
    click(page.rows.advice)
    wait(qtbot, lambda: window.document.project.model == "whisper-base")
    assert settle(qtbot, page).table.keys == ["whisper-base"]


def test_a_row_goes_into_one_service_of_an_assistant(qtbot, window):
    command(window, "New voice assistant")
    wait(qtbot, lambda: window.document.services)
    page = open_models(qtbot, window)
    before = window.document.whole.project.services
    assert (page.details.take.text(), cells(page, "Voice to voice")[0][-1]) == ("Take for llm", "s")
    select(page.conditions.service, "stt")
    assert page.table.keys == []
    key = key_with(settle(qtbot, page), "whisper-base")
    for press in (QTest.mouseClick, QTest.mouseDClick):
        press(page.table.viewport(), Qt.MouseButton.LeftButton, pos=centre_of(page, key))
    after = window.document.whole.project.services
    assert (after["stt"].model, after["llm"], after["tts"]) == (key, before["llm"], before["tts"])


def test_the_question_turns_round_to_the_devices_that_are_enough(qtbot, window, page):
    click_row(page, "Qwen3-32B")
    click(page.details.take)
    click(page.conditions.which_device)
    settle(qtbot, page)
    assert page.table.cell_of(ORIN_NANO, "Fit").tone == "bad"
    assert page.table.cell_of(ORIN_NANO, "Device").is_bold
    assert "Every device is listed" in why_disabled(page.rows.search)
    click_row(page, "jetson-agx-thor")
    click(page.details.take)
    assert (window.document.project.device, window.document.whole.fits) == ("jetson-agx-thor-128gb", True)


def test_ranking_is_off_the_gui_thread_and_only_while_the_page_is_shown(qtbot, window, monkeypatch):
    threads = []
    rank_models = ranker.rank_models

    def watched(*arguments, **keywords):
        threads.append(threading.current_thread())
        return rank_models(*arguments, **keywords)

    monkeypatch.setattr(ranker, "rank_models", watched)
    assert "Models" not in window.stack.pages
    page = open_models(qtbot, window)
    window.go_to("Plan")
    window.document.edit(rate=0.25)
    QApplication.processEvents()
    assert (page.is_settled, len(threads)) == (True, 1)
    open_models(qtbot, window)
    window.go_to("Plan")
    open_models(qtbot, window)
    assert len(threads) == 2
    assert threading.main_thread() not in threads


def test_the_projects_device_is_marked_by_whichever_name_it_has(qtbot, window):
    window.document.choose("the board", device="orin-nano")
    wait(qtbot, lambda: window.document.project.device == "orin-nano")
    page = open_models(qtbot, window)
    click(page.conditions.which_device)
    settle(qtbot, page)
    assert [key for key in page.table.keys if page.table.cell_of(key, "Device").is_bold] == [ORIN_NANO]


def test_the_page_says_when_its_rows_have_fewer_engines_than_the_project(qtbot, open_app):
    window = open_app()
    window.document.edit(engines=2)
    page = open_models(qtbot, window)
    assert "Rows are for one engine" in page.rows.status.whole_text
    window.document.edit(engines=1)
    assert "one engine" not in settle(qtbot, page).rows.status.whole_text


def test_a_search_without_a_recommendation_does_not_speak_for_all_models(qtbot, page):
    search(page, "qwen3 32b")
    assert settle(qtbot, page).recommendation.headline.text() == "None of those listed is recommended"


def test_the_files_of_one_model_give_way_when_the_task_changes(qtbot, window, page):
    click(page.details.files)
    window.document.choose_model("the model", "whisper-base")
    wait(qtbot, lambda: window.document.project.model == "whisper-base")
    assert "whisper-base" in settle(qtbot, page).table.keys
    assert not page.rows.all_models.isVisible()


@pytest.mark.parametrize("x", [10, 240])
def test_a_long_label_at_the_charts_edge_may_also_stand_below_or_above_its_dot(x):
    boxes = label_boxes(QPointF(x, 50), 130, QRectF(0, 0, 250, 100))
    assert [box.center().y() for box in boxes] == [50, 64, 36]
