"""Rows, their order and the recommendation."""

import dataclasses
import re

import pytest
from msgspec.structs import replace

from edge_tuner.app.models.offers.offline import named_offers
from edge_tuner.app.models.ranking.columns import figure_columns
from edge_tuner.app.models.ranking.grounds import Grounds, read_grounds
from edge_tuner.app.models.ranking.judging.sweeps import SweepMemory
from edge_tuner.app.models.ranking.ranker import among, rank_devices, rank_models
from edge_tuner.app.models.ranking.rows import Standing
from edge_tuner.app.models.ranking.taking import take_device, take_model
from edge_tuner.app.project.services.verdict import services_verdict
from edge_tuner.app.project.verdict import verdict
from edge_tuner.app.tuning.capacity import predict_capacity
from edge_tuner.app.tuning.forecasts import forecast
from edge_tuner.cli.options import LoadOptions, PlanOptions
from edge_tuner.cli.typed_setup import build_setup
from edge_tuner.machine.local import LOCAL
from edge_tuner.results.folder import runs_folder
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.run.quality import Quality
from edge_tuner.search.calibration.settings import cost_settings
from edge_tuner.search.rig import StopFlag, StoppedError
from edge_tuner.storage.devices import bundled_devices, keep_device
from tests.search.test_calibration import stored_for
from tests.support.builders import cpu_device
from tests.support.offers import all_sizes, bundled_offer, gguf_offer
from tests.support.runs import write_run
from tests.support.services import ASSISTANT, CHAT_GGUF


def project(*settings, device="orin-nano", model=CHAT_GGUF, load=None, **options):
    plan = PlanOptions(device=device, model=model, settings=list(settings), **options)
    return build_setup(plan, LoadOptions(**(load or {})))


def assistant(*settings, device="orin-nano"):
    services = [f"{name}={model}" for name, model in ASSISTANT.items()]
    return project(
        "requests=4", *settings, device=device, model=None, service=services, pipeline="stt,llm,tts"
    )


def ranked(setup, offers, grounds=None, **options):
    return rank_models(setup, offers, grounds or Grounds(), **options)


def row_of(ranking, title):
    return next(row for row in ranking.rows if row.offer.title == title)


class Losses:
    """Stands for what has been measured, by each model's file."""

    def __init__(self, by_file):
        self._by_file = by_file

    def of(self, model, sha256=""):
        return Quality(basis="measured", note="", kl_divergence=self._by_file[model.file])


@pytest.mark.parametrize(
    ("device", "workload"),
    [
        ("orin-nano", None),
        ("orin-nano", "chat"),
        ("raspberry-pi-5", "voice-assistant"),
        ("nvidia-laptop-6gb", None),
    ],
)
def test_a_row_says_what_plan_predict_and_capacity_say_once_it_is_taken(device, workload):
    setup = project(device=device, load={"workload": workload})
    rows = ranked(setup, [*all_sizes(), bundled_offer("qwen3-0.6b")]).rows
    assert {row.fit.fits for row in rows} == {True, False}
    for row in rows:
        taken = take_model(setup, row.offer).setup
        assert (row.fit.tone, row.fit.sentence) == verdict(taken)
        assert (row.fit.fits, row.fit.tight, row.engine) == (
            taken.plan.fits,
            taken.plan.tight,
            taken.kind.name,
        )
        if not row.fit.fits:
            assert (row.tokens_per_s, row.ttfb_ms, row.users) == (None, None, None)
            continue
        predicted = forecast(taken)
        assert row.tokens_per_s.value == pytest.approx(predicted.one_user.likely, rel=1e-3)
        assert row.tokens_per_s.ends == pytest.approx(predicted.one_user.ends, rel=1e-3)
        # A request may arrive at another point of a step, which counts where waits are as short as steps.
        assert row.ttfb_ms.value == pytest.approx(predicted.summary.ttfb_ms.p50, rel=0.03, abs=2)
        assert row.users.value == predict_capacity(taken, StopFlag()).users


def test_the_largest_model_that_meets_the_targets_is_recommended():
    ranking = ranked(project(load={"concurrency": "1"}), all_sizes())
    assert [(row.offer.title, row.standing) for row in ranking.rows] == [
        ("medium", Standing.MEETS_TARGETS),
        ("small", Standing.MEETS_TARGETS),
        ("tiny", Standing.MEETS_TARGETS),
        ("large", Standing.MISSES_TARGETS),
        ("huge", Standing.DOES_NOT_FIT),
    ]
    assert ranking.recommended is ranking.rows[0]
    assert ranking.reason.startswith(
        "medium is the largest model that probably fits with room to spare and meets"
    )
    assert "The next larger, large Q4_K_M, is too slow for this traffic" in ranking.reason
    assert "rough prediction" in ranking.caveat


def test_heavier_traffic_and_a_slower_power_mode_each_call_for_a_smaller_model():
    def size(**options):
        return ranked(project(**options), all_sizes()).recommended.offer.size_bytes

    assert size(load={"rate": "2"}) < size(load={"rate": "0.1"}) > size(load={"rate": "0.1"}, power_mode="7W")


def test_a_model_with_room_to_spare_beats_a_larger_tight_one():
    ranking = ranked(project("ttfb_ms=60000", load={"concurrency": "1"}), all_sizes())
    large = row_of(ranking, "large")
    assert (large.fit.tight, large.standing) == (True, Standing.MEETS_TARGETS)
    assert ranking.recommended.offer.title == "medium"
    assert "large Q4_K_M, leaves little memory for other programs" in ranking.reason
    assert "But it leaves little memory" in among(ranking, [large]).reason


@pytest.mark.parametrize(
    ("abler", "more_parameters"),
    [("qwen3.5 4b", "gemma 4 e2b"), ("qwen3 0.6b q4", "qwen2.5-0.5b-instruct-q4_k_m")],
)
def test_tables_that_are_only_looked_up_do_not_make_a_model_larger(abler, more_parameters):
    first, second = named_offers(LOCAL, [abler, more_parameters]).offers
    assert first.model.parameters < second.model.parameters
    assert ranked(project(device="dgx-spark"), [second, first]).recommended.offer == first


@pytest.mark.parametrize(
    ("target_ms", "on_llama_cpp", "on_vllm"),
    [(1, "qwen3 0.6b q8", "qwen3-0.6b"), (60_000, "smollm2 360m q8", "smollm2-135m-instruct")],
)
def test_a_file_with_published_speeds_comes_before_its_like_with_assumed_costs(
    target_ms, on_llama_cpp, on_vllm
):
    setup = project(f"ttfb_ms={target_ms}", device="raspberry-pi-5", load={"concurrency": "1"})
    (gguf,) = named_offers(LOCAL, [on_llama_cpp]).offers
    ranking = ranked(setup, [replace(bundled_offer(on_vllm), family=gguf.family), gguf])
    assert [row.ttfb_ms.basis for row in ranking.rows] == ["predicted", "assumed"]
    assert ranking.rows[0].ttfb_ms.value > ranking.rows[1].ttfb_ms.value
    assert "assumed" not in ranking.caveat


def test_a_recommendation_admits_that_its_costs_are_assumed():
    setup = project(device="raspberry-pi-5", load={"concurrency": "1"})
    assert "from assumed costs" in ranked(setup, [bundled_offer("smollm2-135m-instruct")]).caveat


def test_a_reply_that_takes_minutes_still_has_a_speed():
    setup = project(device="rk3588")
    (row,) = ranked(setup, named_offers(LOCAL, ["qwen3 14b q6"]).offers).rows
    assert 0 < row.tokens_per_s.value < 2
    taken = take_model(setup, row.offer).setup
    assert row.tokens_per_s.value == pytest.approx(forecast(taken).one_user.likely, rel=1e-3)


def test_a_model_in_four_bits_beats_a_larger_one_in_two():
    ranking = ranked(project(load={"concurrency": "1"}), [gguf_offer("medium", "Q2_K"), gguf_offer("small")])
    assert ranking.recommended.offer.title == "small"
    assert "keeps four bits for a weight" in ranking.reason


@pytest.mark.parametrize(("small_loss", "tiny_loss"), [(0.9, 0.0), (0.0, 0.9)])
def test_quality_never_orders_different_models(small_loss, tiny_loss):
    losses = Losses({"small-Q4_K_M.gguf": small_loss, "tiny-Q4_K_M.gguf": tiny_loss})
    ranking = ranked(project(), [gguf_offer("tiny"), gguf_offer("small")], Grounds(quality=losses))
    assert ranking.recommended.offer.title == "small"


def test_measured_quality_overturns_the_typical_order_of_one_models_files():
    offers = [gguf_offer("small", "Q4_K_M"), gguf_offer("small", "Q5_K_M")]
    typical = ranked(project(), offers).recommended
    assert (typical.offer.quantization, typical.quality.basis) == ("Q5_K_M", "assumed")
    losses = Losses({"small-Q4_K_M.gguf": 0.02, "small-Q5_K_M.gguf": 0.2})
    assert ranked(project(), offers, Grounds(quality=losses)).recommended.offer.quantization == "Q4_K_M"


@pytest.mark.parametrize(
    ("names", "settings", "reason"),
    [
        ((), (), "There is no model"),
        (("huge",), (), "No model fits. The smallest is huge Q4_K_M. Does not fit"),
        (
            ("small", "tiny"),
            ("ttfb_ms=1",),
            "No model meets the targets under this traffic. tiny Q4_K_M comes nearest",
        ),
        (("small",), ("rate=30",), "so try lighter traffic"),
    ],
)
def test_it_says_so_when_nothing_can_be_recommended(names, settings, reason):
    ranking = ranked(project(*settings), map(gguf_offer, names))
    assert (ranking.recommended, ranking.caveat) == (None, "")
    assert reason in ranking.reason


def test_targets_stand_in_where_the_project_has_none():
    ranking = ranked(project("ttfb_ms=0"), all_sizes())
    assert (
        "no targets, so these stand in: TTFB within 500 ms, each further token within 100 ms"
        in ranking.conditions
    )
    assert row_of(ranking, "large").users.value == 0 < row_of(ranking, "tiny").users.value


def test_memory_limits_the_users_of_a_model_that_is_fast_enough():
    def users(*settings):
        setup = project("max_num_seqs=8", "input_tokens=16", "output_tokens=200", *settings)
        return ranked(setup, [gguf_offer("small")]).rows[0].users

    limited = users("max_model_len_stage0=12000")
    assert limited.value < users().value == 8
    assert f"holds {limited.value} of the 8 users asked for" in limited.note


def test_a_calibration_of_that_very_model_is_used():
    setup = project(device=keep_device(cpu_device()))
    taken = take_model(setup, gguf_offer("small")).setup
    stored_for(taken, engine="llamacpp", power_mode=None, settings=cost_settings(taken.plan))
    ranking = ranked(setup, all_sizes(), read_grounds(setup))
    row = row_of(ranking, "small")
    assert [one.offer.title for one in ranking.rows if one.speeds == "calibrated"] == ["small"]
    assert row.tokens_per_s.value == pytest.approx(forecast(taken).one_user.likely, rel=1e-3)
    assert row.tokens_per_s.value != pytest.approx(
        row_of(ranked(setup, all_sizes()), "small").tokens_per_s.value
    )
    assert "Calibrated on 2026-01-02" in row.ttfb_ms.note


@pytest.mark.parametrize(
    ("changes", "bases"),
    [
        ({}, ("measured", "measured", "measured")),
        ({"targets": {"ttfb_ms": 50.0}}, ("measured", "measured", "predicted")),
        ({"workload": {"rate": 3.0}}, ("measured", "predicted", "predicted")),
        ({"simulated": True}, ("predicted", "predicted", "predicted")),
        ({"state": "stopped"}, ("predicted", "predicted", "predicted")),
        ({"power_mode": "7W"}, ("predicted", "predicted", "predicted")),
    ],
    ids=str,
)
def test_a_stored_run_gives_the_figures_that_it_really_measured(changes, bases):
    setup = project(power_mode="25W")
    taken = take_model(setup, gguf_offer("small")).setup
    sections = {
        name: replace(getattr(taken.project, name), **changes.get(name, {}))
        for name in ("targets", "workload")
    }
    fields = {"power_mode": "25W", **{key: value for key, value in changes.items() if key not in sections}}
    run = write_run(
        runs_folder(), 0, [100], project=replace(taken.project, **sections), plan=taken.plan, **fields
    )
    ranking = ranked(setup, all_sizes(), read_grounds(setup))
    row = row_of(ranking, "small")
    assert (row.tokens_per_s.basis, row.ttfb_ms.basis, row.within_targets.basis) == bases
    assert (row.tokens_per_s.value == run.summary.one_user_tokens_per_s) == (bases[0] == "measured")
    assert (row.ttfb_ms.value == 100) == (bases[1] == "measured")
    assert row_of(ranking, "tiny").tokens_per_s.basis == "predicted"


def test_a_slow_run_of_one_file_does_not_hand_the_recommendation_to_a_larger_file():
    setup = project(power_mode="25W")
    smaller = gguf_offer("small")
    larger = gguf_offer("small", "Q8_0")
    larger = replace(larger, model=replace(larger.model, file_bytes=2 * smaller.size_bytes))
    offers = [smaller, larger, gguf_offer("tiny")]
    assert ranked(setup, offers).recommended.offer == larger
    taken = take_model(setup, smaller).setup
    write_run(runs_folder(), 0, [9000], project=taken.project, plan=taken.plan, power_mode="25W")
    assert ranked(setup, offers, read_grounds(setup)).recommended.offer.title == "tiny"


def test_a_model_that_cannot_be_planned_is_left_out_with_its_reason():
    tiny = gguf_offer("tiny")
    strange = replace(tiny, reference="strange", model=replace(tiny.model, weights_format="coreml"))
    ranking = ranked(project(), [strange, tiny, bundled_offer("whisper-tiny")])
    assert [row.offer for row in ranking.rows] == [tiny]
    assert [(one.reference, one.reason[:16]) for one in ranking.skipped] == [("strange", "No engine serves")]


def test_it_asks_no_machine_and_can_be_cancelled_between_rows():
    setup = project()
    setup = dataclasses.replace(setup, host=dataclasses.replace(setup.host, machine=None))
    stop = StopFlag()
    shares = []

    def stop_after_two(share):
        shares.append(share)
        if len(shares) == 2:
            stop.set()

    assert len(ranked(setup, all_sizes()).rows) == 5
    with pytest.raises(StoppedError):
        ranked(setup, all_sizes(), check=stop.check, on_progress=stop_after_two)
    assert shares == [0, 0.2]


def test_a_sweep_is_spared_only_where_a_clearly_faster_or_slower_row_has_settled_it():
    memory = SweepMemory()
    assert memory.holds("case", [10, 10], lambda: True)
    assert not memory.holds("case", [20, 20], lambda: False)
    assert memory.holds("case", [5, 5], pytest.fail)
    assert not memory.holds("case", [30, 30], pytest.fail)
    for case, costs in (("case", [9.5, 9.5]), ("case", [1, 15]), ("other", [5, 5])):
        assert not memory.holds(case, costs, lambda: False)


def test_rows_of_two_rankings_merge_into_the_ranking_of_them_all():
    setup = project()
    whole = ranked(setup, all_sizes())
    first = ranked(setup, all_sizes()[:1])
    merged = among(first, [*first.rows, *ranked(setup, all_sizes()[1:]).rows])
    assert (merged.rows, merged.reason, merged.caveat) == (whole.rows, whole.reason, whole.caveat)


def test_voices_are_ranked_by_their_own_figures_and_only_in_the_projects_language():
    setup = project(model="piper-de_DE-thorsten-medium")
    ranking = ranked(setup, map(bundled_offer, ("piper-en_GB-cori-high", "piper-de_DE-thorsten-medium")))
    german, english = ranking.rows
    predicted = forecast(setup).summary
    assert [column.title for column in figure_columns(ranking)] == [
        "RTF",
        "First audio",
        "In target",
        "Users",
    ]
    assert (german.rtf.value, german.ttfb_ms.value) == (predicted.rtf.p50, predicted.ttfb_ms.p50)
    assert (german.is_current, german.tokens_per_s, german.rtf.basis) == (True, None, "assumed")
    assert (english.standing, english.obstacle) == (Standing.UNSUITED, "It is for the language en only.")


@pytest.mark.parametrize(("language", "best"), [("en", "whisper-base.en"), ("fr", "whisper-tiny")])
def test_a_transcriber_for_english_is_recommended_only_for_english(language, best):
    setup = project(f"spoken_language={language}", "ttfb_ms=10000", model="whisper-tiny")
    ranking = ranked(setup, map(bundled_offer, ("whisper-tiny", "whisper-base.en")))
    assert ranking.recommended.offer.reference == best


def test_a_speech_models_language_model_is_not_recommended_for_chat():
    ranking = ranked(project(), [bundled_offer("spark-tts-0.5b"), gguf_offer("tiny")])
    assert [row.standing for row in ranking.rows] == [Standing.MEETS_TARGETS, Standing.UNSUITED]
    assert "does not suit: it writes tokens of speech" in ranking.reason


def test_a_service_of_a_pipeline_is_judged_beside_the_others_and_by_whole_turns():
    setup = assistant("voice_to_voice_ms=3000")
    ranking = ranked(setup, all_sizes())
    assert (ranking.service, ranking.in_pipeline) == ("llm", True)
    for row in ranking.rows:
        taken = take_model(setup, row.offer, "llm").setup
        assert row.fit.sentence == services_verdict(taken).text
        if row.fit.fits:
            predicted = forecast(taken).summary
            assert row.voice_to_voice_ms.value == predicted.voice_to_voice_ms.p50
            assert row.ttfb_ms.value == predicted.services["llm"].ttfb_ms.p50
    assert row_of(ranked(project(), all_sizes()), "large").fit.fits
    assert not row_of(ranked(assistant("stt.model=whisper-large-v3"), all_sizes()), "large").fit.fits
    best = take_model(setup, ranking.recommended.offer, "llm").setup
    assert ranking.recommended.users.value == predict_capacity(best, StopFlag()).users


def test_it_names_the_other_services_when_they_are_what_misses_the_target():
    ranking = ranked(assistant("voice_to_voice_ms=500"), all_sizes()[:2])
    assert (ranking.recommended, ranking.rows[0].users.value) == (None, 0)
    advice = r"Of that, stt takes .* and tts takes .* calibrate stt first, or try .* target of ([\d,]+) ms"
    target = re.search(advice, ranking.reason)[1].replace(",", "")
    assert ranked(assistant(f"voice_to_voice_ms={target}"), all_sizes()[:2]).recommended


def test_a_service_ranks_only_the_models_of_its_task():
    offers = [*all_sizes(), bundled_offer("whisper-base")]
    assert [row.offer.reference for row in ranked(assistant(), offers, service="stt").rows] == [
        "whisper-base"
    ]
    with pytest.raises(BadInputError, match="There is no service 'sst'"):
        ranked(assistant(), offers, service="sst")


def test_the_smallest_device_that_is_enough_comes_first():
    saved = keep_device(cpu_device(ram=2**29, name="A thin board"))
    setup = take_model(project(), gguf_offer("large")).setup
    ranking = rank_devices(setup, Grounds())
    by_device = {row.device: row for row in ranking.rows}
    roomy = [row for row in ranking.rows if row.standing == Standing.MEETS_TARGETS and not row.fit.tight]
    assert by_device.keys() == {*bundled_devices(), saved}
    assert by_device[saved].standing == Standing.DOES_NOT_FIT
    assert by_device["jetson-orin-nano-8gb"].is_current
    assert by_device["jetson-orin-nano-8gb"].standing == Standing.MISSES_TARGETS
    assert ranking.recommended.memory_bytes == min(row.memory_bytes for row in roomy)
    moved = take_device(setup, ranking.recommended.device).setup
    assert ranking.recommended.ttfb_ms.value == pytest.approx(forecast(moved).summary.ttfb_ms.p50, rel=0.03)


def test_a_laptop_with_less_gpu_memory_counts_as_smaller():
    ranking = rank_devices(project(model="qwen3 8b", load={"rate": "0.1"}), Grounds())
    enough = [row.device for row in ranking.rows if row.standing == Standing.MEETS_TARGETS]
    assert enough.index("nvidia-laptop-6gb") < enough.index("nvidia-laptop-8gb")
