"""What Edge Tuner has installed on a machine. The paths are that machine's own."""

from msgspec import Struct


class Installed(Struct, frozen=True, kw_only=True):
    """An engine or a model that is whole, and can be used."""

    title: str
    path: str  # of the program or the model. It means nothing for an image
    folder: str  # that holds it
    image: str = ""
    source: str = ""  # the route's or the starter's name. Empty for a model of the user's own
    size_bytes: int = 0
    installed_at: float = 0


class Receipts(Struct, frozen=True, kw_only=True):
    """All that a machine's private folder holds, by the name of each kind of engine."""

    folder: str = ""
    engines: dict[str, Installed] = {}
    models: dict[str, Installed] = {}  # the starter model, or the user's own that took its place

    def removable(self, kind: str) -> list[Installed]:
        """Returns what a removal would delete. A model of the user's own is never among it."""
        both = (self.engines.get(kind), self.models.get(kind))
        return [installed for installed in both if installed and installed.source]
