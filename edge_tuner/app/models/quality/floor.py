"""Finds the files of a project's models that the tuner may try: those on the device above its floor."""

from edge_tuner.app.models.offers.offline import family_offers
from edge_tuner.app.models.quality.lookup import read_known_quality
from edge_tuner.app.project.services.setup import AnySetup
from edge_tuner.app.project.setup import Setup
from edge_tuner.quality.variants import why_not_variants
from edge_tuner.quality.wording import format_kl
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.plan.model import CHAT, GGUF
from edge_tuner.schema.run.quality import Loss, SearchedFile
from edge_tuner.schema.worker_messages import with_service_name


def has_files_to_search(service: Setup) -> bool:
    """Returns whether a quality floor has any effect on a service."""
    return service.task == CHAT and service.plan.model.weights_format == GGUF and not service.attached


def files_to_search(setup: AnySetup) -> tuple[SearchedFile, ...]:
    """Returns each service's own file and its variants, with the reason for any that is left out.

    Without a floor there are none. It blocks, and raises BadInputError if the project is below its own floor.
    """
    most_kl = setup.project.search.max_kl_divergence
    if not most_kl:
        return ()
    services = {name: service for name, service in setup.services.items() if has_files_to_search(service)}
    if not services:
        raise BadInputError(
            "A quality floor chooses among the GGUF files of a language model, and this project has none. "
            "Set max_kl_divergence to 0."
        )
    return tuple(file for name, service in services.items() for file in _files_of(name, service, most_kl))


def _files_of(name: str, service: Setup, most_kl: float) -> list[SearchedFile]:
    machine = service.host.machine
    model = service.resolved.model
    offers = [
        offer
        for offer in family_offers(machine, service.project.model, service.project.engine)
        if offer.on_device
        and offer.model.location != model.location
        and offer.model.weights_format == GGUF
        and service.kind.serves(offer.model)
        and not why_not_variants(offer.model, model)
    ]
    others = [offer.model for offer in offers]
    known = read_known_quality(machine, [model, *others])
    own = SearchedFile(service=name, reference=service.project.model, model=model, loss=known.loss_of(model))
    if own.loss and own.loss.kl_divergence > most_kl:
        message = (
            f"{model.name} is itself below the quality floor: {_why_below_floor(own.loss, most_kl)}. "
            "Begin with a larger file, or allow more loss."
        )
        raise BadInputError(with_service_name(name, message))
    files = [own]
    for offer, difference in zip(offers, machine.quality.differences(model, others), strict=True):
        loss = known.loss_of(offer.model, offer.sha256)
        reason = f"it is another model, since {difference}" if difference else _why_below_floor(loss, most_kl)
        files.append(
            SearchedFile(
                service=name, reference=offer.reference, model=offer.model, loss=loss, why_left_out=reason
            )
        )
    return files


def _why_below_floor(loss: Loss | None, most_kl: float) -> str:
    if loss is None:
        return "its loss is unknown until it is measured"
    if loss.kl_divergence <= most_kl:
        return ""
    basis = "assumed" if loss.is_assumed else "measured"
    return f"its {basis} KL divergence is {format_kl(loss.kl_divergence)}, and at most {most_kl:g} is allowed"
