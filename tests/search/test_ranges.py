import pytest

from edge_tuner.app.runs.workloads import workload_of
from edge_tuner.app.tuning.forecasts import forecast
from edge_tuner.app.tuning.ranges import Range, format_range, format_with_range, wait_formatter
from edge_tuner.results.summaries.lone_requests import LoneRequests
from edge_tuner.schema.plan.speeds import Speeds
from edge_tuner.schema.run.records import RequestRecord
from edge_tuner.schema.units import format_ms
from edge_tuner.search.prediction.ends import ends_of
from edge_tuner.search.prediction.prediction import predict
from edge_tuner.simulation.rough.ranges import Spread
from edge_tuner.storage.devices import find_device, read_device
from tests.search.test_calibration import stored_for
from tests.support.builders import SPEECH, TEXT, cpu_device, setup_for
from tests.support.processes import cli, cli_json


def width(found):
    return found.high / found.low


@pytest.mark.parametrize("device", ["orin-nano", "intel-hybrid-laptop"])
@pytest.mark.parametrize("model", [TEXT, SPEECH, "whisper-tiny", "piper-en_US-ljspeech-medium"])
def test_ends_without_a_spread_are_the_prediction_itself(device, model):
    setup = setup_for(read_device(find_device(device)), model, requests=4)
    workload = workload_of(setup)
    likely = predict(setup.project, setup.plan, workload)
    for speeds in ends_of(setup.plan, Speeds(), Spread(1, 1)):
        assert predict(setup.project, setup.plan, workload, speeds) == likely


def test_a_queue_widens_the_range_beyond_that_of_the_speeds():
    def at(rate):
        setup = setup_for(cpu_device(), requests=40, rate=rate, output_tokens=32, max_num_seqs=1, engines=1)
        return forecast(setup)

    idle = at(0.001)
    busy = at(0.7 / (idle.summary.e2e_ms.p50 / 1000))
    assert width(busy.outcomes.figure("ttfb_ms", "p95")) > 2 * width(idle.outcomes.figure("ttfb_ms", "p95"))
    assert busy.one_user == idle.one_user


def test_a_calibration_narrows_the_range_by_its_error_unless_it_is_stale():
    setup = setup_for(cpu_device(), requests=4)
    rough = width(forecast(setup).one_user)
    for error, factor in ((0.01, 1.25), (0.12, 1.36)):
        stored_for(setup, power_mode=setup.host.power_mode, engine_version="", error=error)
        assert width(forecast(setup).one_user) == pytest.approx(factor**2, rel=1e-3)
    stored_for(setup, power_mode=setup.host.power_mode, settings={})
    assert width(forecast(setup).one_user) == pytest.approx(rough, rel=1e-3)
    assert rough > 1.36**2


def test_plan_and_predict_give_one_users_speed_whatever_the_load():
    planned = cli_json("plan", "--device", "orin-nano")
    predicted = cli_json("predict", "--device", "orin-nano", "--concurrency", 8, "--requests", 16)
    low, high = predicted["ranges"]["one_user_tokens_per_s"]
    assert low < planned["one_user_tokens_per_s"] == predicted["one_user_tokens_per_s"] < high
    assert predicted["user_tokens_per_s"] < predicted["one_user_tokens_per_s"]
    low, high = predicted["ranges"]["ttfb_ms"]["p95"]
    assert low < predicted["ttfb_ms"]["p95"] < high


def test_a_pipeline_and_its_services_have_ranges():
    services = ("--service", f"llm={TEXT}", "--service", "tts=piper-en_US-ljspeech-medium")
    options = ("--device", "orin-nano", *services, "--pipeline", "llm,tts", "--requests", 3)
    found = cli_json("predict", *options)
    for own, name in ((found, "voice_to_voice_ms"), (found["services"]["tts"], "ttfb_ms")):
        low, high = own["ranges"][name]["p50"]
        assert low < own[name]["p50"] < high
    assert "Ranges are for" in cli("predict", *options).stdout


@pytest.mark.parametrize(
    ("slowest", "texts"),
    [
        (9000, ["480 ms (60–900 ms)", "4,848 ms (170–9,000 ms)"]),
        (53_800, ["0.48 s (0.06–0.90 s)", "4.8 s (0.17–53.8 s)"]),
    ],
)
def test_the_waits_of_a_row_have_one_unit(slowest, texts):
    waits = Range(60, 480, 900), Range(170, 4848, slowest)
    assert [format_with_range(wait, wait_formatter(*waits)) for wait in waits] == texts


def test_a_predicted_capacity_has_a_range():
    load = ("--output-tokens", 8, "--target", "ttfb_ms=300")
    found = cli_json("capacity", "--predicted", "--device", "orin-nano", *load)
    fewest, most = found["users_range"]
    assert fewest <= found["users"] <= most
    assert f"The range is {fewest} to {most} users" in found["text"]


@pytest.mark.parametrize(
    ("low", "high", "text"),
    [(120, 1480, "120–1,480 ms"), (900, 12_000, "0.9–12.0 s"), (20, 20.1, "20 ms")],
)
def test_a_range_names_its_unit_once(low, high, text):
    assert format_range(Range(low, low, high), format_ms) == text


@pytest.mark.parametrize(
    ("spans", "tokens_per_s"),
    [([(0, 1), (2, 4), (3, 5)], 10), ([(1, 2), (3, 4), (0, 9), (10, 12)], 5), ([(0, 2), (1, 3)], None)],
)
def test_only_requests_that_nothing_overlapped_count_as_one_users(spans, tokens_per_s):
    lone = LoneRequests()
    for start_s, end_s in spans:
        times = {"dispatched_s": start_s, "first_output_s": start_s, "last_output_s": end_s, "ended_s": end_s}
        sizes = {"input_tokens": 1, "asked_tokens": 11, "output_tokens": 11}
        lone.add(RequestRecord(id=0, state="completed", arrival_s=start_s, **times, **sizes))
    assert lone.tokens_per_s() == tokens_per_s
