"""`edge-tuner tune` and `capacity`."""

import re
import signal
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from edge_tuner.app.project.services.setup import AnySetup
from edge_tuner.app.project.setup import Setup
from edge_tuner.app.tuning import readiness, tuning
from edge_tuner.app.tuning.capacity import predict_capacity
from edge_tuner.app.tuning.changes import differences, with_settings_of
from edge_tuner.app.tuning.searches import sweep_order, tuning_order
from edge_tuner.cli.options import Json, LoadOptions, PlanOptions
from edge_tuner.cli.output import print_json, tell
from edge_tuner.cli.plan_checks import require_fit, warn_of_device_file
from edge_tuner.cli.run_console import RunConsole
from edge_tuner.cli.run_preparation import with_engine_checked
from edge_tuner.cli.search_output import print_capacity, report_search
from edge_tuner.cli.typed_setup import build_setup, project_file
from edge_tuner.kinds.settings import find_tunable
from edge_tuner.kinds.table import KINDS
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.project.project import AUTO, Project
from edge_tuner.schema.project.services import service_projects
from edge_tuner.schema.project.tunables import Value
from edge_tuner.search.rig import StopFlag
from edge_tuner.search.tuner.space import groups_for
from edge_tuner.search.wording import caveat_lines
from edge_tuner.storage.projects import read_project, write_project

_MINUTES_PER_UNIT = {"s": 1 / 60, "": 1, "m": 1, "min": 1, "h": 60}
_HOLDABLE = list(dict.fromkeys(key for kind in KINDS.values() for key in groups_for(kind)))

_Budget = Annotated[str | None, typer.Option(metavar="TIME", help="Such as 90s, 15m or 1h. Default: 15m.")]


def _with_search_settings(options: PlanOptions, budget: str | None, **values: str | None) -> PlanOptions:
    if budget is not None:
        typed = re.fullmatch(r"(\d+\.?\d*|\.\d+) *([a-z]*)", budget.strip().lower())
        minutes = float(typed[1]) * _MINUTES_PER_UNIT.get(typed[2], 0) if typed else 0
        if not find_tunable("budget_min").low <= minutes <= find_tunable("budget_min").high:
            raise BadInputError(
                f"--budget takes a time such as 90s, 15m or 1h, from 6s to 24h, not {budget!r}."
            )
        values["budget_min"] = f"{minutes:.6f}"
    given = [f"{key}={find_tunable(key).parse(value)}" for key, value in values.items() if value is not None]
    return replace(options, settings=[*(options.settings or ()), *given])


def _read_project_to_update(file: Path, setup: AnySetup) -> Project:
    """Reads the file that --apply names, and refuses one that is not about what will be tuned."""
    saved = read_project(file)
    saved_services = service_projects(saved)
    services = setup.services
    has_same_services = saved_services.keys() == services.keys() and saved.pipeline == setup.project.pipeline
    if not (has_same_services and all(_is_about(saved_services[name], services[name]) for name in services)):
        raise BadInputError(f"--apply would write settings for another device, model or engine into {file}.")
    return saved


def _is_about(saved: Project, setup: Setup) -> bool:
    tuned = setup.project
    same_engine = saved.engine in (tuned.engine, setup.engine_name) or (
        saved.engine == AUTO and not setup.simulated
    )
    return same_engine and (saved.device, saved.model) == (tuned.device, tuned.model)


def _write_set_up(tuned: Project, setup: AnySetup, file: Path) -> dict[str, Value]:
    """Writes the set-up that was measured, with its options, and returns what that changed in the file.

    The file keeps its workload and targets.
    """
    saved = _read_project_to_update(file, setup)  # again, since it may have been edited during the search
    written = with_settings_of(tuned, saved)
    write_project(written, file)
    changes = differences(setup, saved, written)
    written_keys = ", ".join(f"{key}={value}" for key, value in changes.items())
    tell(f"Wrote {file}: {written_keys or 'no change'}")
    return changes


def _take_set_up(number: int, setup: AnySetup, file: Path, *, as_json: bool) -> None:
    record = tuning.tuning_to_choose_from(setup)
    changes = _write_set_up(tuning.applied(record, setup, number), setup, file)
    for caveat in caveat_lines(record, number):
        tell(caveat)
    if as_json:
        print_json({"applied": True, "number": number, "changes": changes})


def tune(
    options: PlanOptions,
    load: LoadOptions,
    goal: Annotated[
        str | None, typer.Option(metavar="ttfb|load|memory|energy", help=find_tunable("goal").help)
    ] = None,
    budget: _Budget = None,
    hold: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY",
            help=f"Leave a setting as it is: {', '.join(_HOLDABLE)}. "
            "NAME.KEY holds one service's. Repeatable.",
        ),
    ] = None,
    max_kl_divergence: Annotated[
        str | None, typer.Option(metavar="KL", help=find_tunable("max_kl_divergence").help)
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on with the tuning that was stopped.")] = False,
    apply: Annotated[bool, typer.Option("--apply", help="Write the winner into the project file.")] = False,
    take: Annotated[
        int | None,
        typer.Option(
            metavar="NUMBER",
            help="Search nothing, and write this set-up of the last tuning into the project file.",
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Search for the best set-up in simulation, and confirm it on real engines."""
    file = project_file(options)
    if (apply or take is not None) and not file:
        flag = "--apply" if apply else "--take"
        raise BadInputError(f"{flag} needs a project file. Make one with: edge-tuner plan --save PROJECT")
    if take is not None and resume:
        raise BadInputError("--take runs no search, so it does not go with --resume.")
    options = _with_search_settings(
        options, budget, goal=goal, max_kl_divergence=max_kl_divergence, hold=",".join(hold) if hold else None
    )
    setup = build_setup(options, load, prepare=with_engine_checked)
    warn_of_device_file(setup)
    if file and take is not None:
        _take_set_up(take, setup, file, as_json=as_json)
        return
    with closing(RunConsole(preload=False)) as console:
        console.use(setup.host.machine)
        if not readiness.fits(setup):
            require_fit(setup)
        saved = _read_project_to_update(file, setup) if apply and file else None
        search = console.search(tuning_order(setup, resume=resume), setup)
    status = report_search(search, as_json=as_json, applying=apply)
    if (
        saved
        and file
        and search.tuning
        and (winner := tuning.winner_number(search.tuning.record)) is not None
    ):
        _write_set_up(tuning.applied(search.tuning.record, setup, winner), setup, file)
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
    setup = build_setup(_with_search_settings(options, budget), load, allow_off=predicted, prepare=prepare)
    warn_of_device_file(setup)
    if predicted or readiness.is_for_another_device(setup):
        print_capacity(predict_capacity(setup, _stopped_by_signals()), as_json=as_json)
        return
    with closing(RunConsole(preload=False)) as console:
        console.use(setup.host.machine)
        search = console.search(sweep_order(setup), setup)
    raise typer.Exit(report_search(search, as_json=as_json))


def _stopped_by_signals() -> StopFlag:
    stop = StopFlag()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    return stop
