"""`edge-tuner models`."""

import os
from typing import Annotated

import typer

from edge_tuner.app.project.models.far_models import variants_for
from edge_tuner.cli.devices import DeviceOption, typed_machine
from edge_tuner.cli.options import Json
from edge_tuner.cli.output import print_json, print_table, say, tell
from edge_tuner.kinds.table import KINDS
from edge_tuner.machine.machine import Machine
from edge_tuner.machine.sending.messages import SentCopy
from edge_tuner.schema.errors import BadInputError, suggest
from edge_tuner.schema.plan.variant import Variant
from edge_tuner.schema.units import format_bytes
from edge_tuner.storage.profiles import bundled_models


def models(
    model: Annotated[
        str | None, typer.Argument(metavar="[MODEL]", help="List this model's variants.")
    ] = None,
    on: DeviceOption = None,
    delete_sent: Annotated[
        str | None,
        typer.Option(metavar="PATH", help="Delete the device's copy of what was sent from this path."),
    ] = None,
    as_json: Json = False,
) -> None:
    """List the bundled models and those on a machine, or one model's quantized variants."""
    machine = typed_machine(on)
    if delete_sent is not None:
        _delete_copy(machine, delete_sent)
    variants = variants_for(machine, model) if model else _models_at_hand(machine)
    copies = [] if model else machine.files.sent()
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
    """Returns the bundled models, those in Hugging Face's cache, and those in the engines' own stores."""
    found = [Variant(name, "bundled", model.file_bytes) for name, model in bundled_models().items()]
    found += [
        Variant(name, "in the cache", size_bytes) for name, size_bytes in machine.models.cached().items()
    ]
    for kind, stored in machine.models.stored().items():
        label = KINDS[kind].label
        found += [Variant(entry.reference, f"stored by {label}", entry.size_bytes) for entry in stored]
    return found
