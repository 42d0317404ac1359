"""Tunings and capacity sweeps as text and as JSON, for the window and the commands alike."""

import math

import msgspec

from edge_tuner.results.measures import MEASURES
from edge_tuner.results.wording import SIMULATED, Row
from edge_tuner.schema.plan.model import CHAT
from edge_tuner.schema.project.load import Load
from edge_tuner.schema.project.project import TUNABLES, WITHIN_TARGETS
from edge_tuner.schema.run.records import PIPELINE
from edge_tuner.schema.run.trials import (
    CURRENT,
    Capacity,
    CapacityPoint,
    Figures,
    Finding,
    Relief,
    TuningRecord,
)
from edge_tuner.schema.units import count_of, format_bytes, format_ms, format_seconds, ms_formatter
from edge_tuner.search.goals import hears_worse, holds, latency_name, latency_target_ms
from edge_tuner.search.tuner.caveats import caveats_of
from edge_tuner.search.tuner.findings import title_of
from edge_tuner.search.tuner.model_files import file_caveats, files_json, floor_lines
from edge_tuner.search.tuner.scores import current_wer, goal_of, mean_of, runs_of
from edge_tuner.search.tuner.standings import chosen_by, disagreements, misses_targets, prediction_for

UNFINISHED = "It is not finished, so no gain is claimed yet."


def goal_labels(task: str) -> dict[str, str]:
    """Returns the goals' labels by key. Only a language model's wait is called its TTFB."""
    labels = dict(TUNABLES["goal"].choices)
    return labels if task == CHAT else labels | {"ttfb": "Shortest wait"}


def finalist_header(record: TuningRecord) -> Row:
    """A line break parts each column's basis or statistic from its figure."""
    figure = _goal_column(record)
    basis = "Simulated" if record.simulated else "Measured"
    word_errors = () if current_wer(record) is None else ("Word\nerror rate",)
    return (
        "#",
        "Set-up",
        f"Predicted\n{figure}",
        f"{basis}\n{figure}",
        "Runs",
        "p50\ntotal time",
        "Peak\nmemory",
        *word_errors,
        "Note",
    )


def _goal_column(record: TuningRecord) -> str:
    """Returns the goal's figure, in words that are short enough for a column."""
    short = {"load": "% in targets", "memory": "peak memory", "energy": "mean energy"}
    return short.get(record.project.search.goal) or goal_of(record).figure


def listed_candidates(record: TuningRecord) -> tuple[int, ...]:
    """Returns the current settings and the finalists, or none before the search has ended.

    A set-up's place here is the number by which users choose it.
    """
    return (CURRENT, *record.finalists) if record.candidates else ()


def _completed_runs(record: TuningRecord, index: int) -> list[Figures]:
    return [run for run in runs_of(record, index) if run]


def finalist_rows(record: TuningRecord) -> list[Row]:
    listed = enumerate(listed_candidates(record))
    return [(str(number), *_finalist_row(record, index)) for number, index in listed]


def _finalist_row(record: TuningRecord, index: int) -> Row:
    goal = goal_of(record)
    candidate = record.candidates[index]
    runs = runs_of(record, index)
    prediction = prediction_for(record, index)
    predicted = goal.value(prediction) if prediction else None
    values = [goal.value(run) or 0 for run in runs if run]
    wer = f"{mean_of(runs, 'wer'):.1%}" if values else "–"
    measured = sum(values) / len(values) if values else None
    total_ms = mean_of(runs, "e2e_p50_ms") or None
    is_a_time = goal.show is format_ms
    format_time = ms_formatter((predicted, measured, total_ms) if is_a_time else (total_ms,))
    show = format_time if is_a_time else goal.show
    return (
        title_of(candidate),
        "–" if predicted is None else show(predicted),
        "–" if measured is None else show(measured),
        str(len(runs)),
        format_time(total_ms),
        format_bytes(mean_of(runs, "memory_bytes")) if values else "–",
        *(() if current_wer(record) is None else (wer,)),
        _finalist_note(record, index),
    )


def _finalist_note(record: TuningRecord, index: int) -> str:
    finding = record.finding
    runs = _completed_runs(record, index)
    if errors := [trial.error for trial in record.trials if trial.candidate == index and not trial.figures]:
        return f"Failed: {errors[0]}"
    if not runs:
        return "Not measured" if finding else ""
    if lost := sum(run.lost for run in runs):
        return f"Lost {count_of(lost, 'request')}"
    usual_wer = current_wer(record)
    if usual_wer is not None and any(hears_worse(run, usual_wer) for run in runs):
        return "Hears worse"
    if not all(map(goal_of(record).admits, runs)):
        return "Missed the targets"
    if finding and finding.outcome != "none" and finding.winner == index:
        return "Winner"
    if any(gap.candidate == index for gap in disagreements(record)):
        return "Mispredicted"
    return ""


def method(record: TuningRecord) -> str:
    """Returns a sentence on how much was simulated and measured, or nothing before the search has ended."""
    if not (load := record.load):
        return ""
    pace = f"{load.concurrency:,} at once" if load.mode == "concurrency" else f"speed × {load.speed:g}"
    requests = count_of(load.max_requests, "turn" if record.project.pipeline else "request")
    return (
        f"{count_of(len(record.candidates), 'set-up')} simulated; {count_of(len(record.trials), 'trial')} "
        f"of {requests} ({pace}); {format_seconds(record.spent_s)} in all."
    )


def verdict_lines(record: TuningRecord) -> list[str]:
    finding = record.finding
    lines = [UNFINISHED]
    if finding:
        lines = [finding.text, *_caveats(record, finding.winner), *_shortfall_lines(record, finding)]
    lines += (*disagreement_lines(record), *record.remarks, *floor_lines(record))
    if not record.finding and record.candidates:
        trial_s = mean_of([record.candidates[CURRENT].predicted], "duration_s")
        lines.append(f"A trial takes about {format_seconds(trial_s)}. A gain needs at least eight trials.")
    if record.chunks and record.finding:
        text = record.chunks.text
        if record.chunks.changes and record.finding.outcome != "none":
            text += " Apply takes those too, though no run has confirmed them."
        lines.append(text)
    if record.simulated:
        lines.append(SIMULATED)
    return lines


def caveat_lines(record: TuningRecord, number: int) -> list[str]:
    """Returns what anyone who applies this set-up must be told."""
    return _caveats(record, listed_candidates(record)[number])


def _caveats(record: TuningRecord, index: int) -> list[str]:
    changes = record.candidates[index].changes
    return [*file_caveats(record, changes), *caveats_of(changes)]


def falls_short(record: TuningRecord) -> bool:
    """Returns whether a tuning is finished, and even the set-up that it ends with misses the targets."""
    return bool(record.finding and misses_targets(record, chosen_by(record, record.finding)))


def _shortfall_lines(record: TuningRecord, finding: Finding) -> list[str]:
    if not (falls_short(record) and record.load):
        return []
    runs = runs_of(record, chosen_by(record, finding))
    wait_ms = mean_of(runs, "ttfb_p95_ms")
    target_ms = latency_target_ms(record.project)
    subject = {
        "gain": "It still misses",
        "keep": "The current settings miss",
        "none": "The nearest one misses",
    }
    share = math.floor(100 * round(mean_of(runs, "attainment"), 6))
    miss = f"{subject[finding.outcome]} the targets: {share}% of requests meet them, not {WITHIN_TARGETS:.0%}"
    if 0 < target_ms < wait_ms:
        miss += f", and {latency_name(record.task)} is {format_ms(wait_ms)} against {format_ms(target_ms)}"
    if not record.relief:
        return [f"{miss}.", *(() if finding.outcome == "none" else ("Try less load or a smaller model.",))]
    return [
        f"{miss}.",
        _relief_line(record.relief, record.load, several_models=bool(record.project.services)),
    ]


def _relief_line(relief: Relief, load: Load, *, several_models: bool) -> str:
    ways = []
    if share := relief.load_share:
        users = f" ({round(share * load.concurrency):,} at once)" if load.mode == "concurrency" else ""
        ways.append(f"with {1 - share:.0%} less load than the trials had{users}")
    if share := relief.step_time_share:
        models = "smaller models that are" if several_models else "a smaller model that is"
        ways.append(f"with {models} {math.ceil(10 / share) / 10:g} times as fast")
    if not ways:
        return "By simulation, neither less load nor a smaller model would meet them: loosen the targets."
    no_use = "" if relief.load_share else " Less load alone would not."
    return f"By simulation, it would meet them {', or '.join(ways)}.{no_use}"


def disagreement_lines(record: TuningRecord) -> list[str]:
    """Returns a sentence on the widest gap between a prediction and its trials, if there is a wide one."""
    if not (gaps := disagreements(record)):
        return []
    widest = gaps[0]
    number = listed_candidates(record).index(widest.candidate)
    where = "the current settings" if widest.candidate == CURRENT else f"set-up {number}"
    others = f", with {len(gaps) - 1} more far off" if gaps[1:] else ""
    return [
        f"Prediction and measurement disagree: {latency_name(record.task)} was predicted at "
        f"{format_ms(widest.predicted_ms)} for {where} and measured at {format_ms(widest.measured_ms)}"
        f"{others}. The verdict rests on measurements, and spare time goes to more of them."
    ]


def tuning_json(record: TuningRecord) -> dict[str, object]:
    finding = record.finding
    return {
        "simulated": record.simulated,
        "engine": record.engine,
        "goal": record.project.search.goal,
        "finished": finding is not None,
        "outcome": finding.outcome if finding else None,
        "verdict": " ".join(verdict_lines(record)),
        "changes": record.candidates[finding.winner].changes if finding else {},
        "gain": finding.gain if finding else None,
        "interval": finding.interval if finding else None,
        "meets_targets": not falls_short(record) if finding else None,
        "relief": msgspec.to_builtins(record.relief),
        "mispredicted": bool(disagreements(record)),
        "chunks": record.chunks.changes if record.chunks else None,
        "spent_s": round(record.spent_s, 1),
        "searched": len(record.candidates),
        "model_files": files_json(record),
        "candidates": [_candidate_json(record, index) for index in listed_candidates(record)],
    }


def _candidate_json(record: TuningRecord, index: int) -> dict[str, object]:
    candidate = record.candidates[index]
    return {
        "number": listed_candidates(record).index(index),
        "changes": candidate.changes,
        "predicted": msgspec.to_builtins(prediction_for(record, index)),
        "measured": msgspec.to_builtins(_completed_runs(record, index)),
        "errors": [trial.error for trial in record.trials if trial.candidate == index and trial.error],
    }


def capacity_table(capacity: Capacity) -> tuple[list[Row], Row]:
    """Returns a row for every point, and the header. A prediction comes before its measurement."""
    measured_basis = "simulated" if capacity.simulated else "measured"
    points = [(point, "predicted") for point in capacity.predicted]
    points += [(point, measured_basis) for point in capacity.measured]
    points.sort(key=lambda pair: pair[0].users)
    counts_tokens = capacity.task != PIPELINE and MEASURES[capacity.task].counts_tokens
    throughput = ("Throughput",) if counts_tokens else ()
    header = "Users", "Basis", latency_name(capacity.task), "p50 total time", *throughput, "Within targets"
    return [_capacity_row(point, basis, counts_tokens=counts_tokens) for point, basis in points], header


def _capacity_row(point: CapacityPoint, basis: str, *, counts_tokens: bool) -> Row:
    figures = point.figures
    mark = " ✓" if holds(figures) else ""
    throughput = (f"{figures.output_tokens_per_s:,.1f} tok/s",) if counts_tokens else ()
    return (
        f"{point.users:,}",
        basis,
        format_ms(figures.ttfb_p95_ms),
        format_ms(figures.e2e_p50_ms),
        *throughput,
        f"{figures.attainment:.0%}{mark}",
    )
