"""`edge-tuner run`."""

import math
import queue
import signal
import time
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from edge_tuner.app.learning import learn_from
from edge_tuner.app.live import LiveRun
from edge_tuner.app.runs import load_workload, outlook, run_order
from edge_tuner.app.setup import Setup, checked
from edge_tuner.app.verdict import blocker
from edge_tuner.cli.options import Force, Json, LoadOptions, PlanOptions, build_setup
from edge_tuner.cli.output import print_json, print_table, say, tell
from edge_tuner.cli.plan import refuse, require_fit
from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.schema.protocol import EngineStatus, Event, RunEnded, StartRun, StopRun
from edge_tuner.schema.records import RunInfo, Summary
from edge_tuner.schema.units import count_of, format_bytes, format_ms
from edge_tuner.worker.client import WorkerClient, WorkerGone

_REPORT_EVERY_S = 3
_INTERRUPTED_STATUS = 130


def run(
    options: PlanOptions,
    load: LoadOptions,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="The folder to store the run in.")] = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Start the engines, replay a workload on them, and report."""
    setup = build_setup(options, load, prepare=_check_engine)
    workload = load_workload(setup.project.workload)
    if not (force or setup.kind.attached):
        require_fit(setup, can_force=True)
    refuse(blocker(setup))
    expected = outlook(setup, workload)
    tell(f"{_engines_in_words(setup)}. {expected.description}.")
    for warning in filter(None, (*(() if setup.kind.attached else setup.plan.warnings), expected.warning)):
        tell(f"Warning: {warning}")
    ended = _follow(run_order(setup, workload, force=force, folder=str(out.absolute()) if out else ""))
    if ended.run and ended.run.summary and (ended.run.summary.requests.total or not ended.error):
        (_print_json if as_json else _print_summary)(ended.run, ended.run.summary, ended.folder)
    try:
        if ended.run:
            learn_from(ended.run)
    except EdgeTunerError as error:
        tell(f"Warning: the measured memory was not kept. {error}")
    if ended.error:
        tell(
            f"Error: {ended.error}"
            + (f"\nThe run and its logs are in {ended.folder}" if ended.folder else "")
        )
    stopped = ended.run is not None and ended.run.state == "stopped"
    raise typer.Exit(_INTERRUPTED_STATUS if stopped else ended.exit_status)


def _check_engine(setup: Setup) -> Setup:
    load_workload(setup.project.workload)  # a broken trace is reported before the wait
    if setup.unchecked:
        tell(f"Asking {setup.kind.label} what it can do. Its answer is kept for later runs.")
    asked, setup = setup.kind, checked(setup)
    if setup.kind is not asked:
        tell(f"Warning: {asked.label} cannot start. {setup.inputs.report.problem}")
    return setup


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
        say(f"Engine {index}: {engine.completed:,} completed, up to {engine.peak_inflight:,} inflight")
    if summary.peak_memory_bytes and info.plan:
        measured, predicted = format_bytes(summary.peak_memory_bytes), format_bytes(info.plan.predicted_bytes)
        say(f"{info.plan.pool.name}: {measured} measured, {predicted} predicted")
    for warning in summary.warnings:
        tell(f"Warning: {warning}")
    say(f"Stored in {folder}")
