"""`edge-tuner run`."""

import math
import queue
import signal
import time
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from edge_tuner.app.live import LiveRun
from edge_tuner.app.runs import load_workload, outlook, run_order
from edge_tuner.app.setup import Setup
from edge_tuner.app.verdict import Fix, blocker
from edge_tuner.cli.options import Force, Json, LoadOptions, PlanOptions, build_setup
from edge_tuner.cli.output import print_json, print_table, say, tell
from edge_tuner.cli.plan import require_fit
from edge_tuner.schema.errors import BadInputError, EdgeTunerError
from edge_tuner.schema.protocol import EngineStatus, Event, RunEnded, StartRun, StopRun
from edge_tuner.schema.records import RunInfo, Summary
from edge_tuner.schema.units import count_of, format_bytes, format_ms
from edge_tuner.worker.client import WorkerClient, WorkerGone

_REPORT_EVERY_S = 3
_INTERRUPTED_STATUS = 130
_FLAG_FOR: dict[Fix, str] = {
    "simulate": "--engine simulated needs nothing installed.",
    "allow_remote_code": "--trust-remote-code allows that.",
    "allow_endpoints": "Naming each once with --endpoint allows it.",
    "choose_endpoints": "--endpoint takes one.",
}


def run(
    options: PlanOptions,
    load: LoadOptions,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="The folder to store the run in.")] = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Start the engines, replay a workload on them, and report."""
    setup = build_setup(options, load)
    workload = load_workload(setup.project.workload)
    if not (force or setup.kind.attached):
        require_fit(setup, can_force=True)
    if blocked := blocker(setup):
        kind = EdgeTunerError if blocked.fix == "simulate" else BadInputError
        raise kind(f"{blocked.message} {_FLAG_FOR[blocked.fix]}")
    expected = outlook(setup, workload)
    tell(f"{_engines_in_words(setup)}. {expected.description}.")
    for warning in filter(None, (*(() if setup.kind.attached else setup.plan.warnings), expected.warning)):
        tell(f"Warning: {warning}")
    ended = _follow(run_order(setup, workload, force=force, folder=str(out.absolute()) if out else ""))
    if ended.run and ended.run.summary and (ended.run.summary.requests.total or not ended.error):
        (_print_json if as_json else _print_summary)(ended.run, ended.run.summary, ended.folder)
    if ended.error:
        tell(
            f"Error: {ended.error}"
            + (f"\nThe run and its logs are in {ended.folder}" if ended.folder else "")
        )
    stopped = ended.run is not None and ended.run.state == "stopped"
    raise typer.Exit(_INTERRUPTED_STATUS if stopped else ended.exit_status)


def _engines_in_words(setup: Setup) -> str:
    if setup.kind.attached:
        return count_of(len(setup.project.endpoints), "attached engine")
    label = "simulated" if setup.kind.simulated else setup.kind.label
    return f"{setup.plan.model.name} on {count_of(len(setup.plan.engines), f'{label} engine')}"


def _follow(order: StartRun) -> RunEnded:
    events: queue.SimpleQueue[Event | WorkerGone] = queue.SimpleQueue()
    worker, live, reported_at = WorkerClient(events.put), LiveRun(order), -math.inf
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: worker.send(StopRun()))
    try:
        worker.send(order)
        while not live.ended:
            event = events.get()
            if isinstance(event, WorkerGone):
                raise EdgeTunerError(event.error)
            live.take(event)
            if isinstance(event, EngineStatus) and event.state in ("starting", "serving"):
                tell(f"Engine {event.engine}: {event.phase}")
            elif (live.replay or live.download) and time.monotonic() - reported_at > _REPORT_EVERY_S:
                reported_at = time.monotonic()
                tell(": ".join(live.progress()[:2]))
        return live.ended
    finally:
        worker.close()


def _print_json(info: RunInfo, summary: Summary, folder: str) -> None:
    about = {"simulated": info.simulated, "engine": info.engine, "partial": info.partial, "folder": folder}
    print_json({**about, "reshaping": info.reshaping, **msgspec.to_builtins(summary)})


def _print_summary(info: RunInfo, summary: Summary, folder: str) -> None:
    counts = msgspec.structs.asdict(summary.requests)
    total = counts.pop("total")
    say(
        "Simulated, at assumed speeds: these figures are not measurements." if info.simulated else "Measured."
    )
    outcomes = ", ".join(f"{count:,} {outcome}" for outcome, count in counts.items())
    say(f"{count_of(total, 'request')}{' of a partial run' if info.partial else ''}: {outcomes}")
    for change in info.reshaping:
        say(f"Reshaped: {change}")
    timings = {
        "TTFB": summary.ttfb_ms,
        "TPOT": summary.tpot_ms,
        "Total time": summary.e2e_ms,
        "Queued": summary.queued_ms,
    }
    rows = [(name, *map(format_ms, msgspec.structs.astuple(spread))) for name, spread in timings.items()]
    print_table(rows, ("", "p50", "p95", "p99"))
    say(
        f"{summary.output_tokens_per_s:,.1f} output tokens/s, {summary.requests_per_s:,.2f} requests/s, "
        f"{summary.attainment or 0:.0%} within the targets"
    )
    for index, engine in enumerate(summary.engines):
        memory = ""
        if engine.peak_memory_bytes and info.plan:
            predicted = format_bytes(info.plan.engines[index].footprint.total_bytes)
            memory = f", {format_bytes(engine.peak_memory_bytes)} of RAM at most ({predicted} predicted)"
        say(
            f"Engine {index}: {engine.completed:,} completed, up to {engine.peak_inflight:,} inflight{memory}"
        )
    for warning in summary.warnings:
        tell(f"Warning: {warning}")
    say(f"Stored in {folder}")
