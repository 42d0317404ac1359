"""Which ways of installing an engine suit this machine. Nothing here asks a network."""

from edge_tuner.engines.installing.receipts import read_receipts
from edge_tuner.engines.installing.table import ROUTES, STARTERS
from edge_tuner.engines.programs import variable_in_force
from edge_tuner.installers.source import Source
from edge_tuner.kinds.kind import Kind
from edge_tuner.kinds.route import Route
from edge_tuner.kinds.table import KINDS
from edge_tuner.schema.installs.offers import Catalogue, RouteStatus, Starter
from edge_tuner.schema.installs.receipts import Receipts
from edge_tuner.schema.plan.device import DeviceProfile
from edge_tuner.schema.plan.model import CHAT
from edge_tuner.storage.settings import Settings, read_settings


def read_catalogue(device: DeviceProfile) -> Catalogue:
    receipts = read_receipts()
    settings = read_settings()
    routes = sorted(ROUTES.values(), key=lambda route: _rank(route, device))
    return Catalogue(
        routes=tuple(_status_of(route, device, receipts) for route in routes),
        starters={
            kind: Starter(title=starter.title, page=starter.page, hosts=_hosts_of(starter, device))
            for kind, starter in STARTERS.items()
        },
        receipts=receipts,
        overruled={kind.name: _other_engine_warning(kind, settings) for kind in KINDS.values()},
    )


def _rank(route: Route, device: DeviceProfile) -> tuple[bool, bool, bool, int]:
    """Routes that suit the machine come first. Of those, engines for chat do, and then those for its GPU."""
    return (
        bool(route.obstacle(device)),
        CHAT not in route.kind.tasks,
        not route.uses_gpu(device),
        route.preference_on(device),
    )


def _status_of(route: Route, device: DeviceProfile, receipts: Receipts) -> RouteStatus:
    engine = receipts.engines.get(route.kind.name)
    return RouteStatus(
        name=route.name,
        label=route.label,
        kind=route.kind.name,
        hosts=_hosts_of(route, device),
        obstacle=route.obstacle(device),
        installed=engine if engine and engine.source == route.name else None,
    )


def _hosts_of(source: Source, device: DeviceProfile) -> tuple[str, ...]:
    return tuple(dict.fromkeys(source.hosts(device)))


def _other_engine_warning(kind: Kind, settings: Settings) -> str:
    if variable := variable_in_force(kind):
        return f"{variable} names another {kind.label}, which is used while it is set."
    if chosen := settings.images.get(kind.name) or settings.programs.get(kind.program_setting):
        return f"{chosen} is used until you press Search instead on the Device page."
    return ""
