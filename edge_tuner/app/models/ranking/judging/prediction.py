"""Predicts one row: with the quick replay where that applies, and otherwise as `predict` does."""

from bisect import bisect_right
from collections.abc import Mapping
from statistics import median
from typing import NamedTuple

from edge_tuner.app.models.ranking.judging.demand import Demand, Traffic
from edge_tuner.app.project.services.setup import AnySetup
from edge_tuner.app.tuning.one_user import LONE_LOAD, lone_reply
from edge_tuner.schema.plan.speeds import Speeds
from edge_tuner.schema.project.project import WITHIN_TARGETS
from edge_tuner.schema.run.records import Summary
from edge_tuner.search.capacity import USER_COUNTS
from edge_tuner.search.prediction.prediction import Check, predict, predict_pipeline
from edge_tuner.search.prediction.quick.replay import QuickReplay
from edge_tuner.search.prediction.services import PredictedService


class LoadOutcome(NamedTuple):
    """How a row does under one load. The times are medians, and None if no request completed."""

    within_targets: float
    lost: int
    ttfb_ms: float | None
    rtf: float | None = None
    voice_to_voice_ms: float | None = None
    other_waits_ms: Mapping[str, float] = {}

    @classmethod
    def of(cls, summary: Summary, service: str) -> "LoadOutcome":
        """`summary` is that of a pipeline, or else of the service alone."""
        own = summary.services.get(service, summary)
        lost = summary.requests.total - summary.requests.completed
        others: dict[str, float] = {}
        for phase in summary.phases:
            if phase.service not in ("", service):
                others[phase.service] = others.get(phase.service, 0) + phase.mean_ms
        medians = own.ttfb_ms.p50, own.rtf.p50, summary.voice_to_voice_ms.p50
        return cls(summary.attainment or 0, lost, *medians, others)

    @property
    def holds(self) -> bool:
        return not self.lost and self.within_targets >= WITHIN_TARGETS


class RowPrediction:
    """Plays a ranking's traffic on one planned row. `speeds` are by service."""

    def __init__(self, whole: AnySetup, speeds: Mapping[str, Speeds], demand: Demand, check: Check) -> None:
        self._whole = whole
        self._speeds = speeds
        self._demand = demand
        self._check = check
        self._own = whole.services[demand.service]
        self._quick = QuickReplay.of(self._own.project, self._own.plan, speeds[demand.service])

    def one_user_tokens_per_s(self) -> float | None:
        plan = self._own.plan
        context = plan.first_stage.max_model_len
        lone_replies = self._demand.lone_replies
        if context not in lone_replies:
            lone_replies[context] = Traffic(LONE_LOAD, lone_reply(plan))
        traffic = lone_replies[context]
        if not self._quick:
            return self._predict_alone(traffic).user_tokens_per_s
        waits = self._quick.play(traffic.prepared(self._quick.tokenization), self._demand.targets)
        return 1000 / waits.tpots_ms[0] if any(waits.tpots_ms) else None

    def under(self, traffic: Traffic, *, may_give_up: bool = False) -> LoadOutcome:
        """With `may_give_up`, only `holds` of the outcome is to be relied on."""
        demand = self._demand
        if demand.in_pipeline:
            return LoadOutcome.of(self._predict_pipeline(traffic), demand.service)
        if not self._quick:
            return LoadOutcome.of(self._predict_alone(traffic), demand.service)
        prepared = traffic.prepared(self._quick.tokenization)
        allowed_share = 1 - WITHIN_TARGETS if may_give_up else 1
        waits = self._quick.play(prepared, demand.targets, most_misses=allowed_share * len(prepared.jobs))
        ttfbs_ms = waits.ttfbs_ms
        lost = waits.requests - len(ttfbs_ms)
        return LoadOutcome(
            waits.within_targets / waits.requests, lost, median(ttfbs_ms) if ttfbs_ms else None
        )

    def users(self) -> int:
        """Returns how many users it holds at once, among the counts that `capacity` tries.

        The answer is usually near the count that the engines serve together, so the search starts there.
        """
        plan = self._own.plan
        served_together = 1 if self._demand.in_pipeline else len(plan.engines) * plan.first_stage.max_num_seqs
        position = max(0, bisect_right(USER_COUNTS, served_together) - 1)
        if not self._holds(USER_COUNTS[position]):
            return next(filter(self._holds, reversed(USER_COUNTS[:position])), 0)
        while position + 1 < len(USER_COUNTS) and self._holds(USER_COUNTS[position + 1]):
            position += 1
        return USER_COUNTS[position]

    def _holds(self, users: int) -> bool:
        traffic = self._demand.of_users(users)
        if traffic is None:
            return False

        def simulate() -> bool:
            return self.under(traffic, may_give_up=True).holds

        if not (self._quick and self._demand.rows_share_device):
            return simulate()
        return self._demand.sweeps.holds((users, self._quick.layout), self._quick.costs, simulate)

    def _predict_alone(self, traffic: Traffic) -> Summary:
        project = self._demand.judging(self._own.project, traffic)
        speeds = self._speeds[self._demand.service]
        return predict(project, self._own.plan, traffic.workload, speeds, check=self._check)

    def _predict_pipeline(self, traffic: Traffic) -> Summary:
        services = {
            name: PredictedService(service.project, service.plan, self._speeds[name])
            for name, service in self._whole.services.items()
        }
        project = self._demand.judging(self._whole.project, traffic)
        return predict_pipeline(project, services, traffic.workload, check=self._check)
