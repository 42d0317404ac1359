"""The traffic and the targets that every row of a ranking is judged by."""

from collections.abc import Mapping
from pathlib import PurePath
from statistics import mean

from msgspec.structs import replace

from edge_tuner.app.models.ranking.judging.sweeps import SweepMemory
from edge_tuner.app.project.services.setup import AnySetup
from edge_tuner.app.runs.workloads import source_of, workload_of
from edge_tuner.app.tuning.forecasts import QUICK_REQUESTS, first_requests
from edge_tuner.results.measures import MEASURES
from edge_tuner.schema.plan.model import CHAT
from edge_tuner.schema.project.load import Load
from edge_tuner.schema.project.project import WITHIN_TARGETS, Project, Targets
from edge_tuner.schema.run.workload import Workload
from edge_tuner.schema.units import count_of, format_ms, format_seconds
from edge_tuner.search.capacity import USER_COUNTS, with_users
from edge_tuner.search.prediction.quick.traffic import PreparedTraffic, Tokenization
from edge_tuner.tasks.table import TASKS

_STAND_IN_TARGETS = Targets(tpot_ms=100)  # for a project that has switched off all of its own


class Traffic:
    """One load with its requests. It keeps each form that a quick replay has needed of them."""

    def __init__(self, load: Load, workload: Workload) -> None:
        self.load = load
        self.workload = workload
        self._prepared: dict[Tokenization, PreparedTraffic] = {}

    def prepared(self, tokenization: Tokenization) -> PreparedTraffic:
        if tokenization not in self._prepared:
            self._prepared[tokenization] = PreparedTraffic(self.workload, self.load, tokenization)
        return self._prepared[tokenization]


class Demand:
    """What is asked of one service. A ranking makes one, and its rows share the workloads that it makes.

    A service of a pipeline is judged by the pipeline's turns, unless another service is attached and so
    cannot be predicted. Any other service is judged by its own requests while the others are idle.
    """

    def __init__(self, setup: AnySetup, service: str, *, rows_share_device: bool) -> None:
        own = setup.services[service]
        others_are_planned = not any(
            other.attached for name, other in setup.services.items() if name != service
        )
        self.service = service
        self.rows_share_device = rows_share_device  # If not, the other services differ from row to row too.
        self.task = own.task
        self.in_pipeline = service in setup.project.pipeline and others_are_planned
        self._noun = "turn" if self.in_pipeline else "request"
        self._judged = setup if self.in_pipeline else own
        load = setup.project.workload
        self._load = load if self._judged is setup else TASKS[own.task].default_load(load)
        names = ("voice_to_voice_ms",) if self.in_pipeline else TASKS[own.task].targets
        targets = self._judged.project.targets
        self.has_own_targets = any(getattr(targets, name) for name in names)
        self.targets = targets if self.has_own_targets else _STAND_IN_TARGETS
        self._limits = {name: limit for name in names if (limit := getattr(self.targets, name))}
        self.own = self._traffic(first_requests(self._load, QUICK_REQUESTS))
        self._of_users: dict[int, Traffic | None] = {}
        self.sweeps = SweepMemory()
        self.lone_replies: dict[int, Traffic] = {}  # by the model's context

    @property
    def is_one_user(self) -> bool:
        return (
            self._load.mode == "concurrency"
            and self._load.concurrency == 1
            and len(self.own.workload.requests) > 1
        )

    def of_users(self, users: int) -> Traffic | None:
        """Returns what `capacity` sends for this many users, or None if there are too few conversations."""
        assert users in USER_COUNTS
        if users not in self._of_users:
            traffic = self._traffic(with_users(self._load, users))
            self._of_users[users] = traffic if traffic.workload.conversations() >= users else None
        return self._of_users[users]

    def judging(self, project: Project, traffic: Traffic) -> Project:
        return replace(project, workload=traffic.load, targets=self.targets)

    def _traffic(self, load: Load) -> Traffic:
        return Traffic(load, workload_of(self._judged, load))

    def __str__(self) -> str:
        label = "Targets" if self.has_own_targets else "The project has no targets, so these stand in"
        limits = _limits_in_words(self._limits, self.task)
        share = f"{WITHIN_TARGETS:.0%} of {self._noun}s"
        return f"Traffic: {self._traffic_in_words()}. {label}: {limits}, for {share}."

    def _traffic_in_words(self) -> str:
        load = self.own.load
        workload = self.own.workload
        requests = workload.requests
        size = count_of(len(requests), self._noun)
        if len(requests) == QUICK_REQUESTS and self._load.max_requests != QUICK_REQUESTS:
            size = f"the first {size}"
        if source := source_of(self._judged.project):
            size += f" of {PurePath(source).name}"
        if load.mode == "concurrency":
            pace = f"from {count_of(load.concurrency, 'user')} at once"
        elif not load.source:
            pace = f"at {load.rate * load.speed:.3g} a second"
        else:
            pace = f"over {format_seconds(workload.duration_s)}"
        if self.task != CHAT or self.in_pipeline:
            return f"{size} {pace}"
        prompt = mean(request.input_tokens for request in requests)
        reply = mean(request.output_tokens for request in requests)
        return f"{size} {pace}, with {prompt:,.0f} tokens in and {reply:,.0f} out"


def _limits_in_words(limits: Mapping[str, float], task: str) -> str:
    first_output = MEASURES[task].first_output
    names = {
        "ttfb_ms": first_output if first_output.isupper() else first_output.lower(),
        "tpot_ms": "each further token",
        "e2e_ms": "the whole reply",
        "rtf": "an RTF",
        "underrun_ms": "gaps",
        "voice_to_voice_ms": "voice to voice",
    }
    return ", ".join(
        f"{names[key]} within {format_ms(limit) if key.endswith('_ms') else f'{limit:g}'}"
        for key, limit in limits.items()
    )
