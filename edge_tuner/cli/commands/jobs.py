"""`edge-tuner jobs`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from edge_tuner.cli.commands.run import report_run
from edge_tuner.cli.devices import DeviceOption, typed_machine
from edge_tuner.cli.far_jobs import jobs_advice
from edge_tuner.cli.options import Json
from edge_tuner.cli.output import print_json, say, tell
from edge_tuner.cli.run_console import INTERRUPTED_STATUS, RunConsole
from edge_tuner.cli.search_output import report_search
from edge_tuner.machine.machine import Machine
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.run.jobs import OpenJob
from edge_tuner.schema.worker_messages import RunEnded, WorkerState


def jobs(
    device: DeviceOption = None,
    follow: Annotated[
        bool, typer.Option("--follow", help="Follow the job to its end, and report. Ctrl-C leaves it going.")
    ] = False,
    stop: Annotated[bool, typer.Option("--stop", help="Stop the job, and any engines.")] = False,
    as_json: Json = False,
) -> None:
    """Show the job that a device is carrying out, follow it or stop it. Runs that have ended are fetched."""
    if follow and stop:
        raise BadInputError("Give --follow or --stop, not both.")
    machine = typed_machine(device)
    if machine.is_local:
        raise BadInputError("Only a device's jobs outlive their commands. Name it with --device ssh://HOST.")
    with closing(RunConsole(preload=False)) as console:
        state = console.look_at(machine)
        if follow and state.job:
            raise typer.Exit(_follow(console, machine, state.job, as_json=as_json))
        if stop and (state.job or state.has_engines):
            console.stop_whatever_runs()
    fetched = [*console.fetched, *console.folders]
    if as_json:
        print_json(_as_json(machine, state, fetched, stopped=stop))
    else:
        say(_in_words(machine, state, console.folders, stopped=stop))


def _follow(console: RunConsole, machine: Machine, job: OpenJob, *, as_json: bool) -> int:
    tell(f"Following {job.description} on {machine.label}.")
    try:
        outcome = console.follow()
    except KeyboardInterrupt:
        tell(f"It goes on. {jobs_advice(machine)}")
        return INTERRUPTED_STATUS
    if not isinstance(outcome, RunEnded):
        return report_search(outcome, as_json=as_json)
    for folder in console.folders[:-1]:
        tell(f"An earlier run of the series is in {folder}")
    return report_run(outcome, as_json=as_json)


def _as_json(
    machine: Machine, state: WorkerState, fetched: list[Path], *, stopped: bool
) -> dict[str, object]:
    keys = "id", "kind", "description", "started"
    found = [{key: getattr(state.job, key) for key in keys}] if state.job else []
    return {
        "device": machine.address,
        "jobs": [] if stopped else found,
        "stopped": found if stopped else [],
        "has_engines": state.has_engines and not stopped,
        "fetched": list(dict.fromkeys(map(str, fetched))),
    }


def _in_words(machine: Machine, state: WorkerState, folders: list[Path], *, stopped: bool) -> str:
    if state.job and stopped:
        stored = (f"Stored in {folder}" for folder in folders)
        return "\n".join((f"Stopped {state.job.description} on {machine.label}.", *stored))
    if state.job:
        since = state.job.started[:16].replace("T", " ")
        return f"{machine.label} is busy with {state.job.description}, since {since}.\n{jobs_advice(machine)}"
    if not state.has_engines:
        return f"{machine.label} has no job."
    return (
        f"{machine.label} has no job. Its idle engines {'have been stopped' if stopped else 'are still up'}."
    )
