"""Lists the models on this machine: those it downloaded or was sent, and those of other programs."""

import os
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from edge_tuner.engines.model_finding import with_reported_layers
from edge_tuner.kinds.table import KINDS, kinds_serving
from edge_tuner.machine.offers.places import Places
from edge_tuner.machine.sending.records import all_records
from edge_tuner.models.hub.cache import (
    cached_hub_ids,
    cached_snapshot,
    path_in_cache,
    snapshot_of,
    snapshots_of,
)
from edge_tuner.models.hub.partials import begun_downloads
from edge_tuner.models.hub.repository import HUB_REFERENCE
from edge_tuner.models.offers.families import offer_of
from edge_tuner.models.offers.folders import Reading, model_paths_in, read_model_at, read_once
from edge_tuner.models.offers.suitability import why_not_offered
from edge_tuner.models.starters import installed_starters
from edge_tuner.schema.models.offer import DeviceOffers, ModelOffer, Offers, PartialDownload, Skipped
from edge_tuner.schema.plan.model import SAFETENSORS


class _Found(NamedTuple):
    reference: str
    reading: Reading
    real_path: str = ""  # by which a link to a model that is already listed is known


def offers_on_device() -> DeviceOffers:
    places = Places()
    found = (*_in_hub_cache(), *_starters(), *_in_stores(), *_sent(), *_in_lm_studio(places))
    offers, skipped = _sorted_out(found, places)
    whole = {offer.model.location for offer in offers}  # Another program may have ended a download.
    unfinished = (download for download in _partial_downloads() if download.location not in whole)
    return DeviceOffers(offers, skipped, tuple(unfinished))


def offers_in_lm_studio() -> list[ModelOffer]:
    places = Places()
    offers, _ = _sorted_out(_in_lm_studio(places), places)
    return list(offers)


def offers_in_folder(folder: Path) -> Offers:
    """Returns the models in a folder and in the folders directly inside it."""
    offers, skipped = _sorted_out(map(_at_path, model_paths_in(folder, depth=1)), Places())
    return Offers(offers, skipped)


def _sorted_out(
    found: Iterable[_Found], places: Places
) -> tuple[tuple[ModelOffer, ...], tuple[Skipped, ...]]:
    offers = []
    skipped = []
    listed = set()
    for reference, reading, real_path in found:
        if real_path and real_path in listed:
            continue
        model = reading.model
        reason = why_not_offered(model) if model else reading.problem
        if model and not reason and kinds_serving(model):
            offers.append(places.placed(offer_of(with_reported_layers(model, may_ask=False), reference)))
            listed.add(real_path)
        else:
            skipped.append(Skipped(reference, reason or "No engine serves it."))
    return tuple(offers), tuple(skipped)


def _at_path(path: Path) -> _Found:
    return _Found(str(path), read_model_at(path), os.path.realpath(path))


def _in_hub_cache() -> Iterator[_Found]:
    """A download moves a repository on to its latest commit. What only older ones have is named by path."""
    for hub_id in cached_hub_ids():
        for snapshot in snapshots_of(hub_id):
            for path in model_paths_in(snapshot):
                # A folder inside a snapshot is a part of something else, such as a pipeline's text encoder.
                if path == snapshot or not path.is_dir():
                    yield _in_snapshot(hub_id, snapshot, path)


def _in_snapshot(hub_id: str, snapshot: Path, path: Path) -> _Found:
    found = _at_path(path)
    model = found.reading.model
    file = "" if path == snapshot else path.relative_to(snapshot).as_posix()
    reference = f"{hub_id}:{file}" if file else hub_id
    is_latest = snapshot == snapshot_of(hub_id) and HUB_REFERENCE.fullmatch(reference)
    if model and model.weights_format == SAFETENSORS:
        weights = sorted(os.path.realpath(weights) for weights in path.glob("*.safetensors"))
        found = found._replace(real_path=str(weights))
        if not cached_snapshot(hub_id, revision=snapshot.name):
            problem = Reading(problem="Some of its weights, or its tokenizer, have not been downloaded.")
            return _Found(reference if is_latest else found.reference, problem)
    if not is_latest:
        return found
    if model is None:
        return found._replace(reference=reference)
    name = model.name if file else hub_id.partition("/")[2]
    on_hub = replace(model, name=name, folder="", hub_id=hub_id, file=file)
    return _Found(reference, Reading(on_hub), found.real_path) if path_in_cache(on_hub) else found


def _starters() -> Iterator[_Found]:
    """A starter keeps its Hub location, so that it is one offer with the catalogue's entry."""
    for hub_id, file, path in installed_starters():
        found = _at_path(path)
        if model := found.reading.model:
            on_hub = replace(model, folder="", hub_id=hub_id, file=file)
            if not path_in_cache(on_hub):
                yield found._replace(reading=Reading(on_hub))


def _in_stores() -> Iterator[_Found]:
    for kind in KINDS.values():
        for stored in kind.stored_models():
            read = partial(kind.read_stored_model, stored.name)
            reading = read_once(stored.reference, map(Path, stored.files), read)
            yield _Found(stored.reference, reading)


def _in_lm_studio(places: Places) -> Iterator[_Found]:
    return (_at_path(path) for folder in places.lm_studio for path in model_paths_in(folder))


def _sent() -> Iterator[_Found]:
    """A project names a sent model by its path on the computer that sent it."""
    for copy in (record.as_copy() for record in all_records()):
        if copy.is_usable_model:
            path = Path(copy.path)
            inside = model_paths_in(path, depth=0) if path.is_dir() else [path]
            if len(inside) == 1 or path in inside:
                yield _at_path(inside[-1])._replace(reference=copy.source)


def _partial_downloads() -> Iterator[PartialDownload]:
    for note in begun_downloads():
        if arrived_bytes := note.arrived_bytes:
            yield PartialDownload(note.location, arrived_bytes, note.offer)
    for copy in (record.as_copy() for record in all_records() if record.parcel.hub_id):
        if copy.arrived_bytes and not copy.is_whole:
            yield PartialDownload(copy.source, copy.arrived_bytes)
