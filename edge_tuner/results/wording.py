"""Runs and comparisons as rows of text and as JSON, for the window, the commands and the report alike."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol

import msgspec

from edge_tuner.results.comparisons.compare import Comparison, Contrast, Side
from edge_tuner.results.comparisons.figures import Figure, figure_of
from edge_tuner.results.comparisons.machines import far_host, machine_name
from edge_tuner.results.comparisons.noise import Difference
from edge_tuner.results.comparisons.quality import quality_rows
from edge_tuner.results.comparisons.settings import setup_title, workload_title
from edge_tuner.results.comparisons.shortening import without_folders
from edge_tuner.results.folder import service_folder
from edge_tuner.results.labels import RunLabel
from edge_tuner.results.measures import MEASURES
from edge_tuner.results.stored import ListedRun
from edge_tuner.results.summaries.turns import where_time_goes
from edge_tuner.schema.plan.plan import Plan
from edge_tuner.schema.project.project import TUNABLES
from edge_tuner.schema.run.records import PIPELINE, QueueState, RunInfo, Summary
from edge_tuner.schema.units import count_of, format_bytes, format_ms, format_token_rate, ms_formatter
from edge_tuner.tasks.table import TASKS

Row = tuple[str, ...]

SIMULATED = "Simulated at estimated speeds: these figures are not measurements."
PER_USER = "Per user"
ONE_USER = "One user alone"
OF_THIS_LOAD = "in all, at this load"  # A light load's throughput says nothing of the device's speed.
TIMING_HEADER = ("", "p50", "p95", "p99")
DIFFERENCE_HEADER = ("Change", "95% interval", "Verdict")
TIMING_LABELS = {
    "ttfb_ms": "TTFB",
    "tpot_ms": "TPOT",
    "itl_ms": "ITL",
    "e2e_ms": "Total time",
    "queued_ms": "Queued",
    "rtf": "RTF",
    "underrun_ms": "Underrun",
    "voice_to_voice_ms": "Voice to voice",
    "pipeline_overhead_ms": "Pipeline overhead",
}
SERVICE_HEADER = ("Service", "Completed", "TTFB p50", "TTFB p95", "Pace", "Memory")

_LISTING_HEADER = ("Run", "Set-up", "Workload", "Completed", "p95", "State")
_LISTED_NOTE_CHARS = 40
# The fields of `Summary` that a run of one model leaves out of its JSON.
_OF_SERVICES = ("voice_to_voice_ms", "pipeline_overhead_ms", "phases", "services")


class RunOrPrediction(Protocol):
    """What the words for a summary depend on, beside the summary itself."""

    @property
    def partial(self) -> bool: ...
    @property
    def task(self) -> str: ...
    @property
    def plan(self) -> Plan | None: ...
    @property
    def reshaping(self) -> tuple[str, ...]: ...


def provenance(info: RunInfo) -> str:
    simulated = [name for name, service in info.services.items() if service.simulated]
    if 0 < len(simulated) < len(info.services):
        return (
            f"Simulated at estimated speeds: {', '.join(simulated)}. "
            "Only the other services' own figures are measurements."
        )
    return SIMULATED if info.simulated else "Measured."


def outcomes(info: RunOrPrediction, summary: Summary) -> str:
    counts = msgspec.structs.asdict(summary.requests)
    total = count_of(counts.pop("total"), "turn" if info.task == PIPELINE else "request")
    ended = ", ".join(f"{count:,} {outcome}" for outcome, count in counts.items())
    return f"{total}{' of a partial run' if info.partial else ''}: {ended}"


def format_rtf(rtf: float | None) -> str:
    return "–" if rtf is None else f"{rtf:.2f}"


def format_timing(name: str, value: float | None) -> str:
    return format_ms(value) if name.endswith("_ms") else format_rtf(value)


def timing_rows(info: RunOrPrediction, summary: Summary) -> list[Row]:
    rows: list[Row] = []
    for name in MEASURES[info.task].timings:
        values = msgspec.structs.astuple(getattr(summary, name))
        show = ms_formatter(values) if name.endswith("_ms") else format_rtf
        rows.append((MEASURES[info.task].worded(TIMING_LABELS[name], in_full=True), *map(show, values)))
    return rows


def energy(task: str, summary: Summary) -> str:
    if summary.joules_per_audio_s:
        return f"{summary.joules_per_audio_s:.3g} J/s of audio"
    if MEASURES[task].counts_tokens:
        return f"{summary.joules_per_token:.3g} J/tok" if summary.joules_per_token else ""
    completed = summary.requests.completed
    return f"{summary.energy_j / completed:.3g} J/request" if summary.energy_j and completed else ""


def _word_errors(summary: Summary) -> dict[str, str]:
    if summary.wer is None:
        return {}
    return {"Word error rate": f"{summary.wer:.1%} of {count_of(summary.reference_words, 'word')}"}


def _power_mode(info: RunOrPrediction) -> dict[str, str]:
    mode = info.device_power_mode if isinstance(info, RunInfo) else ""
    return {"Power mode": mode} if mode else {}


def _paces(summary: Summary) -> dict[str, str]:
    paces = {}
    if summary.one_user_tokens_per_s:
        paces[ONE_USER] = format_token_rate(summary.one_user_tokens_per_s)
    if summary.user_tokens_per_s:
        paces[PER_USER] = f"{format_token_rate(summary.user_tokens_per_s)} under this load"
    return paces


def fact_rows(info: RunOrPrediction, summary: Summary) -> list[Row]:
    if summary.services:
        return _facts_of_services(info, summary)
    task = TASKS[info.task]
    facts = {}
    if isinstance(info, RunInfo) and info.model_name:
        facts["Model"] = f"{info.model_name} (task: {task.name})"
    facts |= _power_mode(info)
    facts |= _word_errors(summary)
    if task.counts_tokens:
        facts |= _paces(summary)
    tokens = f"{summary.output_tokens_per_s:,.1f} tok/s, " if task.counts_tokens else ""
    facts["Throughput"] = f"{tokens}{summary.requests_per_s:,.2f} requests/s {OF_THIS_LOAD}"
    facts["Within target"] = f"{summary.attainment or 0:.0%} of all, {summary.goodput_per_s:,.2f} requests/s"
    if summary.audio_s:
        facts["Audio"] = f"{summary.audio_s:,.1f} s, {summary.continuous:.0%} of replies continuous"
    if task.shares_prefixes and summary.prefix_hit_share is not None:
        facts["Prefix cache"] = f"{summary.prefix_hit_share:.0%} of prompt tokens were hits"
    if summary.peak_queue:
        facts["Queue"] = f"up to {summary.peak_queue:,} waited"
    if summary.preemptions or (summary.preemptions == 0 and task.counts_tokens):
        facts["Preemptions"] = f"{summary.preemptions:,}"
    used = energy(info.task, summary)
    facts["Energy"] = f"{used} ({summary.power_source})" if used else "unavailable"
    if summary.peak_memory_bytes:
        predicted = f" measured, {format_bytes(info.plan.predicted_bytes)} predicted" if info.plan else ""
        facts["Memory"] = format_bytes(summary.peak_memory_bytes) + predicted
    for index, engine in enumerate(summary.engines):
        facts[f"Engine {index}"] = f"{engine.completed:,} completed, up to {engine.peak_inflight:,} inflight"
    if info.reshaping:
        facts["Reshaped"] = "; ".join(info.reshaping)
    return list(facts.items())


def _facts_of_services(info: RunOrPrediction, summary: Summary) -> list[Row]:
    facts = {}
    if isinstance(info, RunInfo):
        facts["Models"] = ", ".join(f"{name}: {one.model_name or '–'}" for name, one in info.services.items())
    facts |= _power_mode(info)
    within_target = f"{summary.attainment or 0:.0%} of all"
    if info.task == PIPELINE and isinstance(info, RunInfo):
        target_ms = info.project.targets.voice_to_voice_ms
        within_target += f", at a target of {format_ms(target_ms)}" if target_ms else ", with no target set"
    facts["Within target"] = within_target
    facts |= _word_errors(summary)
    if summary.audio_s:
        facts["Audio"] = f"{summary.audio_s:,.1f} s, {summary.continuous:.0%} of answers without a gap"
    if summary.energy_j and info.task == PIPELINE:
        facts["Energy"] = f"{summary.energy_j / summary.requests.total:.3g} J a turn ({summary.power_source})"
    if summary.peak_memory_bytes:
        facts["Memory"] = format_bytes(summary.peak_memory_bytes)
    if info.reshaping:
        facts["Reshaped"] = "; ".join(info.reshaping)
    return list(facts.items())


def service_rows(summary: Summary) -> list[Row]:
    """Returns a row under `SERVICE_HEADER` for each service."""
    rows: list[Row] = []
    for name, own in summary.services.items():
        waits_ms = own.ttfb_ms.p50, own.ttfb_ms.p95
        rows.append(
            (
                name,
                f"{own.requests.completed:,} of {own.requests.total:,}",
                *map(ms_formatter(waits_ms), waits_ms),
                _pace(own),
                format_bytes(own.peak_memory_bytes) if own.peak_memory_bytes else "–",
            )
        )
    return rows


def _pace(summary: Summary) -> str:
    """Returns how fast the median reply went on, where replies are made bit by bit."""
    if summary.rtf.p50 is not None:
        return f"RTF {format_rtf(summary.rtf.p50)}"
    return f"{format_ms(summary.tpot_ms.p50)} a token" if summary.tpot_ms.p50 else "–"


def queue_line(queue: QueueState) -> str:
    if not queue.depth:
        return ""
    limits = ", ".join(f"{TUNABLES[key].label.lower()} {value:,}" for key, value in queue.held_by.items())
    held = f", held by {limits}" if limits else ""
    return f"{queue.depth:,} queued (peak {queue.peak:,}), oldest {queue.oldest_s:,.1f} s{held}"


def placed_title(info: RunInfo) -> str:
    """Returns the set-up's title, after the name of its machine if it ran over SSH."""
    return " · ".join(filter(None, (far_host(info), setup_title(info))))


def run_heading(folder: Path, label: RunLabel) -> str:
    """Returns a run's name with that of its folder, which no other run has."""
    return f"{label.name} ({folder.name})" if label.name else folder.name


def listing(runs: Sequence[ListedRun]) -> tuple[Row, list[Row]]:
    """Returns a table's header and a row for each run. Names and notes get a column where there are any."""
    header = (_LISTING_HEADER[0], "Name", *_LISTING_HEADER[1:], "Note")
    rows = []
    for run in runs:
        folder_name, *figures = listing_row(run)
        rows.append((folder_name, run.label.name, *figures, _beginning(run.label.note)))
    kept = [
        place
        for place, title in enumerate(header)
        if title in _LISTING_HEADER or any(row[place] for row in rows)
    ]
    return tuple(header[place] for place in kept), [tuple(row[place] for place in kept) for row in rows]


def _beginning(note: str) -> str:
    line = " ".join(note.split())
    return line if len(line) <= _LISTED_NOTE_CHARS else f"{line[:_LISTED_NOTE_CHARS].rstrip()}…"


def listing_row(run: ListedRun) -> Row:
    info = run.info
    summary = info.summary
    headline = _headline(info.task, summary) if summary else "–"
    done = f"{summary.requests.completed:,} of {summary.requests.total:,}" if summary else "–"
    state = {"running": "partial", "stopped": "partial"}.get(info.state, info.state)
    return run.folder.name, placed_title(info), workload_title(info), done, headline, state


def _headline(task: str, summary: Summary) -> str:
    """Returns the p95 of the task's main timing. A ratio has no unit to tell it by, so it is named."""
    if not (name := MEASURES[task].headline):
        return "–"
    value = format_timing(name, getattr(summary, name).p95)
    return value if name.endswith("_ms") else f"{TIMING_LABELS[name]} {value}"


def side_title(side: Side) -> str:
    """What sets the side apart comes first, so that a title which is cut short keeps it."""
    told_by = " · ".join(filter(None, (side.name, side.trait))) or placed_title(side.runs[0].info)
    return f"{side.letter}, {count_of(len(side.runs), 'run')}: {told_by}"


def differing_rows(values: Mapping[str, tuple[str, str]]) -> list[Row]:
    """Returns a contrast's settings or hardware as rows of a name, the baseline's value and the other's."""
    return [setting_row(name, *both) for name, both in values.items()]


def setting_row(name: str, *values: str) -> Row:
    """Returns a setting's values as people read them. A bare 0 for the planned cores would read as none."""
    if name.startswith("planned") and name.endswith("cores"):
        return name, *(f"cpu {value}" if value[:1].isdigit() else value for value in values)
    return name, *without_folders(values)


def difference_rows(contrast: Contrast) -> list[Row]:
    rows: list[Row] = []
    info = contrast.side.runs[0].info
    for key, found in contrast.differences.items():
        service = key.rpartition(".")[0]
        measures = MEASURES[info.services.get(service, info).task]
        figure = figure_of(key).in_unit_of(found.baseline, found.value)
        if figure.is_in_tokens and not measures.counts_tokens:
            continue
        rows.append(
            (
                measures.worded(figure.label, in_full=True),
                figure.show(found.baseline),
                figure.show(found.value),
                _change_in_words(figure, found),
                " to ".join(map(figure.show_change, found.interval)) if found.interval else "–",
                found.verdict,
            )
        )
    return [*rows, *quality_rows(contrast.quality)]


def _change_in_words(figure: Figure, found: Difference) -> str:
    if not found.change:
        return "–" if math.isinf(found.value) else "none"
    change = figure.show_change(found.change)
    if figure.is_a_share or not found.baseline or math.isinf(found.change):
        return change
    return f"{change} ({found.change / found.baseline:+.0%})".replace("(-", "(−")


def summary_json(summary: Summary) -> dict[str, object]:
    """Returns its fields as the keys of `run`. Those about several services are there only if it has any."""
    fields: dict[str, object] = msgspec.to_builtins(summary)
    fields["user_tokens_per_s"] = summary.user_tokens_per_s
    if not summary.services:
        return {key: value for key, value in fields.items() if key not in _OF_SERVICES}
    services = {name: summary_json(own) for name, own in summary.services.items()}
    return {**fields, "where_time_goes": where_time_goes(summary.phases), "services": services}


def run_json(info: RunInfo, summary: Summary | None, folder: str, label: RunLabel) -> dict[str, object]:
    summaries = summary.services if summary else {}
    services = {
        name: run_json(own, summaries.get(name), str(service_folder(Path(folder), name)), label)
        for name, own in info.services.items()
    }
    return {
        "simulated": info.simulated,
        "engine": info.engine,
        "partial": info.partial,
        "folder": folder,
        "name": label.name,
        "note": label.note,
        "started": info.started,
        "state": info.state,
        "reshaping": info.reshaping,
        **(summary_json(summary) if summary else {}),
        "task": info.task,
        "served_model": info.model_name,
        "machine": machine_name(info),
        "power_mode": info.device_power_mode or None,
        **({"services": services} if services else {}),
    }


def comparison_json(comparison: Comparison) -> dict[str, object]:
    def side_json(side: Side) -> dict[str, object]:
        return {
            "label": side.letter,
            "machine": side.machine,
            "runs": [str(run.folder) for run in side.runs],
            "names": [run.label.name for run in side.runs],
        }

    def differing_json(values: Mapping[str, tuple[str, str]]) -> dict[str, object]:
        return {key: {"baseline": ours, "value": theirs} for key, (ours, theirs) in values.items()}

    def contrast_json(contrast: Contrast) -> dict[str, object]:
        return {
            **side_json(contrast.side),
            "conclusion": contrast.conclusion,
            "flags": contrast.flags,
            "pairs": contrast.pairs,
            "settings": differing_json(contrast.settings),
            "hardware": differing_json(contrast.hardware),
            "quality": [
                {"service": service, **msgspec.to_builtins(pair._asdict())}
                for service, pair in contrast.quality.items()
            ],
            "figures": {
                key: {**found._asdict(), "change": found.change}
                for key, found in contrast.differences.items()
            },
        }

    return {
        "baseline": side_json(comparison.baseline),
        "others": list(map(contrast_json, comparison.contrasts)),
    }
