"""`edge-tuner setup`."""

from typing import Annotated

import typer

from edge_tuner.cli import installing
from edge_tuner.cli.devices import DeviceOption, typed_host
from edge_tuner.cli.options import Json
from edge_tuner.schema.errors import BadInputError


def setup(
    route: Annotated[
        str | None,
        typer.Argument(metavar="[ROUTE]", help="One of --list. By default, the best for this machine."),
    ] = None,
    list_routes: Annotated[
        bool, typer.Option("--list", help="List the routes, and what is installed.")
    ] = False,
    remove: Annotated[
        bool, typer.Option("--remove", help="Remove what ROUTE installed, or everything.")
    ] = False,
    model: Annotated[
        str,
        typer.Option(metavar="FOLDER|FILE", help="Your own model, in place of the starter model."),
    ] = "",
    device: DeviceOption = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    as_json: Json = False,
) -> None:
    """Install an engine and a starter model in a private folder, or remove them."""
    actions = [given for given in (list_routes, remove, model) if given]
    if len(actions) > 1:
        raise BadInputError("Give only one of --list, --remove and --model.")
    host = typed_host(device)
    if list_routes:
        installing.list_routes(host, route, as_json=as_json)
    elif remove:
        installing.remove_engines(host, route, yes=yes, as_json=as_json)
    else:
        installing.install_engine(host, route, model, yes=yes, as_json=as_json)
