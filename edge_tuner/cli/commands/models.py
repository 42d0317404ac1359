"""`edge-tuner models`."""

import os
import shlex
from typing import Annotated

import typer

from edge_tuner.app.models.offers.downloads import delete_named, download_named
from edge_tuner.app.project.models.far_models import variants_for
from edge_tuner.cli.devices import DeviceOption, typed_machine
from edge_tuner.cli.options import Json
from edge_tuner.cli.output import ProgressPrinter, print_json, print_table, say, tell
from edge_tuner.machine.machine import Machine
from edge_tuner.machine.sending.messages import SentCopy
from edge_tuner.schema.errors import BadInputError, suggest
from edge_tuner.schema.models.offer import HUB_CACHE, SENT, STARTERS
from edge_tuner.schema.plan.variant import Variant
from edge_tuner.schema.units import format_bytes
from edge_tuner.storage.catalogue.files import catalogue_models
from edge_tuner.storage.profiles import bundled_models

_PLACES = {HUB_CACHE: "in the cache", STARTERS: "installed by setup"}


def models(
    model: Annotated[
        str | None, typer.Argument(metavar="[MODEL]", help="List this model's variants.")
    ] = None,
    on: DeviceOption = None,
    download: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Download this model, or go on with its download.")
    ] = None,
    delete: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Delete this model from the Hugging Face cache.")
    ] = None,
    delete_sent: Annotated[
        str | None,
        typer.Option(metavar="PATH", help="Delete the device's copy of what was sent from this path."),
    ] = None,
    as_json: Json = False,
) -> None:
    """List the models at hand or one model's variants. Download a model, or delete one."""
    if sum(given is not None for given in (model, download, delete)) > 1:
        raise BadInputError("Give only one of MODEL, --download MODEL and --delete MODEL.")
    machine = typed_machine(on)
    if delete_sent is not None:
        _delete_copy(machine, delete_sent)
    if download is not None:
        _download(machine, download, as_json=as_json)
    elif delete is not None:
        _delete(machine, delete, as_json=as_json)
    elif model:
        _print_list(variants_for(machine, model), [], as_json=as_json)
    else:
        _print_list(_models_at_hand(machine), machine.files.sent(), as_json=as_json)


def _download(machine: Machine, reference: str, *, as_json: bool) -> None:
    # Ctrl-C ends the command, and what has arrived is kept.
    offer = download_named(machine, reference, on_progress=ProgressPrinter(), cancelled=lambda: False)
    if as_json:
        print_json({"model": offer.reference, "size_bytes": offer.size_bytes})
    else:
        say(f"{offer.label} ({format_bytes(offer.size_bytes)}) is on {machine.label}.")
        say(f"Use it with: --model {shlex.quote(offer.reference)}")


def _delete(machine: Machine, reference: str, *, as_json: bool) -> None:
    freed_bytes = delete_named(machine, reference)
    if as_json:
        print_json({"model": reference, "freed_bytes": freed_bytes})
    else:
        say(f"Deleted {reference} from {machine.label}, which freed {format_bytes(freed_bytes)}.")


def _print_list(variants: list[Variant], copies: list[SentCopy], *, as_json: bool) -> None:
    variants += [Variant(copy.source, "sent", copy.size_bytes) for copy in copies if copy.is_usable_model]
    others = [copy for copy in copies if not copy.is_usable_model]
    if as_json:
        sent = {"sent": [_copy_json(copy) for copy in copies]} if copies else {}
        print_json({"models": [variant._asdict() for variant in variants], **sent})
        return
    rows = [(variant.reference, variant.label, format_bytes(variant.size_bytes)) for variant in variants]
    print_table(rows, ("--model", "", "Size"))
    if others:
        say()
        print_table([(copy.source, copy.size_in_words) for copy in others], ("Also sent", "Size"))


def _delete_copy(machine: Machine, typed: str) -> None:
    """Takes a name as it is listed, or a path from the current folder."""
    sources = [copy.source for copy in machine.files.sent()]
    source = typed if typed in sources else os.path.abspath(typed)  # noqa: PTH100 (it drops "..")
    if source not in sources:
        hint = suggest(source, sources) if sources else ""
        raise BadInputError(f"{machine.label} was sent no {typed}. {hint}".strip())
    machine.files.delete_sent(source)
    tell(f"Deleted the copy of {source} from {machine.label}.")


def _copy_json(copy: SentCopy) -> dict[str, object]:
    return {key: getattr(copy, key) for key in ("source", "path", "size_bytes", "arrived_bytes", "is_whole")}


def _models_at_hand(machine: Machine) -> list[Variant]:
    """Returns the bundled and catalogue models, those on the machine, and downloads that have not ended."""
    there = machine.offers.on_device()
    found = [Variant(name, "bundled", model.file_bytes) for name, model in bundled_models().items()]
    found += [
        Variant(model.reference(model.usual_file), "catalogue", model.usual_file.size_bytes)
        for model in catalogue_models()
    ]
    found += [
        Variant(offer.reference, _PLACES.get(offer.place, f"stored by {offer.place}"), offer.size_bytes)
        for offer in there.offers
        if offer.place != SENT
    ]
    return found + [
        Variant(part.location, "partly downloaded", part.arrived_bytes) for part in there.partial_downloads
    ]
