"""Calibration, prediction and tuning of small speech engines, alone and in a pipeline."""

import pytest
from msgspec.structs import replace

from edge_tuner.app.tuning.forecasts import forecast
from edge_tuner.app.tuning.readiness import check_held_names, why_not_swept, why_not_tuned
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.plan.speeds import CoreCost, Speeds, StepCost
from edge_tuner.schema.project.assistant import Assistant
from edge_tuner.schema.project.load import Load
from edge_tuner.schema.project.search import Search
from edge_tuner.search.calibration.calibration import calibrate
from edge_tuner.search.capacity import predicted_capacity, with_answer
from edge_tuner.search.prediction.figures import predict_summary
from edge_tuner.search.tuner.space import changes_to_try
from edge_tuner.search.tuner.variants import NO_TRANSCRIPTS
from edge_tuner.search.wording import finalist_rows
from edge_tuner.simulation.cost import simulated_engines
from tests.support.audio import write_tone
from tests.support.builders import cpu_device, setup_for
from tests.support.processes import cli, cli_json
from tests.support.services import ASSISTANT, TURN, VOICE, WHISPER, services_for
from tests.support.virtual_rig import VirtualRig

ONE_USER = Load(texts="voice-commands", requests=10, mode="concurrency", concurrency=1, think_s=0)
SERVICES = [word for name, model in ASSISTANT.items() for word in ("--service", f"{name}={model}")]


def flat(seconds, per_output_s=0.0):
    """Returns speeds that are the same on any count of cores, with no contention."""
    return Speeds(by_cores=(CoreCost(cores=1, cost=StepCost.of_line(seconds, per_output_s)),), contention=0)


def assistant(values=None, load=ONE_USER, **fields):
    return services_for(cpu_device(), values=values, pipeline=TURN, workload=load, **fields)


def assistant_rig(setup):
    return VirtualRig(setup, {"stt": flat(1.0), "llm": flat(0.02), "tts": flat(0.3)})


@pytest.mark.parametrize("model", [VOICE, WHISPER])
def test_a_calibration_recovers_a_speech_engines_cost_on_each_count_of_cores(model):
    setup = setup_for(cpu_device(), model)
    assumed = simulated_engines(setup.plan)[0].cost
    hidden = (CoreCost(cores=4, cost=assumed.scaled(3)), CoreCost(cores=2, cost=assumed.scaled(5)))
    length = 0.8 if model == VOICE else 1
    fit = calibrate(VirtualRig(setup, Speeds(by_cores=hidden, contention=0.3, speech_length=length)))
    assert [point.cores for point in fit.speeds.by_cores] == [4, 2]
    for fitted, truth in zip(fit.speeds.by_cores, hidden, strict=True):
        assert fitted.cost.step_s == pytest.approx(truth.cost.step_s, rel=0.01)
    assert fit.speeds.speech_length == pytest.approx(length)
    assert fit.speeds.contention == pytest.approx(0.3, abs=0.1)


def test_a_long_text_is_heard_as_soon_as_its_first_sentence_is_made():
    summary = forecast(setup_for(cpu_device(), VOICE, input_tokens=100, requests=3, rate=0.01)).summary
    assert summary.ttfb_ms.p50 < summary.e2e_ms.p50 / 4


def test_a_second_voice_engine_is_found_where_requests_wait_for_each_other():
    rig = VirtualRig(setup_for(cpu_device(2), VOICE, input_tokens=8, rate=2.5), flat(0.5))
    record = rig.tune()
    assert record.candidates[record.finding.winner].changes["engines"] == 2
    assert not any(
        "max_num_seqs" in candidate.changes for candidate in record.candidates
    )  # It has no effect.


def test_a_transcriber_is_calibrated_in_the_language_of_its_workload():
    rig = VirtualRig(setup_for(cpu_device(), WHISPER, spoken_language="de"), flat(0.5))
    calibrate(rig)
    assert {probe.project.workload.spoken_language for probe in rig.measured} == {"de"}


def test_a_turn_waits_for_the_transcript_the_first_sentence_and_its_audio():
    rig = assistant_rig(assistant({"core_sharing": "split"}))
    summary = predict_summary(rig.arrange({}), rig.workload(ONE_USER), rig.speeds)
    tokens_to_see_the_end = 15
    assert summary.voice_to_voice_ms.p50 == pytest.approx(1000 + tokens_to_see_the_end * 20 + 300)
    assert [summary.services[name].requests.completed for name in TURN] == [10, 10, 20]


def language_model_wait_ms(system_prompt, **learned):
    """Returns the first turn's TTFB at a language model that takes a millisecond for each token."""
    load = replace(ONE_USER, requests=1)
    setup = assistant({"core_sharing": "split"}, load, assistant=Assistant(system_prompt=system_prompt))
    rig = assistant_rig(setup)
    speeds = rig.speeds | {"llm": replace(flat(0.02, 0.001), **learned)}
    return predict_summary(rig.arrange({}), rig.workload(load), speeds).services["llm"].ttfb_ms.p50


def test_a_turns_prompt_is_as_long_as_the_tokenizer_makes_it():
    hundred_tokens = "word" * 100
    added_ms = language_model_wait_ms(hundred_tokens, text_ratio=2) - language_model_wait_ms(hundred_tokens)
    assert 100 < added_ms < 120  # The user's few words are doubled too.


def test_a_turn_without_a_system_prompt_computes_the_part_of_the_template_that_is_not_cached():
    added_ms = language_model_wait_ms("", wrapping_tokens=40, template_tokens=16) - language_model_wait_ms("")
    assert added_ms == pytest.approx(40 - 10 - 16)


def test_on_shared_cores_the_rest_of_the_reply_delays_the_first_audio():
    rig = assistant_rig(assistant())
    waits = [
        predict_summary(rig.arrange({"core_sharing": way}), rig.workload(ONE_USER), rig.speeds).ttfb_ms.p50
        for way in ("split", "shared")
    ]
    assert waits[1] - waits[0] == pytest.approx(13 * 20)


def test_a_pipeline_holds_as_many_users_as_its_slowest_service_allows():
    setup = assistant({"core_sharing": "split", "voice_to_voice_ms": 3700.0})
    rig = assistant_rig(setup)
    assert with_answer(predicted_capacity(rig, rig.arrange({}), rig.speeds)).users == 3


def tuned(setup, errors_with_one_beam):
    """One beam and another compute type each make the transcriber quicker. Returns the record and winner."""
    rig = assistant_rig(setup)

    def truth(arrangement):
        changes = arrangement.changes
        stt_s = 1.0 - 0.3 * (changes.get("stt.beam_size") == 1) - 0.2 * ("stt.compute_type" in changes)
        return rig.speeds | {"stt": flat(stt_s)}

    def word_errors(arrangement):
        errors = errors_with_one_beam if arrangement.changes.get("stt.beam_size") == 1 else 5
        return {"wer": errors / 100, "reference_words": 100}

    rig.truth = truth
    rig.word_errors = word_errors
    record = rig.tune()
    return record, record.candidates[record.finding.winner].changes


def test_gains_in_several_settings_and_services_are_joined():
    record, changes = tuned(assistant({"stt.beam_size": 5}), errors_with_one_beam=7)
    assert changes.keys() >= {"stt.beam_size", "stt.compute_type", "core_sharing"}
    finalists = [record.candidates[index] for index in record.finalists]
    assert all(finalist.engines == 3 for finalist in finalists)  # One user keeps no second engine busy.
    assert {"core_sharing": "shared"} not in [finalist.changes for finalist in finalists]
    assert "p95 voice to voice is" in record.finding.text
    assert "the word error rate goes from 5.0% to 7.0%" in record.finding.text


def test_a_quicker_set_up_that_hears_clearly_worse_never_wins():
    record, changes = tuned(assistant({"stt.beam_size": 5}), errors_with_one_beam=8)
    assert "stt.beam_size" not in changes
    assert "stt.compute_type" in changes
    assert [row[-2] for row in finalist_rows(record) if row[-1] == "Hears worse"] == ["8.0%"]


def test_without_transcripts_nothing_that_changes_what_is_heard_is_tried(tmp_path):
    write_tone(tmp_path / "one.wav")
    setup = assistant({"stt.beam_size": 5}, replace(ONE_USER, source=str(tmp_path)))
    record, _ = tuned(setup, errors_with_one_beam=5)
    assert not {"stt.beam_size", "stt.compute_type"} & {
        key for one in record.candidates for key in one.changes
    }
    assert NO_TRANSCRIPTS in record.remarks


def test_a_setting_can_be_held_for_one_service_or_for_all():
    setup = assistant({"stt.beam_size": 5}, search=Search(hold="stt.beam_size, cores, engines"))
    record, changes = tuned(setup, errors_with_one_beam=5)
    assert changes.keys() == {"stt.compute_type"}
    assert not any(key.endswith("max_cpus") for candidate in record.candidates for key in candidate.changes)
    with pytest.raises(BadInputError, match="no service 'sst'"):
        check_held_names(assistant(search=Search(hold="sst.beam_size")))


def test_services_without_a_pipeline_are_predicted_side_by_side_but_not_searched():
    setup = services_for(cpu_device())
    found = forecast(setup)
    assert found.summary.requests.total == sum(own.summary.requests.total for own in found.services.values())
    assert all(own.summary.requests.completed for own in found.services.values())
    assert "only as a pipeline" in why_not_tuned(setup) == why_not_swept(setup)


def test_the_commands_predict_a_pipeline_and_its_capacity():
    options = [*SERVICES, "--pipeline", ",".join(TURN), "--device", "orin-nano"]
    found = cli_json("predict", *options)
    assert (found["task"], found["basis"]) == ("pipeline", "rough")
    assert [own["task"] for own in found["services"].values()] == ["transcribe", "chat", "speak"]
    assert found["voice_to_voice_ms"]["p50"] > found["services"]["stt"]["ttfb_ms"]["p50"] > 0
    assert "assumed to be two sentences" in cli("predict", *options).stderr
    table = cli("capacity", *options).stdout
    assert "p95 voice to voice" in table
    assert "tok/s" not in table


def test_prefix_affinity_is_tried_only_for_the_language_model():
    arrangement = assistant_rig(assistant()).arrange({f"{name}.engines": 2 for name in TURN})
    tried = [
        name
        for name in TURN
        for changes in changes_to_try(arrangement, f"{name}.policy")
        if changes[f"{name}.policy"] == "prefix_affinity"
    ]
    assert tried == ["llm"]
