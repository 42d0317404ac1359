"""`edge-tuner models`."""

from typing import Annotated

import typer

from edge_tuner.cli.devices import DeviceOption, typed_machine
from edge_tuner.cli.options import Json
from edge_tuner.cli.output import print_json, print_table
from edge_tuner.kinds.table import KINDS
from edge_tuner.machine.machine import Machine
from edge_tuner.schema.plan.variant import Variant
from edge_tuner.schema.units import format_bytes
from edge_tuner.storage.profiles import bundled_models


def models(
    model: Annotated[
        str | None, typer.Argument(metavar="[MODEL]", help="List this model's variants.")
    ] = None,
    on: DeviceOption = None,
    as_json: Json = False,
) -> None:
    """List the bundled models and those on a machine, or one model's quantized variants."""
    machine = typed_machine(on)
    variants = machine.models.variants(model) if model else _models_at_hand(machine)
    if as_json:
        print_json({"models": [variant._asdict() for variant in variants]})
        return
    rows = [(variant.reference, variant.label, format_bytes(variant.size_bytes)) for variant in variants]
    print_table(rows, ("--model", "", "Size"))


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
