"""The quick replay, against the full prediction that it stands in for."""

from statistics import median

import pytest
from msgspec.structs import replace

from edge_tuner.app.runs.workloads import with_named, workload_of
from edge_tuner.schema.plan.speeds import Speeds
from edge_tuner.search.prediction.prediction import predict
from edge_tuner.search.prediction.quick.replay import QuickReplay
from edge_tuner.search.prediction.quick.traffic import PreparedTraffic
from edge_tuner.storage.devices import find_device, read_device
from tests.support.builders import SPEECH, TEXT, setup_for
from tests.support.gguf_models import gguf_setup
from tests.support.offers import gguf_offer


def orin():
    return read_device(find_device("orin-nano"))


def planned(engine, **values):
    if engine == "vllm":
        return setup_for(orin(), TEXT, **values)
    return gguf_setup(orin(), gguf_offer("small").model, engine=engine, **values)


def both(setup, load=None, speeds=None, **options):
    speeds = speeds or Speeds()
    project = replace(setup.project, workload=load or setup.project.workload)
    workload = workload_of(setup, project.workload)
    quick = QuickReplay.of(project, setup.plan, speeds)
    waits = quick.play(
        PreparedTraffic(workload, project.workload, quick.tokenization), project.targets, **options
    )
    return waits, predict(project, setup.plan, workload, speeds)


def assert_alike(waits, summary, tolerance=0.03):
    assert (waits.requests, len(waits.ttfbs_ms)) == (summary.requests.total, summary.requests.completed)
    assert median(waits.ttfbs_ms) == pytest.approx(summary.ttfb_ms.p50, rel=tolerance)
    assert median(waits.tpots_ms) == pytest.approx(summary.tpot_ms.p50, rel=tolerance)
    assert waits.within_targets == pytest.approx(summary.attainment * waits.requests, abs=1)


@pytest.mark.parametrize("engine", ["llamacpp", "ollama", "vllm"])
@pytest.mark.parametrize("workload", ["chat", "long-prompts", "voice-assistant", "voice-commands"])
def test_it_agrees_on_every_bundled_workload(engine, workload):
    setup = planned(engine)
    assert_alike(*both(setup, with_named(setup.project.workload, workload)))


@pytest.mark.parametrize(
    "values",
    [
        {"rate": 6.0},
        {"rate": 4.0, "max_num_seqs": 6, "lengths": "lognormal"},
        {"rate": 3.0, "engines": 2},
        {"rate": 3.0, "engines": 2, "policy": "round_robin"},
        {"mode": "concurrency", "concurrency": 5, "turns": 3},
        {"mode": "concurrency", "concurrency": 2, "duration_s": 4.0},
        {"input_tokens": 5000, "rate": 0.2},
        {"rate": 50.0, "output_tokens": 200, "drain_s": 10.0},
        {"tpot_ms": 15.0, "e2e_ms": 600.0, "rate": 2.0},
    ],
    ids=str,
)
def test_it_agrees_under_queues_engines_and_deadlines(values):
    assert_alike(*both(planned("llamacpp", **values)))


@pytest.mark.parametrize("engine", ["llamacpp", "ollama"])
def test_both_reuse_a_shared_prefix_that_a_slot_holds(engine):
    waits, summary = both(planned(engine, prefix_tokens=400, input_tokens=20, rate=0.1))
    assert summary.prefix_hit_share > 0.85
    assert median(waits.ttfbs_ms) < waits.ttfbs_ms[0] / 3


def test_it_counts_the_template_that_a_calibration_found():
    setup = planned("llamacpp", texts="voice-commands")
    waits, summary = both(setup, speeds=Speeds(template_tokens=20, wrapping_tokens=90, text_ratio=1.5))
    assert_alike(waits, summary)
    assert median(waits.ttfbs_ms) > 1.2 * median(both(setup)[0].ttfbs_ms)


def test_it_gives_up_once_too_many_requests_have_missed():
    waits, summary = both(planned("llamacpp", ttfb_ms=1.0), most_misses=2)
    assert len(waits.ttfbs_ms) == 3 < summary.requests.completed


@pytest.mark.parametrize(
    ("model", "values"),
    [(SPEECH, {}), ("whisper-tiny", {}), (TEXT, {"max_inflight": 1}), (TEXT, {"scheduler": "split"})],
)
def test_it_declines_what_it_cannot_play(model, values):
    setup = setup_for(orin(), model, **values)
    assert QuickReplay.of(setup.project, setup.plan, Speeds()) is None
