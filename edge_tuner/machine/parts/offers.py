"""The models that could be taken on a machine, and their downloads."""

import os
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from edge_tuner.engines.downloader import DownloadRequest, run_downloader
from edge_tuner.machine.offers.hub import search_from_here, why_hub_withholds
from edge_tuner.machine.offers.on_device import offers_in_folder, offers_in_lm_studio, offers_on_device
from edge_tuner.machine.offers.places import Places
from edge_tuner.models.catalogue.entries import catalogue_entries
from edge_tuner.models.hub.cache import path_in_cache
from edge_tuner.models.hub.deleting import delete_download
from edge_tuner.models.hub.partials import note_offer
from edge_tuner.models.offers.families import offer_of
from edge_tuner.models.offers.folders import read_model_at
from edge_tuner.schema.child_messages import OnProgress, Progress
from edge_tuner.schema.errors import CancelledError, EdgeTunerError
from edge_tuner.schema.models.hub_search import HubQuery, HubResult
from edge_tuner.schema.models.offer import DeviceOffers, ModelOffer, Offers
from edge_tuner.schema.plan.model import ModelProfile


class ModelOffers:
    def catalogue(self) -> list[ModelOffer]:
        """Returns the catalogue, with the bundled profiles. It does not look at what the machine has."""
        return [
            replace(
                offer_of(entry.profile, entry.reference),
                title=entry.title.removesuffix(f" {entry.profile.quantization}"),
                sha256=entry.sha256,
                gated=entry.gated,
                is_derived=entry.is_derived,
            )
            for entry in catalogue_entries()
        ]

    def on_device(self) -> DeviceOffers:
        """Returns the models that the machine has. It reads only the headers that it has not read before."""
        return offers_on_device()

    def in_lm_studio(self) -> list[ModelOffer]:
        """Returns those of LM Studio's models that an engine serves."""
        return offers_in_lm_studio()

    def in_folder(self, folder: str) -> Offers:
        """A relative path is taken from the home folder."""
        return offers_in_folder(Path(os.path.normpath(Path.home() / os.path.expanduser(folder))))  # noqa: PTH111

    def of_models(self, models: dict[str, ModelProfile]) -> list[ModelOffer]:
        """Makes offers of models that have been read, which are given by their references."""
        places = Places()
        return [places.placed(offer_of(model, reference)) for reference, model in models.items()]

    def search(self, query: HubQuery, *, cancelled: Callable[[], bool]) -> HubResult:
        return search_from_here(query, lambda _: None, cancelled)

    def why_hub_withholds(self, model: ModelProfile) -> str:
        """Returns why the machine could not download this model, or nothing."""
        return why_hub_withholds(model)

    def download(self, offer: ModelOffer, *, on_progress: OnProgress, cancelled: Callable[[], bool]) -> None:
        """Puts a model in the Hugging Face cache. It goes on from where an earlier download stopped."""
        model = offer.model
        cached = path_in_cache(model)
        if cached and read_model_at(cached).problem:  # The Hub's library would take a damaged file for whole.
            delete_download(model.location, model.subfolder)
        note_offer(replace(offer, is_named=False))
        on_progress(Progress(f"Asking Hugging Face for {model.hub_id}"))
        request = DownloadRequest(hub_id=model.hub_id, subfolder=model.subfolder, file=model.file)
        try:
            run_downloader(request, on_progress, cancelled)
        except CancelledError:
            raise CancelledError("The download was stopped. The next one goes on from there.") from None
        if not Places().placed(offer).on_device:
            raise EdgeTunerError(f"{model.location} was downloaded, but lacks its tokenizer or some weights.")

    def delete(self, location: str, subfolder: str = "", sha256: str = "") -> int:
        """Deletes a model from the Hugging Face cache, and returns the bytes that this frees."""
        return delete_download(location, subfolder, sha256)
