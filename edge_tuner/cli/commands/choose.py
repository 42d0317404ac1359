"""`edge-tuner choose`."""

import dataclasses
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from edge_tuner.app.models.offers.offline import named_offers
from edge_tuner.app.models.ranking.candidates import Question, offers_for, starting_model
from edge_tuner.app.models.ranking.grounds import read_grounds
from edge_tuner.app.models.ranking.ranker import rank_devices, rank_models
from edge_tuner.app.models.ranking.rows import Ranking
from edge_tuner.app.models.ranking.taking import chosen_service, require_task, take_device, take_model
from edge_tuner.app.models.ranking.wanted import BEST, wanted_device, wanted_model
from edge_tuner.app.project.services.setup import AnySetup
from edge_tuner.app.project.user_files.project_file import save_project
from edge_tuner.cli.options import Json, LoadOptions, PlanOptions
from edge_tuner.cli.output import once_a_second, print_json, tell
from edge_tuner.cli.plan_checks import warn_of_device_file
from edge_tuner.cli.printing.ranking import print_devices, print_models, ranking_json
from edge_tuner.cli.typed_setup import build_setup, project_file
from edge_tuner.kinds.table import KINDS
from edge_tuner.planning.power_modes import title_with_mode
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.models.offer import Offers, Skipped
from edge_tuner.schema.plan.model import CHAT
from edge_tuner.schema.project.project import Project
from edge_tuner.storage.projects import with_absolute_paths
from edge_tuner.tasks.table import TASKS

_MOST_NOTES = 5  # on what was left out


def choose(
    options: PlanOptions,
    load: LoadOptions,
    search: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="Rank the models that match, here and on Hugging Face."),
    ] = None,
    candidate: Annotated[
        list[str] | None,
        typer.Option(metavar="MODEL", help="Rank this model, or a folder of them. Repeatable."),
    ] = None,
    devices: Annotated[
        bool, typer.Option("--devices", help="Rank the bundled and saved devices for the model instead.")
    ] = False,
    for_service: Annotated[
        str,
        typer.Option("--for", metavar="SERVICE", help="Choose for this service. By default, the text model."),
    ] = "",
    every_file: Annotated[bool, typer.Option("--all", help="List every file of every model.")] = False,
    take: Annotated[
        str | None,
        typer.Option(
            metavar=f"{BEST}|NAME", help="Write the recommended row, or a named one, into the project."
        ),
    ] = None,
    save: Annotated[
        Path | None, typer.Option(metavar="PROJECT", help="Write the project with that row here instead.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Rank the models that a device could serve under your traffic, or the devices for a model."""
    candidates = candidate or []
    if devices and (search is not None or candidates):
        raise BadInputError(
            "--devices ranks devices for one model. Name it with --model, not --search or --candidate."
        )
    if search is not None and not search.strip():
        raise BadInputError("--search needs some words, such as: --search 'qwen3 4b'")
    target = save or (project_file(options) if take is not None else None)
    if take is not None and not target:
        raise BadInputError("--take needs a project file to write to. Give one, or add --save PROJECT.")
    setup, named = _setup_and_candidates(options, load, candidates, for_service, saving=target is not None)
    service = chosen_service(setup, for_service)
    warn_of_device_file(setup)
    # What was typed is meant for every row, even if it usually belongs to one model.
    kept = {text.partition("=")[0].strip().rpartition(".")[2] for text in options.settings or ()}
    if devices:
        ranking = rank_devices(setup, read_grounds(setup), service=service)
    else:
        ranking = _rank_models(
            setup, service, Question(named, search or "", KINDS.get(options.engine or "")), kept
        )
    _tell_of_skipped(ranking.skipped)

    if as_json:
        print_json(ranking_json(ranking))
    elif devices:
        print_devices(ranking, ", ".join(one.resolved.model.name for one in setup.services.values()))
    else:
        device = title_with_mode(setup.services[service].whole_device)
        print_models(ranking, device, every_file=every_file or bool(candidates))
    if not target:
        return
    if devices:
        row = wanted_device(ranking, take or BEST)
        taken = take_device(setup, row.device)
    else:
        row = wanted_model(ranking, take or BEST)
        taken = take_model(setup, row.offer, service, kept=kept)
    save_project(taken.setup, target, project_file(options))
    name = row.device_title if devices else row.offer.label
    tell(" ".join((f"Saved {target} with {name}. {row.fit.sentence}.", *taken.notes)))


def _setup_and_candidates(
    options: PlanOptions, load: LoadOptions, candidates: Sequence[str], service: str, *, saving: bool
) -> tuple[AnySetup, Offers]:
    """Without a project or a model, the task is that of --task, of --engine or of the first candidate."""
    build = partial(build_setup, load=load, saving=saving, allow_off=True)
    task = (options.task or "").lower()
    is_open = not (options.project or options.model or options.service or options.endpoint)
    if is_open and task in ("", *TASKS):
        options = dataclasses.replace(options, model=starting_model(task, KINDS.get(options.engine or "")))
    setup = build(options)
    own = setup.services[chosen_service(setup, service)]
    located = [
        with_absolute_paths(Project(device=own.project.device, model=name), Path.cwd()).model
        for name in candidates
    ]
    named = named_offers(own.host.machine, located, own.project.engine)
    first = next(iter(named.offers), None)
    if is_open and first and first.model.task != CHAT:  # A speech model also says what language is meant.
        setup = build(dataclasses.replace(options, model=first.reference))
    kind = KINDS.get(options.engine or "")
    for offer in named.offers:
        require_task(setup, offer, service)
        if kind and not kind.serves(offer.model):
            tell(f"Note: {kind.label} does not serve {offer.label}, so it is ranked on another engine.")
    return setup, named


def _rank_models(setup: AnySetup, service: str, question: Question, kept: Collection[str]) -> Ranking:
    found = offers_for(setup.services[service], question)
    if found.note:
        tell(f"Note: {found.note}")
    tell_seldom = once_a_second()
    ranking = rank_models(
        setup,
        found.offers,
        read_grounds(setup, found.offers),
        service=service,
        kept=kept,
        on_progress=lambda share: tell_seldom(f"Ranking: {share:.0%}"),
    )
    return ranking._replace(skipped=(*ranking.skipped, *found.skipped))


def _tell_of_skipped(skipped: Sequence[Skipped]) -> None:
    for one in skipped[:_MOST_NOTES]:
        tell(f"Note: {one.reference} is left out. {one.reason}")
    if more := len(skipped[_MOST_NOTES:]):
        tell(f"Note: So are {more:,} more, which --json lists.")
