"""Works the Models page as a user would."""

import pytest
from PySide6.QtCore import QEvent, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from edge_tuner.machine.local import LOCAL
from tests.support.far_window import wait

_FEW_MODELS = ("Qwen3 0.6B", "Qwen3 8B", "Qwen3 32B")


@pytest.fixture
def small_catalogue(monkeypatch):
    """Three language models of the real catalogue with its speech models, which rank in a moment."""
    offers = LOCAL.offers.catalogue()
    kept = [
        offer
        for offer in offers
        if (offer.title in _FEW_MODELS and offer.model.file)
        or offer.reference in ("whisper-tiny", "whisper-base")
    ]
    monkeypatch.setattr(type(LOCAL.offers), "catalogue", lambda _self: kept)


def settle(qtbot, page):
    wait(qtbot, lambda: page.is_settled)
    return page


def open_models(qtbot, window):
    window.go_to("Models")
    return settle(qtbot, window.models_page)


def cells(page, title):
    return [page.table.cell_of(key, title).text for key in page.table.keys]


def key_with(page, *words):
    (key,) = (key for key in page.table.keys if all(word in key for word in words))
    return key


def centre_of(page, key):
    index = page.table.model().index(page.table.keys.index(key), 0)
    page.table.scrollTo(index)
    return page.table.visualRect(index).center()


def click_row(page, *words):
    key = key_with(page, *words)
    QTest.mouseClick(page.table.viewport(), Qt.MouseButton.LeftButton, pos=centre_of(page, key))
    point_at(page.table, is_over=False)
    return key


def point_at(widget, *, is_over):
    """The offscreen platform has no pointer of its own."""
    widget.setAttribute(Qt.WidgetAttribute.WA_UnderMouse, is_over)
    if not is_over:
        QApplication.sendEvent(widget, QEvent(QEvent.Type.Leave))


def search(page, words):
    page.rows.search.setFocus()
    page.rows.search.selectAll()
    QTest.keyClicks(page.rows.search, words)
