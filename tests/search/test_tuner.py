import math
import signal
from functools import cache
from pathlib import Path

import pytest
from msgspec.structs import replace

from edge_tuner.app.runs.orders import planned_order
from edge_tuner.app.tuning.readiness import why_not_tuned
from edge_tuner.app.tuning.tuning import changes_to_apply
from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.schema.plan.speeds import Speeds
from edge_tuner.schema.run.records import RequestRecord
from edge_tuner.schema.run.trials import CURRENT
from edge_tuner.search.capacity import measure_capacity, predicted_capacity, with_answer
from edge_tuner.search.goals import GOALS, figures_of, holds
from edge_tuner.search.rig import StoppedError
from edge_tuner.search.tuner.chunks import propose_chunks
from edge_tuner.search.tuner.findings import pareto_front
from edge_tuner.search.tuner.scores import runs_of
from edge_tuner.search.wording import finalist_rows, verdict_lines
from edge_tuner.storage.projects import read_project
from edge_tuner.storage.tunings import read_tuning, stored_tunings
from tests.support.builders import SPEECH, cpu_device, setup_for
from tests.support.processes import cli, cli_json, start_cli, wait_for
from tests.support.virtual_rig import VirtualRig, speeds_of

BUSY = {"rate": 2.5, "requests": 40, "hold": "enforce_eager_stage0"}


def rig_for(speeds=None, noise=0.0, seed=0, **values):
    return VirtualRig(setup_for(cpu_device(), **BUSY | values), speeds or speeds_of(), noise, seed)


@cache
def plain_tuning():
    """Several tests start from the same tuning, which takes seconds to simulate."""
    return rig_for().tune()


def winner_of(record):
    return record.candidates[record.finding.winner]


def test_a_gain_is_confirmed_by_fresh_interleaved_runs_on_the_same_requests():
    rig = rig_for(noise=0.02)
    record = rig.tune(learns=True)
    finding = record.finding
    confirming = [trial.candidate for trial in record.trials if trial.confirming]
    assert finding.outcome == "gain"
    assert 0.5 < finding.interval[0] < finding.gain < finding.interval[1] < 1
    assert confirming == [finding.winner, CURRENT, CURRENT, finding.winner, finding.winner, CURRENT]
    assert len({arrangement.project.workload for arrangement in rig.measured}) == 1
    assert rig.starts < len(record.trials) < len(record.candidates) / 3
    assert changes_to_apply(record) == winner_of(record).changes != {}
    assert "95% interval" in finding.text
    assert rig.now <= 15 * 60
    assert rig.told[-1].left_s < rig.told[1].left_s


def test_it_finds_the_best_of_an_exhaustive_grid():
    rig = rig_for()
    record = rig.tune()
    grid = [
        rig.arrange({"engines": engines, "max_num_seqs": seqs})
        for engines in (1, 2, 4)
        for seqs in (1, 2, 4, 8, 16)
    ]
    best_ms = min(rig.measure(arrangement.with_load(record.load)).summary.ttfb_ms.p95 for arrangement in grid)
    assert runs_of(record, record.finding.winner)[0].ttfb_p95_ms <= 1.02 * best_ms


def test_under_a_light_load_the_answer_is_one_engine_as_it_is():
    record = rig_for(rate=0.05, arrival="constant", budget_min=120.0).tune()
    assert (record.finding.outcome, changes_to_apply(record)) == ("keep", {})
    assert record.finding.text.startswith("Keep 1 engine, as it is")


def test_noise_alone_is_seldom_taken_for_a_gain_and_causes_repeats():
    """Every real run is of the current settings, whatever the simulation promises."""
    records = []
    for seed in range(10):
        rig = rig_for(noise=0.03, seed=seed, requests=20, hold="enforce_eager_stage0 admission cores policy")
        real = rig.measure
        current = rig.arrange({})
        rig.measure = lambda arrangement, real=real, current=current: real(
            current.with_load(arrangement.project.workload)
        )
        records.append(rig.tune())
    assert [record.finding.outcome for record in records].count("gain") <= 1
    assert any(len(runs_of(record, CURRENT, confirming=False)) > 1 for record in records)
    assert any("within the noise" in record.finding.text for record in records)


def test_a_candidate_that_crashes_is_recorded_and_skipped():
    doomed = winner_of(plain_tuning()).changes
    rig = rig_for()
    rig.truth = lambda arrangement: None if arrangement.changes == doomed else rig.speeds
    record = rig.tune()
    assert record.finding.outcome == "gain"
    assert winner_of(record).changes != doomed
    assert [row[-1] for row in finalist_rows(record)].count("Failed: It crashed.") == 1


def test_a_winner_that_crashes_when_it_is_confirmed_gives_way_to_the_next():
    doomed = winner_of(plain_tuning()).changes
    rig = rig_for()
    rig.truth = lambda arrangement: (
        None if arrangement.changes == doomed and "Confirming" in rig.told[-1].text else rig.speeds
    )
    record = rig.tune()
    assert (record.finding.outcome, winner_of(record).changes != doomed) == ("gain", True)


def test_crashes_are_not_counted_as_comparisons_nor_taken_for_overload():
    rig = rig_for()
    kept = []
    rig.truth = lambda arrangement: None if arrangement.changes else rig.speeds
    record = rig.tune()
    assert f"0 others measured). {len(record.finalists)} more failed to run" in record.finding.text
    rig.truth = lambda _: None
    with pytest.raises(EdgeTunerError, match=r"No set-up could be run\. It crashed"):
        rig.tune(keep=kept.append)
    assert rig_for().tune(kept[-1]).finding.outcome == "gain"


def test_a_trial_that_is_longer_than_the_budget_is_not_begun():
    rig = rig_for(rate=0.05, arrival="constant", budget_min=2.0)
    assert "A trial takes about 6 min" in " ".join(verdict_lines(rig.tune()))
    assert not rig.measured


def test_nothing_wins_by_shedding_requests():
    rig = rig_for()
    shedding, plain = (
        rig.measure(rig.arrange(changes)).summary for changes in ({"max_inflight": 1, "queue_size": 0}, {})
    )
    assert shedding.ttfb_ms.p95 < plain.ttfb_ms.p95 / 10
    for goal in GOALS.values():
        assert not goal.beats(
            *(figures_of(summary, rig.arrange({}), real=False) for summary in (shedding, plain))
        )
    record = rig_for(queue_size=0).tune()
    assert {run.lost for run in runs_of(record, record.finding.winner)} == {0}


def test_arrangements_share_engines_unless_what_is_started_differs():
    rig = rig_for()
    identity = rig.arrange({}).identity
    assert identity == (planned_order(setup_for(cpu_device(), **BUSY)).identity,)
    assert rig.arrange({"policy": "round_robin", "rate": 9.0}).identity == identity
    for changes in ({"engines": 2}, {"max_num_seqs": 7}, {"max_num_batched_tokens": 128}):
        assert rig.arrange(changes).identity != identity


def test_held_settings_are_left_alone():
    record = rig_for(hold="max_num_seqs, admission,enforce_eager_stage0").tune()
    changed = {key for candidate in record.candidates for key in candidate.changes}
    assert {"engines", "policy", "max_num_batched_tokens", "max_cpus", "cpu_share_engine0"} <= changed
    assert changed.isdisjoint(
        {"max_num_seqs", "max_awaiting", "max_inflight_per_engine", "enforce_eager_stage0"}
    )


def test_the_prefix_cache_is_searched_where_prompts_share():
    record = rig_for(
        prefix_tokens=1024,
        prefixes=6,
        rate=0.3,
        max_num_seqs=1,
        hold="max_num_seqs enforce_eager_stage0",
        budget_min=60.0,
        requests=200,
    ).tune()
    assert any("prefix_cache_bytes" in candidate.changes for candidate in record.candidates)


def test_graph_mode_is_measured_since_it_cannot_be_predicted():
    rig = rig_for(hold="", budget_min=30.0)
    rig.truth = lambda arrangement: rig.speeds.scaled(
        1 if arrangement.plan.first_stage.enforce_eager else 0.5
    )
    winner = winner_of(rig.tune())
    assert (winner.changes["enforce_eager_stage0"], winner.predicted) == (False, None)


def test_least_memory_stays_within_the_targets():
    record = rig_for(goal="memory", max_num_seqs=32, rate=1.0, ttfb_ms=700.0).tune()
    ours, theirs = (runs_of(record, index)[-1] for index in (record.finding.winner, CURRENT))
    assert holds(ours)
    assert ours.memory_bytes < 0.8 * theirs.memory_bytes
    assert 1 < winner_of(record).changes["max_num_seqs"] < 8


def test_most_load_is_confirmed_at_a_load_that_only_the_winner_holds():
    record = rig_for(goal="load", rate=0.2, ttfb_ms=1000.0).tune()
    ours, theirs = (runs_of(record, index)[-1] for index in (record.finding.winner, CURRENT))
    assert (holds(ours), holds(theirs), record.load.speed > 4) == (True, False, True)
    assert record.finding.gain == pytest.approx(ours.attainment - theirs.attainment)
    assert "points higher" in record.finding.text
    assert "times what the current settings hold" in record.remarks[0]


def test_targets_that_no_load_of_the_trial_breaks_are_not_taken_for_a_limit():
    assert "limit is not found" in rig_for(goal="load", ttfb_ms=99_000.0).tune().remarks[0]


def test_where_nothing_meets_the_targets_it_says_so():
    finding = rig_for(goal="memory", ttfb_ms=1.0).tune().finding
    assert (finding.outcome, "loosen the targets" in finding.text) == ("none", True)


@pytest.mark.parametrize(
    ("values", "is_refused"),
    [
        ({"tpot_ms": 50.0}, False),
        ({}, True),  # the default RTF and underrun targets say nothing about chat
        ({"model": SPEECH}, False),
        ({"model": SPEECH, "rtf": 0.0, "underrun_ms": 0.0, "tpot_ms": 50.0}, True),
    ],
)
def test_a_goal_that_needs_targets_counts_only_those_of_the_task(values, is_refused):
    setup = setup_for(cpu_device(), goal="load", ttfb_ms=0.0, **values)
    assert ("at least one target" in why_not_tuned(setup)) == is_refused


def test_the_class_rules_are_beaten_by_fitted_plans():
    assert winner_of(rig_for(rules="class").tune()).changes["rules"] == "fit"


@pytest.mark.parametrize("trials", [0, 1, 3, 5, 6])
def test_a_stopped_tuning_resumes_without_repeating_what_it_has(trials):
    whole = plain_tuning()
    rig = rig_for()
    kept = []

    def keep(record):
        kept.append(record)
        if len(record.trials) >= trials:
            rig.stop.set()

    with pytest.raises(StoppedError):
        rig.tune(keep=keep)
    later = rig_for()
    assert later.tune(kept[-1]).finding == whole.finding
    assert len(later.measured) <= len(whole.trials) - trials + 1


def test_a_budget_that_runs_out_claims_nothing_and_can_be_resumed():
    rig = rig_for(budget_min=1.5)
    record = rig.tune()
    assert (record.finding, changes_to_apply(record), rig.now <= 100) == (None, {}, True)
    assert rig_for().tune(record).finding.outcome == "gain"


def test_a_hot_device_is_left_to_cool_between_trials():
    rig = rig_for(budget_min=60.0)
    began_at = []
    rig.celsius = 45
    measure = rig.measure
    pause = rig.pause

    def heating(arrangement):
        began_at.append(rig.celsius)
        rig.celsius += 30
        return measure(arrangement)

    def cooling(seconds=0):
        rig.celsius -= seconds
        pause(seconds)

    rig.measure = heating
    rig.pause = cooling
    rig.tune()
    assert max(began_at) == 60
    assert "Cooling from 75 to 60 °C" in [status.text for status in rig.told]


def test_the_front_has_those_that_nothing_beats_on_both_counts():
    assert pareto_front([(3, 1), (1, 5), (2, 6), (1, 7), (2, 2)]) == [1, 4, 0]


def spoken(pace_ms, underrun_ms=0.0):
    times = {"first_output_s": 1, "last_output_s": 1 + 50 * pace_ms / 1000, "underrun_ms": underrun_ms}
    return RequestRecord(
        id=0, state="completed", arrival_s=0, input_tokens=9, asked_tokens=0, output_tokens=52, **times
    )


def test_chunks_follow_the_pace_of_frames():
    quick, near = (
        propose_chunks([spoken(pace), spoken(pace), spoken(pace + 4)], 2).changes for pace in (10, 60)
    )
    assert quick["chunk_min_frames"] == 2 < near["chunk_min_frames"] == 6
    gappy = propose_chunks([spoken(10, 300)], 2).changes
    assert gappy["chunk_safety_margin_ms"] == 300 > quick["chunk_safety_margin_ms"]
    slow = propose_chunks([spoken(90)], 2)
    assert (slow.changes, "slower than playback" in slow.text) == ({}, True)


def test_a_speech_tuning_searches_the_stage_split_and_proposes_chunks():
    values = BUSY | {"input_tokens": 12, "rate": 0.5, "requests": 20}
    record = VirtualRig(setup_for(cpu_device(8), SPEECH, **values), Speeds()).tune()
    assert any("cpu_share_stage0" in candidate.changes for candidate in record.candidates)
    assert {"chunk_min_frames", "chunk_safety_margin_ms"} <= changes_to_apply(record).keys()


@pytest.mark.parametrize("factor", [0.3, 1, 2.5, 50])
def test_capacity_is_the_measured_knee_even_where_the_prediction_is_off(factor):
    rig = rig_for(max_num_seqs=32, ttfb_ms=1000.0)
    current = rig.arrange({})
    speeds = rig.speeds
    rig.speeds = speeds.scaled(factor)
    found = with_answer(
        measure_capacity(rig, current, predicted_capacity(rig, current, {"": speeds}), lambda _: None, 1e9)
    )
    held = {point.users: holds(point.figures) for point in found.measured}
    assert (held.get(found.users, True), held[found.users + 1]) == (True, False)
    assert len(held) <= 2 * math.log2(found.users + 2) + 2
    assert found.text.startswith(
        "Measured: it holds" if factor < 50 else "Measured: it does not hold even one"
    )


QUICK = ("--requests", 12, "--rate", 100, "--input-tokens", 8, "--output-tokens", 12, "--hold", "engines")


def test_the_command_is_stopped_resumes_and_applies_only_what_it_tuned(tmp_path):
    (project := tmp_path / "my.yaml").write_text(
        "class_table: {x86_cpu: {max_num_seqs: 1}, arm64_cpu: {max_num_seqs: 1}}"
    )
    arguments = (
        "tune",
        project,
        *QUICK,
        "--hold",
        "admission",
        "--hold",
        "cores",
        "--hold",
        "max_num_batched_tokens",
    )
    assert "none to resume" in cli(*arguments, "--resume", status=2).stderr
    with start_cli(*arguments, "--apply") as process:
        wait_for(lambda: any(record.trials for _, record in stored_tunings()))
        process.send_signal(signal.SIGINT)
        assert "--resume" in process.communicate()[1]
    assert process.returncode == 130
    before = read_project(project)
    found = cli_json(*arguments, "--resume", "--apply", "--budget", "20m")
    assert (found["simulated"], found["finished"], len(list(stored_tunings()))) == (True, True, 1)
    after = read_project(project)
    assert (after != before) == found["applied"] == (found["outcome"] == "gain")
    assert replace(after, class_table=before.class_table) == before
    assert "measured no set-up 99" in cli(*arguments, "--take", 99, status=2).stderr
    cli(*arguments, "--take", 0)
    assert read_project(project) == before
    taken = cli_json(*arguments, "--take", 1)
    assert taken["changes"] == found["candidates"][1]["changes"] != {}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("--goal", "speed"), "one of ttfb, load, memory"),
        (("--budget", "soon"), "such as 90s"),
        (("--hold", "engins"), "Did you mean engines"),
        (("--apply",), "needs a project file"),
        (("--take", "1"), "--take needs a project file"),
        (("--goal", "load", "--target", "ttfb_ms=0"), "at least one target"),
        (("--endpoint", "http://127.0.0.1:1"), "nothing to tune"),
    ],
)
def test_a_tuning_that_cannot_be_done_says_why(arguments, words):
    assert words in cli("tune", *arguments, status=2).stderr


def test_another_device_has_a_predicted_capacity_and_no_measured_one():
    found = cli_json("capacity", "--device", "orin-nano", "--model", "qwen3-0.6b")
    assert (found["measured"], found["text"][:17]) == ([], "Predicted roughly")
    assert 0 < found["users"] < found["predicted"][-1]["users"]


def test_a_tuning_of_format_1_still_opens_and_goes_on():
    record = read_tuning(Path(__file__).parents[1] / "data/tuning-format-1")
    assert (len(record.trials), record.finding) == (2, None)
    assert rig_for(hold=record.project.search.hold).tune(record).finding.outcome == "gain"


@pytest.mark.parametrize("rate", [1.5, 2.5])
def test_the_pick_has_room_for_an_engine_that_is_slower_than_its_calibration(rate):
    rig = rig_for(rate=rate, engines=1, hold="enforce_eager_stage0 engines max_num_batched_tokens admission")
    rig.truth = lambda _: rig.speeds.scaled(1.25)
    record = rig.tune()
    roomy = rig.arrange({"max_num_seqs": 32}).with_load(record.load)
    assert (
        runs_of(record, record.finding.winner)[0].ttfb_p95_ms <= 1.02 * rig.measure(roomy).summary.ttfb_ms.p95
    )
