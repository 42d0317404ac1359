"""Each way of falling short gets its own cause. The replays here are made up."""

import dataclasses

import pytest
from msgspec.structs import replace

from edge_tuner.app.deploying.verifying import read_standard
from edge_tuner.results.verifying.verdict import judge
from edge_tuner.results.verifying.wording import table_row
from edge_tuner.schema.plan.device import Reading
from edge_tuner.schema.project.load import Load
from edge_tuner.schema.project.project import Targets
from edge_tuner.schema.run.serving_report import (
    DeploymentIdentity,
    ReportedDevice,
    ReportedModel,
    ReportedService,
    ServingReport,
)
from edge_tuner.schema.run.verification import DeviceReplay, MeasuredRun
from tests.support.gateway import export
from tests.support.isolation import isolate_from_user
from tests.support.runs import record

FILE = "qwen2.5-1.5b-instruct-q4_k_m.gguf"
REQUESTS = 12


def requests(ttfb_ms):
    return {"": [record(0, ttfb_ms / 1000, ttfb_ms / 1000 + 1, id=index) for index in range(REQUESTS)]}


@pytest.fixture(scope="module")
def standard(tmp_path_factory):
    folder = tmp_path_factory.mktemp("standard")
    with pytest.MonkeyPatch.context() as monkeypatch:
        isolate_from_user(monkeypatch, folder, folder)
        monkeypatch.setenv("HF_HUB_OFFLINE", "1")
        options = ("--device", "jetson-orin-nano-8gb", "--model", FILE.removesuffix(".gguf"))
        read = read_standard(export(folder / "d", *options))
    measured = MeasuredRun(
        name="run", hardware="Orin", power_mode="MAXN", engine_versions={"": "1"}, records=requests(100)
    )
    return dataclasses.replace(
        read, checks=replace(read.checks, measured=measured, fingerprints={"": "ours"})
    )


@pytest.fixture
def report(standard):
    model = ReportedModel(id="qwen", file=FILE, fingerprint="ours")
    return ServingReport(
        version="1",
        started="then",
        deployment=standard.identity,
        services=(ReportedService(name="", task="chat", model=model, engine="llamacpp", engine_version="1"),),
        device=ReportedDevice(host="kiosk", hardware="Orin", sensors=Reading(power_mode="MAXN")),
    )


def seen(report, ttfb_ms, after=None, **fields):
    after = report and replace(after or report, taken_requests=(after or report).taken_requests + REQUESTS)
    reports = {"at_rest": report, "before": report, "after": after}
    return DeviceReplay(device="kiosk", started="", records=requests(ttfb_ms), **reports, **fields)


def with_device(report, **fields):
    return replace(report, device=replace(report.device, **fields))


def with_service(report, **fields):
    return replace(report, services=(replace(report.services[0], **fields),))


def test_a_device_like_the_measured_one_passes_without_a_word(standard, report):
    verdict = judge(standard, seen(report, 110))
    assert (verdict.passed, verdict.causes, verdict.notes) == (True, (), ())


def test_a_slower_device_fails_even_within_the_targets(standard, report):
    verdict = judge(standard, seen(report, 300))
    assert verdict.reasons == ("TTFB is 3.0 times the measured run's: 300 ms against 100 ms.",)
    assert verdict.causes == ()


CIRCUMSTANCES = {
    "another power mode": lambda report: with_device(report, sensors=Reading(power_mode="7W")),
    "other hardware": lambda report: with_device(report, hardware="Raspberry Pi 5"),
    "another engine version": lambda report: with_service(report, engine_version="2"),
    "throttling": lambda report: with_device(report, throttled_readings=1),
    "other traffic": lambda report: replace(report, taken_requests=3),
    "restarted": lambda report: with_service(report, restarts=1),
}


@pytest.mark.parametrize("cause", CIRCUMSTANCES)
def test_a_circumstance_explains_a_slow_device_and_is_only_noted_of_a_fast_one(standard, report, cause):
    after = CIRCUMSTANCES[cause](report)
    slow = judge(standard, seen(report, 300, after))
    fast = judge(standard, seen(report, 100, after))
    assert slow.causes == (cause,)
    assert fast.passed
    assert [f"Likely cause: {note}" for note in fast.notes] == [slow.reasons[-1]]


def test_other_programs_explain_a_slow_device(standard, report, monkeypatch):
    monkeypatch.delenv("EDGE_TUNER_TEST_BUSY_SHARE", raising=False)
    assert judge(standard, seen(with_device(report, sensors=Reading(cpu_load=0.6)), 300)).causes == ("busy",)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"model": ReportedModel(id="qwen", file=FILE, fingerprint="theirs")}, "has other weights"),
        ({"model": ReportedModel(id="small", file="small.gguf")}, f"It serves small.gguf, not {FILE}."),
        ({"engine": "simulated"}, "simulated"),
    ],
)
def test_another_model_fails_however_fast_it_is(standard, report, change, words):
    verdict = judge(standard, seen(with_service(report, **change), 50))
    assert verdict.causes == ("another model",)
    assert words in verdict.reasons[0]


def test_another_deployment_fails_however_fast_it_is(standard, report):
    other = replace(report, deployment=DeploymentIdentity(standard.name, "0123"))
    assert judge(standard, seen(other, 50)).causes == ("another deployment",)


@pytest.mark.parametrize(
    ("listed", "passes", "notes"),
    [
        (f"/models/{FILE}", True, 1),
        ("/models/small.gguf", False, 1),
        ("acme/tiny", False, 1),
        ("llm", True, 2),
    ],
)
def test_a_bare_engine_is_judged_by_the_name_that_it_lists(standard, listed, passes, notes):
    verdict = judge(standard, seen(None, 100, served_models={"": listed}))
    assert (verdict.passed, len(verdict.notes)) == (passes, notes)


def test_a_device_that_passes_above_the_tolerance_is_noted(standard, report):
    verdict = judge(standard, seen(report, 146))
    assert verdict.passed
    assert verdict.notes[0].startswith("TTFB is 1.46 times the measured run's, which may be noise.")
    assert judge(standard, seen(report, 130)).notes == ()


def test_a_round_trip_is_allowed_for_up_to_a_limit(standard, report):
    assert judge(standard, seen(report, 220, round_trip_ms=120)).passed
    assert judge(standard, seen(report, 400, round_trip_ms=300)).causes == ("slow network",)


def test_targets_that_the_run_missed_too_are_named_as_the_cause(standard, report):
    project = replace(standard.checks.project, targets=Targets(ttfb_ms=50, tpot_ms=9000))
    strict = dataclasses.replace(standard, checks=replace(standard.checks, project=project))
    verdict = judge(strict, seen(report, 100))
    assert verdict.reasons[0] == (
        "12 of 12 requests missed the targets (TTFB 50 ms, TPOT 9,000 ms). TTFB reached 100 ms."
    )
    assert verdict.causes == ("targets too strict",)


def with_records(replay, **fields):
    return replace(replay, records={"": [replace(record, **fields) for record in replay.records[""]]})


def without_run(standard):
    return dataclasses.replace(standard, checks=replace(standard.checks, measured=None))


@pytest.mark.parametrize("skimping", [{"prompt_cut": True}, {"output_tokens": 1}])
def test_an_engine_that_does_less_work_than_the_measured_one_fails_however_fast_it_is(
    standard, report, skimping
):
    replay = with_records(seen(report, 50), **skimping)
    assert judge(standard, replay).causes == ("less work",)
    alike = replace(standard.checks.measured, records=replay.records)
    for lenient in (
        without_run(standard),
        dataclasses.replace(standard, checks=replace(standard.checks, measured=alike)),
    ):
        verdict = judge(lenient, replay)
        assert verdict.passed
        assert "may look faster" in verdict.notes[0]


def test_a_context_may_be_as_small_as_the_plans(standard, report):
    planned = standard.deployment.services[""].plan.first_stage.max_model_len
    for context, causes in ((planned, ()), (planned - 1, ("smaller context",))):
        assert judge(without_run(standard), seen(report, 50, fitted_to_tokens={"": context})).causes == causes


def test_hardware_that_a_gateway_cannot_see_is_not_called_other(standard, report):
    assert judge(standard, seen(report, 100, with_device(report, hardware=""))).notes == ()


def test_the_table_names_the_likeliest_cause_and_counts_the_others(standard, report):
    after = with_device(report, sensors=Reading(power_mode="7W"), hardware="Other", throttled_readings=1)
    assert table_row(standard, judge(standard, seen(report, 300, after)))[-1] == "another power mode +2"


def test_the_description_warns_of_a_disturbed_run_and_knows_a_load_by_its_duration(standard):
    checks = standard.checks
    timed = replace(checks.project, workload=Load(mode="concurrency", duration_s=30))
    changed = replace(checks, project=timed, measured=replace(checks.measured, disturbed=True))
    for words in ("slow devices may pass", "s at most"):
        assert words in dataclasses.replace(standard, checks=changed).description
        assert words not in standard.description
