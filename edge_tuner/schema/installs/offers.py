"""What can be installed on a machine, and what the user is asked to agree to."""

from msgspec import Struct

from edge_tuner.schema.installs.orders import InstallOrder
from edge_tuner.schema.installs.receipts import Installed, Receipts


class RouteStatus(Struct, frozen=True, kw_only=True):
    """A way of installing an engine, as it stands on one machine."""

    name: str
    label: str
    kind: str
    hosts: tuple[str, ...]  # the servers that are asked for sizes
    obstacle: str  # why it is not for the machine; empty if it is
    installed: Installed | None  # the engine that this route installed


class Starter(Struct, frozen=True, kw_only=True):
    """The small model that goes with a kind of engine."""

    title: str
    page: str  # from which it can be downloaded by hand
    hosts: tuple[str, ...]


class Catalogue(Struct, frozen=True, kw_only=True):
    """All that `setup` and the install dialog show of a machine. Making it asks no network."""

    routes: tuple[RouteStatus, ...]  # best first
    starters: dict[str, Starter]  # by kind
    receipts: Receipts
    overruled: dict[str, str]  # by kind, a warning if the user has named an engine that comes before ours


class InstallOffer(Struct, frozen=True, kw_only=True):
    """What a machine would download. The user agrees to it, and the machine then installs exactly this."""

    route: RouteStatus
    engine: InstallOrder | None  # None keeps the one that is installed
    model: InstallOrder | None  # None keeps the one that is installed, or goes without
    model_problem: str  # why the starter model cannot be had
    passed_over: tuple[str, ...]  # why each better route was not taken
    notes: tuple[str, ...]
    disk_needs: dict[str, int]  # the most bytes that it needs, by folder
    shortage: str  # says so if the disk has too little room
