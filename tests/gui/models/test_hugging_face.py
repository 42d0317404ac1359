"""Searching Hugging Face and downloading from it, against a server on this machine."""

import os
import time

import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from edge_tuner.gui.widgets.disabling import why_disabled
from edge_tuner.models.hub.cache import cache_folder
from edge_tuner.schema.units import MIB
from tests.support.far_window import wait
from tests.support.models_page import cells, click_row, open_models, point_at, search, settle
from tests.support.window import click

pytestmark = pytest.mark.usefixtures("small_catalogue")


@pytest.fixture
def page(qtbot, searchable_hub, open_app):
    return open_models(qtbot, open_app())


def status(page):
    return page.rows.status.whole_text


def test_offline_rows_are_filtered_at_once_and_found_ones_move_nothing(qtbot, page, searchable_hub):
    searchable_hub.publish("acme/Qwen3-Kiosk-GGUF", "Qwen3-Kiosk-Q4_K_M.gguf")
    search(page, "qwen3")
    offline = page.table.keys
    selected = page.details.row.offer
    assert (searchable_hub.asked, all("Qwen3" in key for key in offline)) == ([], True)
    point_at(page.table, is_over=True)
    place = page.table.geometry(), page.rows.geometry()

    *earlier, found = settle(qtbot, page).table.keys
    assert (earlier, found.startswith("acme/"), page.details.row.offer) == (offline, True, selected)
    assert (page.table.geometry(), page.rows.geometry()) == place
    assert "Hugging Face gave 1." in status(page)

    point_at(page.table, is_over=False)
    wait(qtbot, lambda: page.table.keys.index(found) < len(offline))  # It fits, and the largest do not.
    QTest.keyClick(page.rows.search, Qt.Key.Key_Escape)
    assert found not in page.table.keys


def test_a_superseded_search_is_dropped(qtbot, page, searchable_hub):
    searchable_hub.publish("acme/Second-GGUF", "Second-Q4_K_M.gguf")
    searchable_hub.interference = lambda handler: "first" in handler.path and searchable_hub.stall()
    search(page, "first")
    wait(qtbot, searchable_hub.stalling.is_set)
    search(page, "second")
    assert [key.partition(":")[0] for key in settle(qtbot, page).table.keys] == ["acme/Second-GGUF"]


def test_more_results_come_on_request(qtbot, page, searchable_hub):
    for number in range(10):
        searchable_hub.publish(f"acme/Kiosk{number}-GGUF", f"Kiosk{number}-Q4_K_M.gguf")
    search(page, "kiosk")
    assert len(settle(qtbot, page).table.keys) < 10
    click(page.rows.more)
    assert (len(settle(qtbot, page).table.keys), page.rows.more.isVisible()) == (10, False)


@pytest.mark.parametrize(
    ("trouble", "words"), [("rate limit", "Try again in 120 s"), ("no network", "reach")]
)
def test_trouble_is_said_and_the_offline_rows_stay(qtbot, page, searchable_hub, trouble, words):
    def interfere(handler):
        if trouble == "rate limit":
            handler.reply(429, RateLimit='"api";r=0;t=120')
        else:
            handler.close_connection = True
        return True

    searchable_hub.interference = interfere
    search(page, "qwen3 8b")
    offline = page.table.keys
    assert settle(qtbot, page).table.keys == offline != []
    assert (words in status(page), page.rows.more.text()) == (True, "Try again")


def test_a_gated_model_says_what_it_needs(qtbot, page, searchable_hub):
    searchable_hub.publish("acme/Secret-GGUF", "Secret-Q4_K_M.gguf", gated="manual")
    search(page, "secret")
    assert "1 gated" in status(settle(qtbot, page))
    assert "acme/Secret-GGUF" in page.rows.emptiness.text()


def test_a_name_from_the_hub_stays_text(qtbot, page, searchable_hub):
    searchable_hub.publish("acme/Markup-GGUF", "Markup<b>&amp;-Q4_K_M.gguf", "Other-Q4_K_M.gguf")
    search(page, "acme/Markup-GGUF")
    click_row(settle(qtbot, page), "Markup<b>")
    assert "Markup<b>&amp;" in page.details.facts.toPlainText()


def answer_slowly(handler):
    """The downloader drops a report that comes within a tenth of a second of the one before."""
    if handler.command == "GET" and "/resolve/" in handler.path:
        time.sleep(0.2)


def test_a_download_is_paused_resumed_and_deleted(qtbot, searchable_hub, open_app, answers):
    name = "Kiosk-Q4_K_M.gguf"
    original = searchable_hub.publish("acme/Kiosk-GGUF", name) / name
    os.truncate(original, 12 * MIB)  # The Hub's library writes 10 MiB at a time.
    window = open_app()
    page = open_models(qtbot, window)
    search(page, "kiosk")
    click_row(settle(qtbot, page), "acme/Kiosk")
    details = page.details
    click(details.take)
    assert why_disabled(details.delete) == "None of it is on the device."

    searchable_hub.interference = answer_slowly
    searchable_hub.stalls_after_bytes = 11 * MIB
    click(details.download)
    wait(qtbot, lambda: searchable_hub.stalling.is_set() and details.line.bar.value() > 0)
    assert cells(page, "Size")[0].startswith("↓")
    click(details.download)
    wait(qtbot, lambda: details.download.text() == "Resume")
    assert "paused" in details.line.text.whole_text

    searchable_hub.stalls_after_bytes = None
    click(details.download)
    wait(qtbot, lambda: details.row.offer.on_device and window.document.setup.weights_here)
    assert searchable_hub.fetched(name)[-1].start > 0
    (arrived,) = cache_folder().rglob(name)
    assert arrived.read_bytes() == original.read_bytes()

    answers.append("Delete")
    click(details.delete)
    wait(qtbot, lambda: not (details.row.offer.on_device or window.document.setup.weights_here))
    assert list(cache_folder().rglob(name)) == []

    assert details.line.text.whole_text.startswith("Deleted")
    window.go_to("Run")  # which may download it again
    open_models(qtbot, window)
    assert "Deleted" not in details.line.text.whole_text


def test_a_failed_search_does_not_claim_that_there_is_no_such_model(qtbot, page, searchable_hub):
    searchable_hub.interference = lambda handler: handler.reply(429, RateLimit='"api";r=0;t=120') or True
    search(page, "kiosk")
    assert "Hugging Face could not be searched" in settle(qtbot, page).rows.emptiness.text()
