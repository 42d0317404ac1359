"""Measuring quality from the Models page. `tests/real` has the measurement itself on a real engine."""

import pytest

from edge_tuner.gui.widgets.disabling import why_disabled
from edge_tuner.schema.project.project import SSH
from tests.support.far_window import connect, wait
from tests.support.models_page import click_row, open_models, settle
from tests.support.quality import FakeLlamaCpp, loss_of, write_variant
from tests.support.window import choose_in, click, said

pytestmark = pytest.mark.usefixtures("small_catalogue")


@pytest.fixture
def llamacpp(tmp_path, monkeypatch):
    fake = FakeLlamaCpp.write(tmp_path / "llama")
    monkeypatch.setenv("EDGE_TUNER_LLAMACPP", str(fake.server))
    return fake


def open_variants(qtbot, window, folder):
    """Returns the page on a model's two files, with the smaller selected, and their paths."""
    small, large = (write_variant(folder, quantization) for quantization in ("Q4_K_M", "F16"))
    window.document.choose_model("the model", str(small), "llamacpp")
    wait(qtbot, lambda: window.document.project.model == str(small))
    choose_in(window.top_bar.model, "Quantized variants")
    page = settle(qtbot, window.models_page)
    click_row(page, small.name)
    return page, small, large


def test_a_measurement_replaces_the_assumed_quality(qtbot, place, open_app, llamacpp, request):
    window = open_app()
    if place.device.startswith(SSH):
        device = request.getfixturevalue("fake_ssh")
        device.environment["EDGE_TUNER_LLAMACPP"] = llamacpp.server
        connect(qtbot, window, device)
    page, small, large = open_variants(qtbot, window, place.user_home / "models")
    assert (page.details.row.quality.basis, why_disabled(page.chart.measure)) == ("assumed", "")
    page.chart.on_bundled.trigger()
    wait(qtbot, lambda: page.details.row.quality.basis == "measured")
    assert page.details.row.quality.kl_divergence == pytest.approx(loss_of(small, large), rel=0.05)
    assert {dot.basis for dot in page.chart.scatter.plot.dots} == {"measured"}
    click_row(page, large.name)
    assert "larger file" in why_disabled(page.chart.measure)


def test_a_measurement_shows_progress_and_is_cancelled_and_a_short_text_is_refused(
    qtbot, open_app, llamacpp, answers, tmp_path
):
    window = open_app()
    page, *_ = open_variants(qtbot, window, tmp_path / "models")
    chart = page.chart
    llamacpp.behave("hangs")
    chart.on_bundled.trigger()
    wait(qtbot, lambda: len(llamacpp.calls()) == 2 and chart.line.bar.value() > 0)
    click(chart.cancel)
    wait(qtbot, chart.measure.isVisible)
    assert (settle(qtbot, page).details.row.quality.basis, said(window.notice_area)) == ("assumed", "")

    answers.append(text := tmp_path / "mine.txt")
    text.write_text("Too few words.")
    chart.on_own.trigger()
    wait(qtbot, lambda: "mine.txt" in said(window.notice_area))
    assert (chart.cancel.isVisible(), why_disabled(chart.measure)) == (False, "")


def test_the_button_says_why_it_cannot_measure(qtbot, open_app):
    window = open_app()
    page = open_models(qtbot, window)
    click_row(page, "Qwen3-0.6B")
    assert "download it first" in why_disabled(page.chart.measure)
    page.conditions.device.setCurrentIndex(page.conditions.device.findData("raspberry-pi-5-8gb"))
    wait(qtbot, lambda: "choose a machine" in why_disabled(page.chart.measure))
