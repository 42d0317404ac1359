"""Turns a planned set-up into a row, with each figure from the best source that has it."""

from typing import NamedTuple

from edge_tuner.app.models.ranking.grounds import Grounds
from edge_tuner.app.models.ranking.judging.demand import Demand
from edge_tuner.app.models.ranking.judging.fit import fit_of, lacks_engine, obstacle_to
from edge_tuner.app.models.ranking.judging.prediction import LoadOutcome, RowPrediction
from edge_tuner.app.models.ranking.rows import Basis, Figure, Row, Standing
from edge_tuner.app.project.services.setup import AnySetup
from edge_tuner.app.project.setup import Setup
from edge_tuner.app.project.verdict import fewer_users
from edge_tuner.app.tuning.calibrations import CalibrationStatus, weakest_of
from edge_tuner.results.stored import ListedRun
from edge_tuner.schema.models.offer import ModelOffer
from edge_tuner.schema.plan.model import CHAT
from edge_tuner.schema.units import count_of
from edge_tuner.search.prediction.prediction import Check
from edge_tuner.simulation.rough.ranges import range_around, rests_on_published_speeds

_ASSUMED = "No published speed is known for this engine, task or device, so its costs are assumed."


class _Source(NamedTuple):
    basis: Basis
    note: str
    decoding_spread: float = 1


class Judge:
    """Judges every row of one ranking, for one service of the project."""

    def __init__(self, setup: AnySetup, service: str, grounds: Grounds, *, rows_share_device: bool) -> None:
        self.demand = Demand(setup, service, rows_share_device=rows_share_device)
        self._service = service
        self._grounds = grounds
        self._before = setup.services[service]

    def row(self, whole: AnySetup, offer: ModelOffer, *, is_current: bool, check: Check) -> Row:
        """Raises BadInputError if the model can take none of the workload."""
        own = whole.services[self._service]
        device = own.whole_device
        gpu_bytes = 0 if device.has_unified_gpu else sum(gpu.mem_bytes for gpu in device.every_gpu)
        row = Row(
            offer=offer,
            device=whole.project.device,
            device_title=device.title,
            power_mode=device.power_mode,
            memory_bytes=device.ram_total_bytes + gpu_bytes,
            engine=own.kind.name,
            engine_label=own.kind.label,
            is_current=is_current,
            fit=fit_of(whole),
            standing=Standing.DOES_NOT_FIT,
            lacks_engine=lacks_engine(own),
            quality=self._grounds.quality.of(offer.model, offer.sha256),
        )
        if not row.fit.fits:
            return row
        row = self._with_figures(row, whole, check)
        obstacle = obstacle_to(own, self._before)
        return row._replace(standing=Standing.UNSUITED, obstacle=obstacle) if obstacle else row

    def share_at_slow_end(self, whole: AnySetup) -> float:
        """Returns the share within the targets if the device is as slow as the prediction's range allows."""
        speeds = {
            name: self._grounds.calibration_of(setup).ends(setup.plan).slow
            for name, setup in self._predicted_services(whole).items()
        }
        return RowPrediction(whole, speeds, self.demand, lambda: None).under(self.demand.own).within_targets

    def _predicted_services(self, whole: AnySetup) -> dict[str, Setup]:
        return (
            dict(whole.services)
            if self.demand.in_pipeline
            else {self._service: whole.services[self._service]}
        )

    def _with_figures(self, row: Row, whole: AnySetup, check: Check) -> Row:
        services = self._predicted_services(whole)
        statuses = {name: self._grounds.calibration_of(setup) for name, setup in services.items()}
        speeds = {name: status.speeds for name, status in statuses.items()}
        prediction = RowPrediction(whole, speeds, self.demand, check)
        own = services[self._service]
        alone = _predicted(own, statuses[self._service])
        # A pipeline's figures rest on all of its services, and so are as good as the worst of those.
        sources = [
            alone,
            *(_predicted(services[name], statuses[name]) for name in services if name != self._service),
        ]
        together = next((source for source in sources if source.basis == "assumed"), alone)

        outcome = prediction.under(self.demand.own)
        # A sweep begins with these very requests, and so could only miss them again.
        is_hopeless = self.demand.is_one_user and not outcome.within_targets
        users = 0 if is_hopeless else prediction.users()
        timed = alone
        turns = judged = together
        if found := self._measured_outcome(whole):
            measured, source, has_same_targets = found
            timed = turns = source
            if has_same_targets:
                outcome = measured
                judged = source
            else:
                outcome = measured._replace(within_targets=outcome.within_targets, lost=outcome.lost)
        if outcome.lost:
            timed = timed._replace(note=f"It leaves out {outcome.lost:,} that never complete. {timed.note}")
        return row._replace(
            standing=Standing.MEETS_TARGETS if outcome.holds else Standing.MISSES_TARGETS,
            speeds=weakest_of(statuses).basis,
            tokens_per_s=self._one_user(own, prediction, alone) if own.task == CHAT else None,
            ttfb_ms=_figure(outcome.ttfb_ms, timed),
            rtf=_figure(outcome.rtf, timed),
            voice_to_voice_ms=_figure(outcome.voice_to_voice_ms, turns),
            other_waits_ms=outcome.other_waits_ms,
            lost=outcome.lost,
            within_targets=_figure(outcome.within_targets, judged),
            users=Figure(users, together.basis, f"{_what_limits(own, users)} {together.note}".lstrip()),
        )

    def _measured_outcome(self, whole: AnySetup) -> tuple[LoadOutcome, _Source, bool] | None:
        """Returns what a run of this very set-up gave, and whether it was judged by the same targets."""
        if not (run := self._grounds.runs.of_workload(whole, self._service)):
            return None
        info = run.info if self.demand.in_pipeline else run.info.services.get(self._service, run.info)
        if not info.summary:
            return None
        has_same_targets = info.project.targets == self.demand.targets
        return LoadOutcome.of(info.summary, self._service), _measured(run), has_same_targets

    def _one_user(self, setup: Setup, prediction: RowPrediction, source: _Source) -> Figure | None:
        run = self._grounds.runs.of_one_user(setup)
        if run and run.info.summary:
            return _figure(run.info.summary.one_user_tokens_per_s, _measured(run))
        if not (rate := prediction.one_user_tokens_per_s()):
            return None
        return Figure(rate, source.basis, source.note, range_around(rate, source.decoding_spread))


def _figure(value: float | None, source: _Source) -> Figure | None:
    return None if value is None else Figure(value, source.basis, source.note)


def _measured(run: ListedRun) -> _Source:
    return _Source("measured", f"Measured in the run {run.folder.name}.")


def _predicted(setup: Setup, status: CalibrationStatus) -> _Source:
    spread = status.spread(setup.plan)
    if status.calibration or rests_on_published_speeds(spread):
        return _Source("predicted", str(status), spread.decoding)
    return _Source("assumed", f"{status} {_ASSUMED}", spread.decoding)


def _what_limits(setup: Setup, users: int) -> str:
    """Returns a sentence where it is not speed alone that limits the users."""
    plan = setup.plan
    places = len(plan.engines) * plan.first_stage.max_num_seqs
    if setup.task != CHAT or users < places:
        return ""
    if fewer := fewer_users(plan):
        return f"Its memory {fewer}, and any others wait for their turn."
    return f"It serves {count_of(places, 'user')} together, and any others wait. max_num_seqs sets that."
