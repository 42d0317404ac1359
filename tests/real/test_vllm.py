"""Real vLLM with SmolLM2-135M-Instruct."""

import json

import pytest

from edge_tuner.models.hub.cache import cached_snapshot
from edge_tuner.models.hub.repository import read_hub_model
from edge_tuner.storage.profiles import bundled_models
from tests.support.builders import TEXT, write_trace
from tests.support.processes import alive, cli, descendants, named
from tests.support.window import click, click_text, select, type_into

pytestmark = [pytest.mark.engines, pytest.mark.shares_cores, pytest.mark.timeout(900)]

SMOL = bundled_models()[TEXT]


@pytest.mark.usefixtures("inspected")
def test_the_main_job_in_the_window(qtbot, open_app, answers, tmp_path):
    window = open_app()
    assert window.top_bar.engine.value == "vLLM"
    type_into(window.plan_page.split.form.rows["engines"], 2)
    type_into(window.plan_page.class_table.form.rows["max_model_len_stage0"], 512)
    plan, page = window.document.setup.plan, window.run_page
    click_text(window.side_bar, "Run")
    rows = [(400 * index, 2000 if index == 3 else 60 + 10 * index, 8, [0, index + 1]) for index in range(12)]
    answers.append(write_trace(tmp_path / "trace.jsonl", rows))
    select(page.workload.source, "Open a file…")

    click(window.top_bar.run)
    qtbot.waitUntil(
        lambda: "Loading" in page.details.log.toPlainText() or not window.runner.running, timeout=300_000
    )
    qtbot.waitUntil(lambda: not window.runner.running, timeout=600_000)
    live = window.runner.live
    assert live.ended.error == ""
    qtbot.waitUntil(lambda: page.session.progress.text() == "12 of 12 · finished", timeout=30_000)

    summary = live.summary()
    assert (live.ended.run.simulated, summary.requests.completed) == (False, 12)
    assert all(
        record.engine_input_tokens == record.input_tokens and record.output_tokens == record.asked_tokens
        for record in live.closed
    )
    for engine, measured in zip(plan.engines, summary.engines, strict=True):
        assert len(page.charts.ttfb.items[engine.index].getData()[0]) == measured.completed > 0
        assert page.charts.inflight.items[engine.index].getData()[1].max() == measured.peak_inflight > 0
        assert live.engines[engine.index].kv_tokens == engine.kv_tokens
        assert measured.peak_memory_bytes == pytest.approx(engine.footprint.total_bytes, rel=0.15)
        (server,) = named(descendants(), f"engine-{engine.index}.yaml")
        assert all(
            set(member.cpu_affinity()) <= set(engine.cpus)
            for member in (server, *server.children(recursive=True))
        )

    qtbot.waitUntil(lambda: window.document.setup.plan.runtime_basis == "learned")
    started = descendants()
    answers.append("Discard")
    assert window.close()
    assert len(started) >= 9
    assert alive(started) == []


@pytest.mark.thorough
@pytest.mark.usefixtures("inspected")
def test_a_real_failure_to_start_shows_its_cause(tmp_path):
    for path in cached_snapshot(SMOL.hub_id).iterdir():
        (tmp_path / path.name).symlink_to(path)
    config = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").unlink()
    (tmp_path / "config.json").write_text(json.dumps({**config, "hidden_act": "wobble"}))
    error = cli("run", "--model", tmp_path, status=1).stderr.partition("Error: ")[2]
    assert error.startswith("Engine 0 did not start.")
    assert "wobble" in error


def test_the_bundled_profile_is_the_real_models():
    real = read_hub_model(SMOL.hub_id)
    assert (real.geometry, real.stages, real.file_bytes, real.max_positions) == (
        SMOL.geometry,
        SMOL.stages,
        SMOL.file_bytes,
        SMOL.max_positions,
    )


def test_the_doctor_knows_the_real_engines(inspection):
    found = {finding["engine"]: finding for finding in inspection.findings}
    assert (found["vllm"]["version"], found["vllm"]["usable"]) == ("0.32.0+cpu", True)
    assert (bool(found["llamacpp"]["version"]), found["llamacpp"]["usable"]) == (True, True)
    assert not found["omni"]["usable"]
    assert "vllm-omni" in found["omni"]["problems"][0]
