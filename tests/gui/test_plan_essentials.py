"""What a newcomer must see on the Plan page without scrolling or asking."""

import pytest

from edge_tuner.schema.units import format_token_rate
from tests.gui.test_layout import place_of
from tests.gui.test_speech_plans import choose, shown
from tests.gui.test_tune_page import forecast_of
from tests.support.builders import write_gguf
from tests.support.processes import cli
from tests.support.window import pick, type_into


@pytest.fixture
def page(qtbot, window):
    pick(qtbot, window, window.top_bar.device, "Jetson Orin Nano")
    return window.plan_page


def test_llamacpp_has_its_own_settings_in_view_below_the_class_table(qtbot, window, page):
    choose(qtbot, window, "qwen2.5-0.5b-instruct-q4_k_m", "llamacpp")
    window.document.edit(engines=2)
    table = page.class_table
    assert all(table.form.rows[key].editor.isEnabled() for key in shown(table.form))
    assert table.unlock.text() == f"Edit {len(table.form.rows) - len(shown(table.form))} unused constants too"
    assert [key for key, row in page.split.sliders.items() if row.isVisible()] == [
        "max_cpus",
        "cpu_share_engine0",
    ]
    rows = [page.fitting.rows[key] for key in ("gpu_layers", "kv_dtype")]
    bottoms = [place_of(part).bottom() for part in (page.split, table, *rows, page)]
    assert (bottoms, all(row.isVisible() for row in rows)) == (sorted(bottoms), True)
    assert "dtype" not in shown(page.fitting)
    page.fitting_card.unfold.click()
    assert "as it is stored" in page.fitting.rows["dtype"].editor.toolTip()
    assert "dtype" in shown(page.fitting)


def test_the_map_shows_what_is_on_the_gpu(qtbot, window, page):
    choose(qtbot, window, "qwen2.5-0.5b-instruct-q4_k_m", "llamacpp")
    window.document.edit(engines=1)
    for layers, expected in (
        (-1, ((0,), "all layers")),
        (10, ((0,), "10 of 25 layers")),
        (0, ((), "unused")),
    ):
        window.document.edit(gpu_layers=layers)
        assert [(gpu.users, gpu.load) for gpu in page.core_map.gpus] == [expected]
    assert page.core_map.rect().contains(page.core_map.gpu_tiles[0].toRect())
    with qtbot.waitSignal(window.document.replaced):
        window.document.new_assistant()
    (gpu,) = page.core_map.gpus
    assert ("llm" in gpu.load, "tts" in gpu.load) == (True, False)
    pick(qtbot, window, window.top_bar.device, "Raspberry Pi 5")
    assert not page.core_map.gpu_tiles


def test_eager_mode_reads_as_the_file_has_it_and_says_why(window, page):
    eager = page.class_table.form.rows["enforce_eager_stage0"]
    assert "enforce-eager: true" in page.export_preview.toPlainText()
    assert (eager.editor.text(), eager.note.isVisible()) == ("on", True)
    assert "small-VRAM limit" in eager.note.text()
    type_into(page.class_table.form.rows["small_vram_bytes"], 0)
    assert "enforce-eager: false" in page.export_preview.toPlainText()
    assert (eager.editor.text(), eager.note.isVisible()) == ("off", False)


def test_one_cpu_does_not_read_as_none(window, page, tmp_path):
    window.document.edit(engines=1, cpus=(0,))
    assert [row[2] for row in page.overrides.rows if row[0] == "CPUs"] == ["cpu 0"]
    stored = window.document.setup.plan.engines[0].overrides
    assert [row.fitted_value for row in stored if row.setting == "CPUs"] == ["0"]
    options = ("--device", "orin-nano", "--model", write_gguf(tmp_path / "m.gguf"), "--set", "cpus=0")
    assert "CPUs any cpu 0 " in " ".join(cli("plan", *options).stdout.split())


def test_one_users_speed_follows_the_model_and_not_the_load(qtbot, window, page):
    def speed():
        found = forecast_of(qtbot, window).one_user.likely
        assert page.prediction.figures["One user"].likeliest.text() == format_token_rate(found)
        return found

    window.document.edit(engines=1)
    small = speed()
    window.document.edit(rate=0.1)
    assert speed() == small
    choose(qtbot, window, "qwen2.5-1.5b-instruct-q4_k_m", "llamacpp")
    assert speed() != pytest.approx(small, rel=0.1)


def test_a_wide_range_is_explained_in_one_unit_and_moves_nothing(qtbot, window):
    page = window.plan_page
    pick(qtbot, window, window.top_bar.device, "Raspberry Pi 5")
    window.document.edit(rate=0.01)
    forecast_of(qtbot, window)
    before = place_of(page.core_map)
    assert "pile up" not in page.prediction.note.text()
    window.document.edit(rate=1.0)
    forecast_of(qtbot, window)
    assert "pile up" in page.prediction.note.text()
    waits = [page.prediction.figures[name] for name in ("TTFB p50", "TTFB p95")]
    assert {part.text().split()[-1] for wait in waits for part in (wait.likeliest, wait.ends)} == {"s"}
    assert place_of(page.core_map) == before
