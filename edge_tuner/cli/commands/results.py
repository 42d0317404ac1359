"""`edge-tuner runs`, `compare` and `report`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from edge_tuner.app.project.sources import read_host
from edge_tuner.app.runs.housekeeping import delete_run, deletion_outcome, deletion_question, label_run
from edge_tuner.app.runs.repeats import restored_in_turn
from edge_tuner.cli.devices import typed_machine
from edge_tuner.cli.far_jobs import fetch_new_runs
from edge_tuner.cli.options import Force, Json
from edge_tuner.cli.output import once_a_second, print_json, print_table, printable, say, tell
from edge_tuner.cli.questions import confirm
from edge_tuner.cli.run_console import INTERRUPTED_STATUS, RunConsole, report_outcome
from edge_tuner.cli.run_preparation import announced_order, with_engines_checked
from edge_tuner.machine.local import LOCAL
from edge_tuner.results import wording
from edge_tuner.results.comparisons.compare import Comparison
from edge_tuner.results.comparisons.compare import compare as compare_runs
from edge_tuner.results.comparisons.quality import quality_notes
from edge_tuner.results.folder import runs_folder
from edge_tuner.results.labels import RunLabel
from edge_tuner.results.stored import find_run, list_runs, open_run
from edge_tuner.results.summaries.turns import where_time_goes
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.run.records import RunInfo, Summary

_Runs = Annotated[
    list[str], typer.Argument(metavar="RUN...", help="Run folders, or names that `runs` lists.")
]
_FetchFrom = Annotated[
    str | None, typer.Option("--device", metavar="ssh://HOST", help="Fetch this device's new runs first.")
]

RunName = Annotated[str | None, typer.Option("--name", metavar="TEXT", help="Give the run this name.")]
RunNote = Annotated[str | None, typer.Option("--note", metavar="TEXT", help="Give the run this note.")]


def runs(
    run: Annotated[str | None, typer.Argument(metavar="[RUN]", help="Show this run's figures.")] = None,
    name: RunName = None,
    note: RunNote = None,
    delete: Annotated[bool, typer.Option("--delete", help="Delete the run, after asking.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    device: _FetchFrom = None,
    as_json: Json = False,
) -> None:
    """List the stored runs, or show, name, annotate or delete one."""
    relabels = name is not None or note is not None
    if run is None and (relabels or delete):
        raise BadInputError("Say which run: edge-tuner runs RUN, with --name, --note or --delete after it.")
    if relabels and delete:
        raise BadInputError("Give --delete, or --name and --note, not both.")
    fetch_new_runs(typed_machine(device))
    if run is None:
        _list(as_json=as_json)
    elif delete:
        _delete(find_run(run), yes=yes, as_json=as_json)
    elif relabels:
        _relabel(find_run(run), name, note, as_json=as_json)
    else:
        opened = open_run(find_run(run))
        if as_json:
            print_json(wording.run_json(opened.info, opened.summary, str(opened.folder), opened.label))
        else:
            print_run(opened.info, opened.summary, str(opened.folder), opened.label)


def _relabel(folder: Path, name: str | None, note: str | None, *, as_json: bool) -> None:
    label = label_run(folder, name=name, note=note)
    if as_json:
        print_json({"folder": str(folder), "name": label.name, "note": label.note})
    else:
        say(f"The run {folder.name} " + (f"is named {label.name}." if label.name else "has no name."))
        say(f"Note: {label.note}" if label.note else "It has no note.")


def _delete(folder: Path, *, yes: bool, as_json: bool) -> None:
    confirm(printable(deletion_question(folder)), yes=yes)
    kept = delete_run(folder)
    if as_json:
        print_json({"deleted": str(folder), "kept": list(map(str, kept))})
    else:
        say(deletion_outcome(folder, kept))


def _list(*, as_json: bool) -> None:
    listed, problems = list_runs()
    for problem in problems:
        tell(f"Warning: {problem}")
    if as_json:
        objects = [wording.run_json(run.info, run.info.summary, str(run.folder), run.label) for run in listed]
        print_json({"runs": objects})
    elif listed:
        header, rows = wording.listing(listed)
        print_table(rows, header, whole_first_column=True)
    else:
        say(f"There are no runs in {runs_folder()} yet. Make one with: edge-tuner run")


def compare(
    chosen: _Runs,
    repeat: Annotated[
        int,
        typer.Option(
            metavar="N", min=0, max=100, help="Run each set-up N times in turn, and compare those runs."
        ),
    ] = 0,
    force: Force = False,
    device: _FetchFrom = None,
    as_json: Json = False,
) -> None:
    """Set runs against the first one, and say whether they differ by more than noise."""
    fetch_new_runs(typed_machine(device))
    comparison = compare_runs([open_run(find_run(name)) for name in chosen])
    if repeat:
        comparison = compare_runs([open_run(folder) for folder in _repeated(comparison, repeat, force=force)])
    if as_json:
        print_json(wording.comparison_json(comparison))
    else:
        _print_comparison(comparison)


def report(
    chosen: _Runs,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="PATH", help="A .html, .csv, .json, .png or .svg file, or a folder."
        ),
    ] = None,
    chart: Annotated[str, typer.Option(metavar="NAME", help="Which chart a .png or .svg file gets.")] = "",
    device: _FetchFrom = None,
    as_json: Json = False,
) -> None:
    """Write runs as one HTML file with charts, as CSV and JSON, or as a picture."""
    from edge_tuner.app.runs.reports import report_on  # which loads numpy

    fetch_new_runs(typed_machine(device))
    folders = [find_run(name) for name in chosen]
    target = output or Path(f"report-{folders[0].name}".replace(".", "-"))
    tell_seldom = once_a_second()
    files = report_on(folders, target, chart, lambda doing, _: tell_seldom(doing))
    if as_json:
        print_json({"files": list(map(str, files))})
    else:
        say("\n".join(f"Wrote {path}" for path in files))


def print_run(info: RunInfo, summary: Summary, folder: str, label: RunLabel) -> None:
    for title, text in (("Name", label.name), ("Note", label.note)):
        if text:
            say(f"{title}: {text}")
    say(wording.provenance(info))
    say(wording.outcomes(info, summary))
    if timings := wording.timing_rows(info, summary):
        print_table(timings, wording.TIMING_HEADER)
    if summary.phases:
        say(where_time_goes(summary.phases))
    if summary.services:
        print_table(wording.service_rows(summary), wording.SERVICE_HEADER)
    print_table(wording.fact_rows(info, summary))
    for warning in summary.warnings:
        tell(f"Warning: {warning}")
    say(f"Stored in {folder}")


def _repeated(comparison: Comparison, rounds: int, *, force: bool) -> list[Path]:
    """Each set-up is planned once, so that its runs are alike whatever the earlier ones teach."""
    originals = [side.runs[0].folder for side in comparison.sides]
    with closing(RunConsole()) as console:
        setups = restored_in_turn(originals, read_host(LOCAL))
        console.use(setups[0].host.machine)
        orders = [announced_order(with_engines_checked(setup), force=force) for setup in setups]
        last_run = console.run_in_turn(orders, rounds)
    if status := report_outcome(last_run):
        raise typer.Exit(status)
    if len(console.folders) < len(orders) * rounds:  # The signal came just as one run finished.
        raise typer.Exit(INTERRUPTED_STATUS)
    return console.folders


def _print_comparison(comparison: Comparison) -> None:
    for side in comparison.sides:
        say(f"{wording.side_title(side)} ({', '.join(run.name for run in side.runs)})")
        for run in side.runs:
            if run.label.note:
                say(f"  Note on {run.name}: {run.label.note}")
    for contrast in comparison.contrasts:
        letter = contrast.side.letter
        say()
        for heading, values in (("Hardware", contrast.hardware), ("Setting", contrast.settings)):
            if values:
                print_table(wording.differing_rows(values), (heading, "A", letter))
                say()
        print_table(wording.difference_rows(contrast), ("", "A", letter, *wording.DIFFERENCE_HEADER))
        say()
        for note in quality_notes(contrast.quality, letter):
            say(note)
        for flag in contrast.flags:
            say(f"Warning: {flag}")
        say(contrast.conclusion)
