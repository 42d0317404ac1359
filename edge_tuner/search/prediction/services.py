"""Services on a virtual clock: the real router of each, in front of its simulated engines on one device."""

import heapq
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

from msgspec.structs import replace

from edge_tuner.results.summaries.tally import Tally
from edge_tuner.routing.router import Router
from edge_tuner.scheduling.engine import SimulatedEngine
from edge_tuner.scheduling.job import Job
from edge_tuner.schema.plan.plan import Plan
from edge_tuner.schema.plan.speeds import Speeds
from edge_tuner.schema.project.project import Project
from edge_tuner.schema.project.speech import FRAME_S
from edge_tuner.schema.run.records import RequestRecord, Summary
from edge_tuner.simulation.cost import simulated_engines
from edge_tuner.simulation.device import SimulatedDevice
from edge_tuner.tasks.table import TASKS

# Is told of a job's new output, by its count of tokens or frames before and after.
OnOutput = Callable[[int, int], object]


class PredictedService(NamedTuple):
    """What a prediction needs to know of one service. Its project is a one-model project."""

    project: Project
    plan: Plan
    speeds: Speeds


class _Service:
    """One service's router and figures, and where its engines are among those of the device."""

    def __init__(self, service: PredictedService, first_engine: int) -> None:
        self.engines = simulated_engines(service.plan, service.project.simulation, service.speeds)
        self.first_engine = first_engine
        self.router = Router(len(self.engines), service.project.routing, self._take_record)
        self.tally = Tally(len(self.engines), service.project.targets)
        self.replies_with_audio = TASKS[service.plan.model.task].replies_with_audio
        self.frame_s = FRAME_S * service.speeds.speech_length
        self.open: dict[int, _OpenRequest] = {}
        self.on_record: Callable[[RequestRecord], object] = lambda _: None

    def _take_record(self, record: RequestRecord) -> None:
        if record.ended_s is not None:
            self.open.pop(record.id, None)
            self.tally.add_record(record)
        self.on_record(record)


@dataclass(slots=True)
class _OpenRequest:
    """A request that has not ended, with what its client has seen of the reply."""

    service: _Service
    id: int
    job: Job
    on_output: OnOutput | None
    engine: int | None = None  # among those of the device, once it has arrived there
    first_s: float | None = None
    wants_next_output: bool = True  # Of plain text, only the first and the last output matter.
    received: int = 0
    underrun_s: float = 0.0


class VirtualServices:
    """Carries requests to simulated engines and back. Each prediction makes one, and submits to it.

    The prediction calls `advance` when the time reaches `wake_s`, and `hand_over` after it has submitted
    whatever is due then.
    """

    def __init__(self, services: Mapping[str, PredictedService], *, jump: bool) -> None:
        self.now = 0.0
        self._services: dict[str, _Service] = {}
        engines: list[SimulatedEngine] = []
        for name, service in services.items():
            self._services[name] = _Service(service, len(engines))
            engines += self._services[name].engines
        self._device = SimulatedDevice(engines, jump=jump)
        self._in_transit: list[tuple[float, int, _OpenRequest, int]] = []  # a heap, by time of arrival
        self._sending_order = count()
        self._at_engines: dict[Job, _OpenRequest] = {}

    @property
    def wake_s(self) -> float:
        wake_s = min(self._device.wake_s, self._in_transit[0][0] if self._in_transit else math.inf)
        for service in self._services.values():
            wake_s = min(wake_s, service.router.wake_s)
        return wake_s

    def block_tokens(self, name: str) -> int:
        """Returns the tokens that each prefix key of a service's jobs must stand for.

        That is not always the plan's block, in which an engine only allocates its cache.
        """
        return self._services[name].engines[0].block_tokens

    def follow(self, name: str, on_record: Callable[[RequestRecord], object]) -> None:
        """Has every change to the record of a service's request reported."""
        self._services[name].on_record = on_record

    def advance(self, now: float) -> None:
        """Takes the output that engines have made by now, and the routers' decisions that are due."""
        self.now = now
        for job in self._device.advance(now):
            request = self._at_engines.get(job)
            if request and (request.wants_next_output or job.delivered >= job.output_tokens):
                self._receive(request)
        for service in self._services.values():
            if service.router.wake_s <= now:
                self._send(service, service.router.advance(now))

    def submit(
        self,
        name: str,
        record: RequestRecord,
        job: Job,
        prefix: Sequence[int] = (),
        on_output: OnOutput | None = None,
    ) -> None:
        service = self._services[name]
        service.open[record.id] = _OpenRequest(service, record.id, job, on_output)
        self._send(service, service.router.submit(record, self.now, prefix))

    def cancel(self, name: str, request_id: int, reason: str) -> None:
        service = self._services[name]
        request = service.open.get(request_id)
        if request and request.engine is not None:
            del self._at_engines[request.job]
            self._device.abort(request.engine, request.job, self.now)
        self._send(service, service.router.finish(request_id, "cancelled", self.now, error=reason))

    def hand_over(self) -> None:
        """Gives engines the requests that have reached them, and fails any that they refuse."""
        while self._in_transit and self._in_transit[0][0] <= self.now:
            _, _, request, engine = heapq.heappop(self._in_transit)
            service = request.service
            if request.id not in service.open:
                continue
            try:
                self._device.add(engine, request.job, self.now)
            except ValueError as error:
                self._send(service, service.router.finish(request.id, "failed", self.now, error=str(error)))
            else:
                request.engine = engine
                self._at_engines[request.job] = request

    def note_unsent(self, name: str, record: RequestRecord) -> None:
        """Counts a request that was never sent, which `cancel_all` then ends."""
        self._services[name].router.ledger.open(record)

    def cancel_all(self, reason: str) -> None:
        for service in self._services.values():
            service.router.cancel_all(self.now, reason)

    def tallies(self) -> list[Tally]:
        return [service.tally for service in self._services.values()]

    def summaries(self) -> dict[str, Summary]:
        return {name: self._summary(service) for name, service in self._services.items()}

    def _send(self, service: _Service, dispatched: list[RequestRecord]) -> None:
        """Puts dispatched requests on their way. They reach their engine after its cost for a request."""
        for record in dispatched:
            assert record.engine is not None
            arrives_s = self.now + service.engines[record.engine].cost.request_s
            request = service.open[record.id]
            engine = service.first_engine + record.engine
            heapq.heappush(self._in_transit, (arrives_s, next(self._sending_order), request, engine))

    def _receive(self, request: _OpenRequest) -> None:
        """Notes a job's new output, and finishes its request if that was the last."""
        service = request.service
        job = request.job
        now = self.now
        if request.first_s is None:
            request.first_s = now
            request.wants_next_output = service.replies_with_audio or bool(request.on_output)
            self._send(service, service.router.first_output(request.id, now))
        before = request.received
        request.received = job.delivered
        if service.replies_with_audio:
            request.underrun_s = max(request.underrun_s, now - request.first_s - before * service.frame_s)
        if request.on_output:
            request.on_output(before, job.delivered)
        if job.delivered >= job.output_tokens and job in self._at_engines:
            del self._at_engines[job]
            measured = {"last_output_s": now, "output_tokens": job.delivered}
            if service.replies_with_audio:
                measured["audio_s"] = job.delivered * service.frame_s
                measured["underrun_ms"] = request.underrun_s * 1000
            self._send(service, service.router.finish(request.id, "completed", now, **measured))

    def _summary(self, service: _Service) -> Summary:
        schedulers = self._device.schedulers[service.first_engine :][: len(service.engines)]
        readings = [scheduler.reading() for scheduler in schedulers]
        queries = sum(reading.prefix_queries or 0 for reading in readings)
        hits = sum(reading.prefix_hits or 0 for reading in readings)
        return replace(
            service.tally.summary(),
            prefix_hit_share=hits / queries if queries else None,
            preemptions=round(sum(reading.preemptions or 0 for reading in readings)),
            peak_queue=service.router.snapshot(self.now).peak,
        )
