"""The engines and starter models that Edge Tuner installs on a machine.

The installers are imported only when they are used, since they would slow the start of every command.
"""

from collections.abc import Callable
from pathlib import Path

from edge_tuner.kinds.kind import Kind
from edge_tuner.models.resolve import resolve_model
from edge_tuner.schema.child_messages import OnProgress
from edge_tuner.schema.installs.offers import Catalogue, InstallOffer
from edge_tuner.schema.installs.receipts import Installed
from edge_tuner.schema.plan.device import DeviceProfile
from edge_tuner.schema.plan.model import ModelProfile


class Installs:
    def catalogue(self, device: DeviceProfile) -> Catalogue:
        from edge_tuner.machine.installing.catalogue import read_catalogue

        return read_catalogue(device)

    def offer(
        self,
        device: DeviceProfile,
        routes: list[str],
        *,
        engine: bool,
        model: bool,
        on_progress: OnProgress,
        cancelled: Callable[[], bool],
    ) -> InstallOffer:
        """Returns the offer of the first route whose publisher answers.

        `engine` and `model` say which parts are wanted. A model that is installed already is kept.
        """
        from edge_tuner.machine.installing.offers import make_offer

        return make_offer(device, routes, on_progress, cancelled, engine=engine, model=model)

    def install(
        self,
        device: DeviceProfile,
        offer: InstallOffer,
        *,
        on_progress: OnProgress,
        cancelled: Callable[[], bool],
    ) -> str:
        """Installs what was offered, and returns why there is no starter model, or nothing if there is one.

        It raises if the engine cannot be installed. If only the model fails, the engine stays.
        """
        from edge_tuner.machine.installing.changes import install

        return install(device, offer, on_progress, cancelled)

    def read_own_model(self, path: str) -> ModelProfile:
        """Reads a model that is to take the starter model's place. It never asks Hugging Face."""
        return resolve_model(_absolute(path))

    def keep_own_model(self, kind: Kind, title: str, path: str) -> None:
        """Records the user's own model in the starter model's place. Its files stay where they are."""
        from edge_tuner.machine.installing.changes import keep_own_model

        keep_own_model(kind, title, _absolute(path))

    def remove(self, kind: Kind) -> list[Installed]:
        """Removes the engine and its starter model, and returns what was there."""
        from edge_tuner.machine.installing.changes import remove_installation

        return remove_installation(kind)


def _absolute(path: str) -> str:
    return str(Path(path).expanduser().absolute())
