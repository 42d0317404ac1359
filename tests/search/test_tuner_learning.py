"""The tuner on engines that are not as they were calibrated, and whose runs are noisy."""

from collections import Counter

import pytest
from msgspec.structs import replace

from edge_tuner.app.project.services.setup import planned_with
from edge_tuner.app.tuning.tuning import applied, engine_names, measured_numbers, number_in_use
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.project.search import Search
from edge_tuner.schema.run.trials import CURRENT
from edge_tuner.search.goals import figures_of, holds
from edge_tuner.search.tuner.measuring.runner import BUSY_TRIALS
from edge_tuner.search.tuner.scores import runs_of
from edge_tuner.search.tuner.standings import Standings, disagreements
from edge_tuner.search.wording import finalist_header, tuning_json, verdict_lines
from tests.search.test_speech_search import assistant, assistant_rig, flat
from tests.support.builders import cpu_device, setup_for
from tests.support.virtual_rig import VirtualRig, speeds_of

HELD = "enforce_eager_stage0 speculation admission policy cores"
LOAD = {"rate": 1.0, "requests": 20, "hold": HELD}


def rig_for(truth=None, noise=0.0, seed=0, **values):
    rig = VirtualRig(setup_for(cpu_device(), **LOAD | values), speeds_of(), noise, seed)
    if truth:
        rig.truth = lambda arrangement: truth(arrangement, rig.speeds)
    return rig


def slower(factor):
    return lambda _, speeds: speeds.scaled(factor)


def verdict_of(record):
    return " ".join(verdict_lines(record))


def winner_of(record):
    return record.candidates[record.finding.winner].changes


@pytest.mark.parametrize("is_busy", [False, True])
def test_the_verdict_says_once_that_trials_ran_on_a_busy_machine(is_busy):
    rig = rig_for()
    measure = rig.measure

    def measure_beside_other_programs(arrangement):
        measured = measure(arrangement)
        return measured._replace(summary=replace(measured.summary, busy_machine=is_busy))

    rig.measure = measure_beside_other_programs
    assert verdict_lines(rig.tune()).count(BUSY_TRIALS) == is_busy


def test_a_wide_gap_is_told_and_the_budget_goes_to_measuring():
    """All that the simulation prefers is slow in truth. Only a set-up that it passes over is quick."""

    def truth(arrangement, speeds):
        if arrangement.changes.get("max_num_batched_tokens") == 64:
            return speeds
        return speeds.scaled(4 if arrangement.changes else 2.5)

    rig = rig_for(truth, noise=0.05, max_num_seqs=4, engines=1, budget_min=30.0, hold=f"{HELD} engines")
    record = rig.tune(learns=True)
    widest = disagreements(record)[0]
    assert widest.measured_ms > 10 * widest.predicted_ms
    assert "Prediction and measurement disagree" in verdict_of(record)
    assert (record.finding.outcome, winner_of(record)["max_num_batched_tokens"]) == ("gain", 64)
    assert rig.now <= 30 * 60


def test_each_trial_improves_the_next_prediction_and_the_search_follows():
    record = rig_for(slower(2), engines=1, budget_min=7.0, hold=f"{HELD} engines").tune(learns=True)
    errors = [abs(trial.predicted.ttfb_p95_ms / trial.figures.ttfb_p95_ms - 1) for trial in record.trials]
    assert errors[0] > 0.5
    assert errors[-1] < 0.15
    calibrated = rig_for(engines=1, budget_min=7.0, hold=f"{HELD} engines").tune()
    second_trials = [own.candidates[own.trials[1].candidate] for own in (record, calibrated)]
    assert second_trials[0].changes["max_num_seqs"] > second_trials[1].changes["max_num_seqs"]


def test_a_better_set_up_survives_one_unlucky_trial():
    def truth(arrangement, speeds):
        is_first_run = [own.changes for own in rig.measured].count(arrangement.changes) == 1
        return speeds.scaled(1.3 if is_first_run else 0.75) if arrangement.changes else speeds

    rig = rig_for(
        truth, rate=0.3, max_num_seqs=8, budget_min=60.0, hold=f"{HELD} engines".replace("speculation", "")
    )
    record = rig.tune()
    first_ms = runs_of(record, record.finding.winner)[0].ttfb_p95_ms
    assert record.finding.outcome == "gain"
    assert first_ms > runs_of(record, CURRENT)[0].ttfb_p95_ms


def test_keep_never_rests_on_single_trials_while_there_is_time():
    record = rig_for(lambda arrangement, speeds: speeds.scaled(3 if arrangement.changes else 1)).tune()
    runs = Counter(trial.candidate for trial in record.trials)
    runner_up = Standings(record).with_scores()[1]
    assert record.finding.outcome == "keep"
    assert min(runs[CURRENT], runs[runner_up]) >= 2


def test_a_set_up_that_just_misses_the_targets_once_is_tried_again():
    rig = rig_for(goal="memory", max_num_seqs=32, ttfb_ms=700.0, hold=f"{HELD} engines")
    measure = rig.measure

    def unlucky_at_first(arrangement):
        is_new = all(own.changes != arrangement.changes for own in rig.measured)
        measured = measure(arrangement)
        if is_new and arrangement.changes:
            return measured._replace(summary=replace(measured.summary, attainment=0.9))
        return measured

    rig.measure = unlucky_at_first
    assert rig.tune().finding.outcome == "gain"


def test_the_advice_for_a_missed_target_does_meet_it():
    rig = rig_for(
        slower(1.6), rate=2.0, arrival="constant", ttfb_ms=400.0, hold=f"{HELD} engines max_num_seqs"
    )
    record = rig.tune()
    best = rig.arrange(winner_of(record))

    def holds_with(load_share=1, factor=1):
        rig.truth = lambda _: rig.speeds.scaled(1.6 * factor)
        load = replace(record.load, speed=load_share)
        return holds(figures_of(rig.measure(best.with_load(load)).summary, best, real=False))

    relief = record.relief
    assert [holds_with(load_share=relief.load_share * more) for more in (0.95, 1.3)] == [True, False]
    assert [holds_with(factor=relief.step_time_share * more) for more in (0.95, 1.3)] == [True, False]
    assert "less load than the trials had, or with a smaller model" in verdict_of(record)
    assert tuning_json(record)["meets_targets"] is False


def test_less_load_is_not_advised_where_one_request_alone_is_too_slow():
    record = rig_for(ttfb_ms=100.0, hold=f"{HELD} engines").tune()
    assert "still misses the targets" in verdict_of(record)
    assert "Less load alone would not" in verdict_of(record)


def test_any_measured_set_up_can_be_applied_in_place_of_another():
    setup = setup_for(cpu_device(), **LOAD | {"ttfb_ms": 2000.0})
    record = replace(VirtualRig(setup, speeds_of()).tune(), engine=setup.engine_name)
    assert (record.relief, disagreements(record), tuning_json(record)["meets_targets"]) == (None, [], True)
    assert "Measured\np95 TTFB" in finalist_header(record)
    assert len(measured_numbers(record)) > 2
    for number in reversed(measured_numbers(record)):
        setup = planned_with(setup, applied(record, setup, number))
        assert number_in_use(record, setup) == number
    assert setup.project == record.project
    with pytest.raises(BadInputError, match="measured no set-up 99"):
        applied(record, setup, 99)


def test_a_pipeline_that_is_slower_than_its_calibration_says_so():
    setup = assistant(search=Search(budget_min=9, hold="engines admission speculation kv_dtype max_cpus"))
    rig = assistant_rig(setup)
    rig.truth = lambda _: rig.speeds | {"stt": flat(3.0)}
    record = rig.tune(learns=True)
    assert "p95 voice to voice was predicted at" in verdict_of(record)
    assert "with smaller models" in verdict_of(record)
    record = replace(record, engine=engine_names(setup))
    assert any("core_sharing" in record.candidates[trial.candidate].changes for trial in record.trials)
    for number in reversed(measured_numbers(record)):
        setup = planned_with(setup, applied(record, setup, number))
        assert number_in_use(record, setup) == number


@pytest.mark.parametrize("seed", range(4))
def test_screening_leaves_time_to_confirm_although_runs_vary(seed):
    rig = rig_for(slower(1.5), noise=0.1, seed=seed, budget_min=7.0, hold=f"{HELD} engines")
    assert rig.tune().finding
    assert 5 * 60 < rig.now <= 7 * 60
