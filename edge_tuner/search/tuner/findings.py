"""What a tuning's trials show."""

import math
import re
from collections.abc import Callable, Sequence
from pathlib import PurePath
from statistics import fmean
from typing import NamedTuple

from edge_tuner.kinds.settings import ALL_TUNABLES
from edge_tuner.results.comparisons.noise import mean_interval
from edge_tuner.schema.run.trials import CURRENT, MODEL_KEY, Candidate, Finding, TuningRecord
from edge_tuner.schema.units import count_of, format_bytes, format_ms
from edge_tuner.search.goals import NOTABLE_GAIN, Goal, latency_name
from edge_tuner.search.tuner.scores import Runs, goal_of, mean_of, mean_score, runs_of
from edge_tuner.search.tuner.standings import Standings

_NOTABLE_LOSS = 0.1  # a winner that makes another figure worse by more than this share says so


class _Gain(NamedTuple):
    """How much better the challenger was than the current settings, with the 95% interval of that."""

    mean: float
    low: float
    high: float


def title_of(candidate: Candidate) -> str:
    """Returns a candidate's changes in words."""
    changes = [_change_in_words(key, value) for key, value in candidate.changes.items()]
    return ", ".join(changes) or "Current settings"


def _change_in_words(key: str, value: bool | float | str) -> str:
    service, _, own_key = key.rpartition(".")
    if own_key == "engines":
        return count_of(int(value), f"{service} engine".strip())
    if own_key == MODEL_KEY:
        return f"{service} model {PurePath(str(value)).name}".strip()
    tunable = ALL_TUNABLES[own_key]
    if own_key == "draft_model":
        words = f"{tunable.label.lower()} {PurePath(str(value)).name}"
    else:
        words = f"{tunable.label} {tunable.show(value)}".lower()
        words = re.sub(r"\b(kv|cpu|gpu)\b", lambda short: short[0].upper(), words)
        words = words.replace("gib", "GiB").replace("mib", "MiB")
    return f"{service} {words}".strip()


def _show_score(goal: Goal, score: float) -> str:
    return goal.show(1 / score if goal.higher_is_better else score)


def _why_ruled_out(runs: Runs) -> str:
    if not all(runs):
        return "failed to run"
    return "lost requests" if any(run and run.lost for run in runs) else "missed the targets"


def without_challenger(record: TuningRecord) -> Finding:
    """Returns the finding of a tuning in which no finalist did better than the current settings."""
    goal = goal_of(record)
    runs = runs_of(record, CURRENT)
    standings = Standings(record)
    score = standings.score(CURRENT)
    tried = {trial.candidate for trial in record.trials} - {CURRENT}
    crashed = {index for index in tried if not all(runs_of(record, index))}
    simulated = count_of(len(record.candidates), "set-up")
    compared = f"{simulated} simulated, and {len(tried - crashed)} others measured"
    unknown = f" {len(crashed)} more failed to run, and might have been better." if crashed else ""
    unknown += _left_open(record, standings)
    if math.isinf(score):
        return Finding(
            outcome="none",
            text=f"No set-up holds this load: the current settings {_why_ruled_out(runs)}, and so did every "
            f"other that could ({compared}). Lower the load, loosen the targets, or try a smaller model."
            f"{unknown}",
        )
    engines = count_of(record.candidates[CURRENT].engines, "engine")
    kept = "the set-up" if record.project.services else f"{engines},"
    return Finding(
        outcome="keep",
        text=f"Keep {kept} as it is: {goal.figure} is {_show_score(goal, score)}, "
        f"and no other set-up did better ({compared}).{unknown}",
    )


def _left_open(record: TuningRecord, standings: Standings) -> str:
    """Returns a sentence, with a space before it, on the finalists that the trials have not ruled out."""
    unmeasured = [index for index in record.finalists if not runs_of(record, index)]
    doubts = []
    if unmeasured:
        doubts.append(f"there was no time to measure {count_of(len(unmeasured), 'set-up')}")
    if rivals := standings.open_rivals():
        doubts.append(f"noise could hide a gain in {count_of(len(rivals), 'set-up')}")
    return f" However, {' and '.join(doubts)}." if doubts else ""


def from_pairs(record: TuningRecord) -> Finding:
    """Returns the finding of a tuning whose challenger has been run in pairs with the current settings.

    Only those confirming runs count. The earlier ones chose the challenger, and so they flatter it.
    """
    assert record.challenger is not None
    duel = _Duel(
        goal=goal_of(record),
        latency_name=latency_name(record.task),
        challenger=record.challenger,
        title=title_of(record.candidates[record.challenger]),
        challenger_runs=runs_of(record, record.challenger, confirming=True),
        current_runs=runs_of(record, CURRENT, confirming=True),
    )
    if math.isinf(mean_score(duel.goal, duel.current_runs)):
        return _current_was_ruled_out(duel)
    return _compare_scores(duel)


class _Duel(NamedTuple):
    """The confirming runs of both sides, pair by pair."""

    goal: Goal
    latency_name: str
    challenger: int
    title: str  # of the challenger
    challenger_runs: Runs
    current_runs: Runs

    @property
    def keep_opening(self) -> str:
        return f"Keep the current settings. The best other set-up ({self.title})"

    @property
    def method(self) -> str:
        return f"{len(self.challenger_runs)} fresh pairs of runs"

    def show_mean(self, runs: Runs) -> str:
        return _show_score(self.goal, mean_score(self.goal, runs))


def _current_was_ruled_out(duel: _Duel) -> Finding:
    ruled_out = [run for run in duel.current_runs if math.isinf(duel.goal.score(run))]
    failure = f"{_why_ruled_out(duel.current_runs)} in {len(ruled_out)} of {duel.method}"
    if len(ruled_out) < len(duel.current_runs):
        text = f"{duel.keep_opening} held the load and they {failure}: too few to be sure."
        return Finding(outcome="keep", text=text)
    held = f"It held the load, with {duel.goal.figure} at {duel.show_mean(duel.challenger_runs)}"
    text = f"Change to {duel.title}. {held}, and the current settings {failure}."
    return Finding(outcome="gain", text=text, winner=duel.challenger)


def _compare_scores(duel: _Duel) -> Finding:
    goal = duel.goal
    gain = _gain_of(duel)
    amount = _show_gain(goal, gain.mean)
    figures = f"{duel.show_mean(duel.challenger_runs)} against {duel.show_mean(duel.current_runs)}"
    interval = (
        f"95% interval {_show_gain(goal, gain.low)} to {_show_gain(goal, gain.high)}, from {duel.method}"
    )
    if objection := _objection_to(gain):
        text = (
            f"{duel.keep_opening} {objection}: {goal.figure} is {figures}, a gain of {amount} ({interval})."
        )
        return Finding(outcome="keep", text=text, gain=gain.mean, interval=(gain.low, gain.high))
    direction = "higher" if goal.higher_is_better else "lower"
    text = f"Change to {duel.title}: {goal.figure} is {amount} {direction}, {figures} ({interval})."
    text += _trade_offs(duel)
    return Finding(
        outcome="gain", text=text, winner=duel.challenger, gain=gain.mean, interval=(gain.low, gain.high)
    )


def _objection_to(gain: _Gain) -> str:
    """Returns why a gain is no reason to change, or nothing if it is one."""
    if gain.high < 0:
        return "was worse"
    if gain.low <= 0:
        return "is within the noise"
    if gain.mean < NOTABLE_GAIN:
        return "gains too little"
    return ""


def _show_gain(goal: Goal, gain: float) -> str:
    unit = " points" if goal.higher_is_better else "%"
    return f"{round(100 * gain)}{unit}".replace("-", "−")


def _gain_of(duel: _Duel) -> _Gain:
    """Returns the gain over all pairs. Shares are subtracted, since their ratio explodes under overload."""
    goal = duel.goal
    run_pairs = zip(duel.challenger_runs, duel.current_runs, strict=True)
    score_pairs = [(goal.score(challenger), goal.score(current)) for challenger, current in run_pairs]
    if goal.higher_is_better:
        differences = [1 / challenger - 1 / current for challenger, current in score_pairs]
        low, high = (max(-1, min(1, bound)) for bound in mean_interval(differences))
        return _Gain(fmean(differences), low, high)
    log_ratios = [math.log(challenger / current) for challenger, current in score_pairs]
    low_log, high_log = mean_interval(log_ratios)
    return _Gain(1 - math.exp(fmean(log_ratios)), low=1 - math.exp(high_log), high=1 - math.exp(low_log))


def _trade_offs(duel: _Duel) -> str:
    """Returns a sentence, with a space before it, on the figures that the challenger makes worse, if any."""
    side_figures: dict[str, tuple[str, Callable[[float], str]]] = {
        duel.latency_name: ("ttfb_p95_ms", format_ms),
        "p50 total time": ("e2e_p50_ms", format_ms),
        "memory": ("memory_bytes", format_bytes),
        "the word error rate": ("wer", "{:.1%}".format),
    }
    worse = []
    for label, (name, show) in side_figures.items():
        before = mean_of(duel.current_runs, name)
        after = mean_of(duel.challenger_runs, name)
        if after > (1 + _NOTABLE_LOSS) * before:
            worse.append(f"{label} goes from {show(before)} to {show(after)}")
    return f" In return, {' and '.join(worse)}." if worse else ""


def pareto_front(points: Sequence[tuple[float, float]]) -> list[int]:
    """Returns the indexes of the Pareto front, ordered by the first coordinate. Lower is better in both."""
    lowest_second = math.inf
    indexes = []
    for index in sorted(range(len(points)), key=lambda index: points[index]):
        _, second = points[index]
        if second < lowest_second:
            lowest_second = second
            indexes.append(index)
    return indexes
