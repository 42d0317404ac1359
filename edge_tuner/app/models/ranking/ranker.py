"""Ranks models for a project's device, or devices for its models. Neither asks anything of a machine."""

from collections.abc import Callable, Collection, Iterable, Sequence

from edge_tuner.app.models.ranking.grounds import Grounds
from edge_tuner.app.models.ranking.judging.judge import Judge
from edge_tuner.app.models.ranking.order import best_devices_first, best_models_first
from edge_tuner.app.models.ranking.reasons import caveat_on, why_this_device, why_this_model
from edge_tuner.app.models.ranking.rows import Ranking, Row, Standing
from edge_tuner.app.models.ranking.taking import chosen_service, is_current, take_device, take_model
from edge_tuner.app.project.services.setup import AnySetup
from edge_tuner.app.project.setup import Setup
from edge_tuner.app.tuning.readiness import why_not_predicted
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.models.offer import ModelOffer, Skipped
from edge_tuner.search.prediction.prediction import Check
from edge_tuner.storage.devices import bundled_devices, find_device, own_devices

OnProgress = Callable[[float], object]


def rank_models(
    setup: AnySetup,
    offers: Iterable[ModelOffer],
    grounds: Grounds,
    *,
    service: str = "",
    kept: Collection[str] = (),
    check: Check = lambda: None,
    on_progress: OnProgress = lambda _share: None,
) -> Ranking:
    """Ranks the offers that have the service's task, each as it would be once taken.

    `kept` is as for `take_model`. `check` is called for every row, and may raise to give up.
    """
    service = chosen_service(setup, service)
    setup = grounds.applied_to(setup)
    before = setup.services[service]
    judge = Judge(setup, service, grounds, rows_share_device=True)

    def take(offer: ModelOffer) -> AnySetup:
        return take_model(setup, offer, service, kept=kept, brief=True).setup

    suitable = [offer for offer in offers if offer.model.task == before.task]
    rows = []
    skipped = []
    for done, offer in enumerate(suitable):
        check()
        on_progress(done / len(suitable))
        try:
            rows.append(judge.row(take(offer), offer, is_current=is_current(before, offer), check=check))
        except BadInputError as error:
            skipped.append(Skipped(offer.reference, str(error)))
    return among(_without_rows(judge, skipped, lambda row: take(row.offer)), rows)


def rank_devices(
    setup: AnySetup,
    grounds: Grounds,
    *,
    service: str = "",
    check: Check = lambda: None,
    on_progress: OnProgress = lambda _share: None,
) -> Ranking:
    """Ranks the bundled and the user's own profiles for the project. Its figures are those of one service."""
    if reason := why_not_predicted(setup):
        raise BadInputError(f"{reason} Name a model to compare devices for.")
    service = chosen_service(setup, service)
    judge = Judge(setup, service, grounds, rows_share_device=False)
    own = setup.services[service]
    offer = _offer_of(own)
    current = find_device(setup.project.device) if own.resolved.other_device else None
    devices = {**bundled_devices(), **own_devices()}
    rows = []
    skipped = []
    for done, (device, path) in enumerate(devices.items()):
        check()
        on_progress(done / len(devices))
        try:
            rows.append(
                judge.row(take_device(setup, device).setup, offer, is_current=path == current, check=check)
            )
        except BadInputError as error:
            skipped.append(Skipped(device, str(error)))
    rows = best_devices_first(rows)
    ranking = _without_rows(judge, skipped, lambda row: take_device(setup, row.device).setup)
    return _with_rows(ranking, rows, why_this_device(rows, ranking.noun))


def _offer_of(setup: Setup) -> ModelOffer:
    model = setup.resolved.model
    return ModelOffer(
        reference=setup.project.model, model=model, title=model.name, family=model.name, is_named=True
    )


def among(ranking: Ranking, rows: Iterable[Row]) -> Ranking:
    """Returns the ranking of only these models, which may come from several rankings of one set-up."""
    ordered = best_models_first(list(rows))
    return _with_rows(ranking, ordered, why_this_model(ordered, ranking.noun))


def _without_rows(judge: Judge, skipped: Sequence[Skipped], take: Callable[[Row], AnySetup]) -> Ranking:
    demand = judge.demand
    return Ranking(
        conditions=str(demand),
        task=demand.task,
        service=demand.service,
        in_pipeline=demand.in_pipeline,
        share_at_slow_end=lambda row: judge.share_at_slow_end(take(row)),
        skipped=tuple(skipped),
    )


def _with_rows(ranking: Ranking, rows: Sequence[Row], reason: str) -> Ranking:
    best = rows[0] if rows and rows[0].standing == Standing.MEETS_TARGETS else None
    caveat = caveat_on(best, ranking.share_at_slow_end(best), ranking.noun) if best else ""
    return ranking._replace(rows=tuple(rows), recommended=best, reason=reason, caveat=caveat)
