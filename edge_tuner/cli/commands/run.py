"""`edge-tuner run`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from edge_tuner.app.runs.housekeeping import check_label, label_run
from edge_tuner.cli.commands.results import RunName, RunNote, print_run
from edge_tuner.cli.options import Force, Json, LoadOptions, PlanOptions
from edge_tuner.cli.output import print_json
from edge_tuner.cli.run_console import RunConsole, report_outcome
from edge_tuner.cli.run_preparation import announced_order, with_engine_checked
from edge_tuner.cli.typed_setup import build_setup
from edge_tuner.results.labels import label_or_problem
from edge_tuner.results.wording import run_json
from edge_tuner.schema.project.project import is_far
from edge_tuner.schema.worker_messages import RunEnded


def run(
    options: PlanOptions,
    load: LoadOptions,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="The folder to store the run in.")] = None,
    name: RunName = None,
    note: RunNote = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Start the engines, replay a workload on them, and report."""
    check_label(name or "", note or "")
    with closing(RunConsole(preload=not is_far(options.device or ""))) as console:
        setup = build_setup(options, load, prepare=with_engine_checked)
        console.use(setup.host.machine)
        order = announced_order(setup, force=force, folder=str(out.absolute()) if out else "")
        ended = console.run_in_turn([order])
    if ended.run and (name or note):
        label_run(Path(ended.folder), name=name, note=note)
    raise typer.Exit(report_run(ended, as_json=as_json))


def report_run(ended: RunEnded, *, as_json: bool) -> int:
    """Prints a run's figures and its error, and returns the command's exit status."""
    if ended.run and ended.run.summary and (ended.run.summary.requests.total or not ended.error):
        label, _ = label_or_problem(Path(ended.folder))
        if as_json:
            print_json(run_json(ended.run, ended.run.summary, ended.folder, label))
        else:
            print_run(ended.run, ended.run.summary, ended.folder, label)
    return report_outcome(ended)
