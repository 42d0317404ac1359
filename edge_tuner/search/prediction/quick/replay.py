"""Plays prepared traffic on a plan's engines, and keeps only the waits."""

import math
from collections.abc import Hashable
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

from msgspec.structs import replace

from edge_tuner.routing.policies import POLICIES
from edge_tuner.schema.plan.model import CHAT
from edge_tuner.schema.plan.plan import Plan
from edge_tuner.schema.plan.speeds import Speeds
from edge_tuner.schema.project.project import Project, Targets
from edge_tuner.search.prediction.quick.engine import QuickEngine, StepTimes
from edge_tuner.search.prediction.quick.traffic import PreparedTraffic, Tokenization
from edge_tuner.simulation.contention import StagePlacement, slowdown
from edge_tuner.simulation.cost import simulated_engines
from edge_tuner.simulation.what_ifs.table import scheduler_for
from edge_tuner.workloads.schedule import Schedule

_stride_end = attrgetter("ends")


class Waits(NamedTuple):
    """What a quick replay found. The lists are of the completed requests."""

    ttfbs_ms: list[float]
    tpots_ms: list[float]
    within_targets: int
    requests: int  # with those that never ended


class QuickReplay:
    """A plan's engines, ready to be given any traffic. `QuickReplay.of` makes it, where it applies."""

    def __init__(self, times: list[StepTimes], policy: str, speeds: Speeds) -> None:
        self._times = times
        self._policy = policy
        engine = times[0].engine
        self._request_s = engine.cost.request_s
        without_costs = replace(speeds, by_cores=(), speech_factor=1.0, contention=None)
        self.tokenization = Tokenization(engine.context_tokens, engine.block_tokens, without_costs)
        first, *others = (StagePlacement.of(one.engine, 0) for one in times)
        # By the count of busy engines, which are taken to slow each other equally.
        self._slowdowns = [1.0, 1.0, *(slowdown(first, others[:count]) for count in range(1, len(times)))]

    @cached_property
    def layout(self) -> Hashable:
        """All that a replay's outcome depends on, apart from the traffic, the targets and `costs`."""
        engines = tuple((one.engine.max_running, one.engine.batch_tokens, one.outline) for one in self._times)
        return self.tokenization, engines, self._policy, tuple(self._slowdowns)

    @cached_property
    def costs(self) -> list[float]:
        """Every time that a replay adds up."""
        return [
            seconds
            for cost in (one.cost for one in self._times)
            for seconds in (
                *cost.step_s,
                cost.prefill_pair_s,
                cost.decode_pair_s,
                cost.sequence_s,
                cost.request_s,
            )
        ]

    @classmethod
    def of(cls, project: Project, plan: Plan, speeds: Speeds) -> "QuickReplay | None":
        """Returns None for what only the full prediction can play: speech, what-ifs and limits on routing."""
        if plan.model.task != CHAT or project.routing.has_limits:
            return None
        times = []
        for engine in simulated_engines(plan, project.simulation, speeds):
            if not (outline := scheduler_for(engine, jump=True).outline()):
                return None
            times.append(StepTimes(engine, outline))
        return cls(times, project.routing.policy, speeds)

    def play(self, traffic: PreparedTraffic, targets: Targets, most_misses: float = math.inf) -> Waits:
        """Plays the traffic. It gives up once more than `most_misses` requests have missed the targets."""
        schedule = Schedule(traffic.workload, traffic.load)
        engines = [QuickEngine(times, traffic) for times in self._times]
        is_single = len(engines) == 1
        policy = POLICIES[self._policy]()
        most_ttfb_ms = targets.ttfb_ms or math.inf
        most_tpot_ms = targets.tpot_ms or math.inf
        most_e2e_ms = targets.e2e_ms or math.inf
        ttfbs_ms: list[float] = []
        tpots_ms: list[float] = []
        sent = misses = 0
        now_s = clock = 0.0
        wake_s = schedule.wake_s
        engine = engines[0]
        slower = 1.0
        while misses <= most_misses:
            if not is_single:
                engine = min(engines, key=_stride_end)
                slower = self._slowdowns[sum(one.ends < math.inf for one in engines)]
            ends_s = now_s + (engine.ends - clock) * slower
            if wake_s < ends_s:
                if wake_s > now_s:
                    clock += (wake_s - now_s) / slower
                    now_s = wake_s
                if not (due := schedule.take(now_s)):
                    if schedule.over(now_s):
                        break
                else:
                    if not is_single:
                        inflight = [one.inflight for one in engines]
                        prefix = traffic.routing_prefixes[due[0]]
                        engine = engines[policy.pick(range(len(engines)), inflight, prefix)]
                    engine.add(*due, clock)
                    sent += 1
                wake_s = schedule.wake_s
                continue
            now_s = ends_s
            clock = engine.ends
            for request in engine.end_stride(now_s):
                sent_s = request.arrival_s - self._request_s
                later_tokens = traffic.jobs[request.index].output_tokens - 1
                ttfb_ms = 1000 * (request.first_s - sent_s)
                tpot_ms = 1000 * (now_s - request.first_s) / later_tokens if later_tokens else 0
                ttfbs_ms.append(ttfb_ms)
                tpots_ms.append(tpot_ms)
                if ttfb_ms > most_ttfb_ms or tpot_ms > most_tpot_ms or 1000 * (now_s - sent_s) > most_e2e_ms:
                    misses += 1
                schedule.request_ended(request.index, now_s)
                wake_s = schedule.wake_s
        unsent = sum(1 for _ in schedule.stranded())
        return Waits(ttfbs_ms, tpots_ms, len(ttfbs_ms) - misses, sent + unsent)
