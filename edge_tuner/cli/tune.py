"""`edge-tuner tune` and `capacity`."""

import re
from contextlib import closing
from dataclasses import replace
from typing import Annotated

import msgspec
import typer

from edge_tuner.app import tuning
from edge_tuner.cli.following import Follower, with_engine_checked
from edge_tuner.cli.options import Json, LoadOptions, PlanOptions, build_setup, project_file
from edge_tuner.cli.output import print_json, print_table, say, tell
from edge_tuner.cli.plan import require_fit
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.project import tunable
from edge_tuner.search import wording
from edge_tuner.search.rig import StoppedError
from edge_tuner.search.space import GROUPS
from edge_tuner.storage.projects import read_project, write_project

_MINUTES = {"s": 1 / 60, "": 1, "m": 1, "min": 1, "h": 60}

_Budget = Annotated[str | None, typer.Option(metavar="TIME", help="Such as 90s, 15m or 1h. Default: 15m.")]


def _with_search(options: PlanOptions, budget: str | None, **values: str | None) -> PlanOptions:
    if budget is not None:
        typed = re.fullmatch(r"(\d+\.?\d*|\.\d+) *([a-z]*)", budget.strip().lower())
        if not typed or typed[2] not in _MINUTES:
            raise BadInputError(f"--budget takes a time such as 90s, 15m or 1h, not {budget!r}.")
        values["budget_min"] = f"{float(typed[1]) * _MINUTES[typed[2]]:.6f}"
    given = [f"{key}={tunable(key).parse(value)}" for key, value in values.items() if value is not None]
    return replace(options, settings=[*(options.settings or ()), *given])


def tune(
    options: PlanOptions,
    load: LoadOptions,
    goal: Annotated[str | None, typer.Option(metavar="ttfb|load|memory", help=tunable("goal").help)] = None,
    budget: _Budget = None,
    hold: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY", help=f"Leave a setting as it is: {', '.join(GROUPS)}. Repeatable."),
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on with the tuning that was stopped.")] = False,
    apply: Annotated[bool, typer.Option("--apply", help="Write the winner into the project file.")] = False,
    as_json: Json = False,
) -> None:
    """Search for the best set-up in simulation, and confirm it on real engines."""
    file = project_file(options)
    if apply and not file:
        raise BadInputError("--apply needs a project file. Make one with: edge-tuner plan --save PROJECT")
    options = _with_search(options, budget, goal=goal, hold=",".join(hold) if hold else None)
    setup = build_setup(options, load, prepare=with_engine_checked)
    if not setup.kind.attached:
        require_fit(setup)
    saved = read_project(file) if apply and file else None
    if saved and (saved.device, saved.model) != (setup.project.device, setup.project.model):
        raise BadInputError(f"--apply would write settings for another device or model into {file}.")
    kept, status = list[tuning.Stored](), 0
    with closing(Follower()) as follower:
        try:
            tuning.tune(setup, follower.operator(), kept.append, resume=resume)
        except StoppedError as stopped:
            status = stopped.exit_status
    folder, record = kept[-1]
    changes = tuning.changes_to_apply(record)
    if as_json:
        print_json(wording.tuning_json(record) | {"applied": bool(saved and changes), "folder": str(folder)})
    elif record.candidates:
        print_table(wording.finalist_rows(record), wording.FINALIST_HEADER)
        say("\n".join((wording.method(record), *wording.verdict_lines(record), f"Stored in {folder}")))
    if not record.finding:
        tell(f"{'It was stopped' if status else 'The budget ran out'}. Add --resume to the command to go on.")
    elif changes and saved and file:
        tuned = tuning.applied(record, setup)  # the file keeps its own workload and targets
        parts = {key: getattr(tuned, key) for key in ("tuning", "class_table", "routing")}
        write_project(msgspec.structs.replace(saved, **parts), file)
        tell(f"Wrote {file}")
    elif changes:
        tell("To take it: " + " ".join(f"--set {key}={value}" for key, value in changes.items()))
    raise typer.Exit(status)


def capacity(
    options: PlanOptions,
    load: LoadOptions,
    budget: _Budget = None,
    predicted: Annotated[bool, typer.Option("--predicted", help="Start no engine.")] = False,
    as_json: Json = False,
) -> None:
    """Find how many users at once the set-up holds within its targets."""
    prepare = (lambda same: same) if predicted else with_engine_checked
    setup = build_setup(_with_search(options, budget), load, prepare=prepare)
    with closing(Follower()) as follower:
        found = tuning.sweep_capacity(setup, follower.operator(), lambda _: None, measure=not predicted)
    if as_json:
        print_json(msgspec.to_builtins(found))
    else:
        print_table(wording.capacity_rows(found), wording.CAPACITY_HEADER)
        say(found.text)
