"""`edge-tuner connect`."""

from typing import Annotated

import typer

from edge_tuner.cli.options import Json


def connect(
    device: Annotated[str, typer.Argument(metavar="ssh://[USER@]HOST[:PORT]", show_default=False)],
    remove: Annotated[
        bool, typer.Option("--remove", help="Take away what Edge Tuner has put on the device.")
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    as_json: Json = False,
) -> None:
    """Connect to a device over SSH, and install or update Edge Tuner there if need be."""
    from edge_tuner.cli import connecting  # its imports would slow the list of commands

    if remove:
        connecting.remove_copy(device, yes=yes, as_json=as_json)
    else:
        connecting.connect_device(device, yes=yes, as_json=as_json)
