"""`edge-tuner probe`."""

from pathlib import Path
from typing import Annotated

import msgspec
import typer

from edge_tuner.app.device.facts import accelerator_facts, memory_facts, processor_facts, tier_title
from edge_tuner.cli.devices import DeviceOption, typed_host, typed_machine
from edge_tuner.cli.options import Json
from edge_tuner.cli.output import print_json, print_table
from edge_tuner.schema.units import format_cpus


def probe(
    sysroot: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Read a copy of /proc and /sys instead.")
    ] = None,
    on: DeviceOption = None,
    as_json: Json = False,
) -> None:
    """Show a machine's hardware. Saved to a file, the JSON is a profile for --device."""
    # A far device is read as a host, so that the probe is kept for when it is off.
    device = (
        typed_host(on).device
        if on and not sysroot
        else typed_machine(on).hardware.describe(str(sysroot or ""))
    )
    if as_json:
        derived = {
            "online_cpus": sorted(cpu for core in device.cores for cpu in core),
            "smt_sibling_groups": [core for core in device.cores if len(core) > 1],
            "cpu_bf16": device.cpu_has_bf16,
        }
        print_json({"hardware_class": device.hardware_class, **msgspec.to_builtins(device), **derived})
        return
    hardware_class, reason = device.classify()
    facts = [("Hardware class", f"{hardware_class}. {reason}"), *processor_facts(device)]
    if len(device.clusters) > 1:
        facts += [(tier_title(cluster), f"CPU {format_cpus(cluster.cpus)}") for cluster in device.clusters]
    print_table([*facts, *memory_facts(device), *accelerator_facts(device)])
