"""What real runs teach a calibration, and the prompts that a prediction then simulates."""

import pytest
from msgspec.structs import replace

from edge_tuner.schema.plan.evidence import Evidence
from edge_tuner.schema.plan.speeds import Speeds
from edge_tuner.schema.run.records import RequestRecord
from edge_tuner.schema.run.workload import Message, Request, Turn, Workload
from edge_tuner.search.calibration.calibration import calibrate
from edge_tuner.search.calibration.refitting import KEPT_RUNS, refit, run_noise
from edge_tuner.search.prediction.prompts import PromptLengths, with_text_counted
from edge_tuner.storage.calibrations import keep_with_evidence, read_calibration, read_evidence
from tests.search.test_calibration import largest_error, stored_for
from tests.support.builders import GGUF, SPEECH, cpu_device, setup_for
from tests.support.virtual_rig import VirtualRig, speeds_of

LOAD = {"requests": 12, "rate": 1.0, "input_tokens": 200, "output_tokens": 20, "lengths": "lognormal"}


def after_run(rig, evidence, changes=(), **troubles):
    arrangement = rig.arrange({**LOAD, **dict(changes)})
    measured = rig.measure(arrangement)
    measured = measured._replace(summary=replace(measured.summary, **troubles))
    return refit({"": evidence}, arrangement, measured, rig.workload(arrangement.project.workload))[""]


@pytest.fixture
def rig():
    return VirtualRig(setup_for(cpu_device(), GGUF), speeds_of(0.02, 0.0005))


@pytest.mark.parametrize("has_probes", [True, False])
def test_runs_correct_a_calibration_that_the_machine_has_drifted_from(rig, has_probes):
    evidence = calibrate(rig).evidence if has_probes else Evidence(speeds=rig.speeds)
    rig.speeds = rig.speeds.scaled(1.3)
    before = largest_error(rig, evidence.speeds, rate=0.5)
    for seed in range(8):
        evidence = after_run(rig, evidence, {"seed": seed, "engines": 1})
    assert evidence.runs == 8
    assert largest_error(rig, evidence.speeds, rate=0.5) < before / 2


def test_one_slow_run_that_nothing_explains_moves_little(rig):
    evidence = calibrate(rig).evidence
    rig.truth = lambda _: rig.speeds.scaled(3)
    assert largest_error(rig, after_run(rig, evidence, {"engines": 1}).speeds, rate=0.5) < 0.2


@pytest.mark.parametrize("trouble", ["busy_machine", "throttled", "short_of_memory"])
def test_a_disturbed_run_teaches_nothing(rig, trouble):
    evidence = Evidence(speeds=rig.speeds)
    assert after_run(rig, evidence, **{trouble: True}) is evidence


def test_a_run_with_other_settings_teaches_nothing(rig):
    evidence = calibrate(rig).evidence
    assert after_run(rig, evidence, {"kv_dtype": "q8_0"}) is evidence
    assert after_run(rig, evidence, {"speculation": "ngram"}) is evidence
    assert after_run(rig, evidence).runs == 1


def test_only_the_latest_runs_are_kept(rig):
    once = after_run(rig, Evidence(speeds=rig.speeds))
    full = replace(once, latest_runs=once.latest_runs * KEPT_RUNS, runs=50)
    again = after_run(rig, full)
    assert (len(again.latest_runs), again.runs) == (KEPT_RUNS, 51)


def test_a_speech_engine_moves_toward_the_pace_of_its_runs():
    rig = VirtualRig(setup_for(cpu_device(), SPEECH), Speeds(speech_factor=1.5))
    alone = {"mode": "concurrency", "concurrency": 1, "requests": 3, "input_tokens": 12}
    assert after_run(rig, Evidence(speeds=Speeds()), alone).speeds.speech_factor == pytest.approx(
        1.5**0.5, rel=0.03
    )


def test_stored_timings_count_only_for_the_calibration_that_they_belong_to(rig, home):
    calibration = read_calibration(stored_for(setup_for(cpu_device())))
    evidence = replace(after_run(rig, read_evidence(calibration)), probes=calibrate(rig).evidence.probes)
    calibration = replace(calibration, speeds=evidence.speeds)
    keep_with_evidence(calibration, evidence)
    assert read_evidence(calibration) == evidence
    assert read_evidence(replace(calibration, made="2027-01-01")).probes == ()
    (path,) = home.glob("calibrations/evidence/*")
    path.write_bytes(path.read_bytes()[:100])
    assert (read_evidence(calibration).probes, read_evidence(calibration).speeds) == ((), evidence.speeds)


def test_the_noise_of_runs_is_pooled_over_set_ups():
    assert run_noise([[100.0]]) == pytest.approx(0.1)
    assert run_noise([[100.0] * 4, [5.0] * 4]) < 0.05 < 0.3 < run_noise([[100.0, 200.0]])


def said(text_tokens, conversation=0, history=0):
    turn = Turn(text_tokens + 5, (Message("user", "Words."),))
    return Request(0, history + turn.tokens, 8, b"", conversation, None, turn)


def test_no_prompt_is_shorter_than_its_template():
    speeds = Speeds(wrapping_tokens=30)
    requests = Request(0, 12, 8), Request(0, 100, 8)
    assert list(map(PromptLengths(speeds, templated=True).tokens_of, requests)) == [31, 100]
    assert list(map(PromptLengths(speeds, templated=False).tokens_of, requests)) == [12, 100]


def test_real_text_gets_its_template_and_salt_once_and_the_tokenizers_ratio_in_every_turn():
    lengths = PromptLengths(Speeds(wrapping_tokens=30, text_ratio=1.5), templated=True)
    assert lengths.tokens_of(said(20, conversation=1)) == 30 + 5 + 30
    assert lengths.tokens_of(said(10, conversation=1, history=25 + 13)) == 65 + 13 + 5 + 15


def test_the_tokenizers_ratio_is_learned_from_the_engines_counts():
    record = RequestRecord(
        id=0, state="completed", arrival_s=0, input_tokens=4035, asked_tokens=8, engine_input_tokens=4035
    )
    learned = with_text_counted(Speeds(wrapping_tokens=30), Workload(requests=(said(2000),)), [record])
    assert learned.text_ratio == pytest.approx(2, rel=0.02)
