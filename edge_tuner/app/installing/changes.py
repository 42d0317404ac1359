"""Has a machine offer, install and remove engines. The machine downloads by itself. Every call blocks."""

from collections.abc import Callable, Sequence

from edge_tuner.app.installing.routes import routes_serving
from edge_tuner.app.project.sources import Host
from edge_tuner.kinds.table import KINDS
from edge_tuner.machine.machine import Machine
from edge_tuner.schema.child_messages import OnProgress
from edge_tuner.schema.errors import EdgeTunerError, NoInternetError, UnreachableError
from edge_tuner.schema.installs.offers import InstallOffer, RouteStatus


def make_offer(
    host: Host,
    routes: Sequence[RouteStatus],
    on_progress: OnProgress,
    cancelled: Callable[[], bool],
    *,
    engine: bool = True,
    model: bool = True,
) -> InstallOffer:
    """Returns the offer of the first route whose publisher answers the machine."""
    names = [route.name for route in routes]
    try:
        return host.machine.installs.offer(
            host.device, names, engine=engine, model=model, on_progress=on_progress, cancelled=cancelled
        )
    except NoInternetError as error:
        raise NoInternetError(_without_internet(host.machine, str(error))) from None


def install(host: Host, offer: InstallOffer, on_progress: OnProgress, cancelled: Callable[[], bool]) -> str:
    """Returns why there is no starter model, or nothing. An error ends by saying what has been changed."""
    try:
        return host.machine.installs.install(host.device, offer, on_progress=on_progress, cancelled=cancelled)
    except UnreachableError as error:
        error.args = (f"{error} The device removes whatever it had not finished installing.",)
        raise
    except EdgeTunerError as error:
        error.args = (f"{error} Nothing was changed.",)
        raise


def keep_own_model(machine: Machine, route: RouteStatus, path: str) -> None:
    """Puts a model that is on the machine in the starter model's place, if the engine serves it."""
    model = machine.installs.read_own_model(path)
    routes_serving([route], model)
    machine.installs.keep_own_model(KINDS[route.kind], model.name, path)


def _without_internet(machine: Machine, cause: str) -> str:
    if machine.is_local:
        problem = f"This machine has no internet: {cause}. Connect it to a network, and try again."
    else:
        problem = (
            f"{machine.label} has no internet: {cause}. A device downloads its engines by itself, so connect "
            "it to a network, or share this computer's connection with it, and try again."
        )
    return f"{problem} Or copy an engine onto it, and choose that with Program… on the Device page."
