"""Drives the schedule and the router from a clock, and sends what they dispatch."""

import asyncio
import math
from collections.abc import Callable, Iterable

from edge_tuner.routing.router import Router
from edge_tuner.schema.load import Load
from edge_tuner.schema.project import Routing
from edge_tuner.schema.records import RequestRecord
from edge_tuner.schema.workload import Workload
from edge_tuner.session.transport import Transport
from edge_tuner.workloads.schedule import Schedule


class Replay:
    """One pass over one workload. Warm-up requests get ids below zero."""

    def __init__(
        self,
        workload: Workload,
        load: Load,
        routing: Routing,
        *,
        engines: int,
        transport: Transport,
        clock: Callable[[], float],
        on_record: Callable[[RequestRecord], None],
        warmup: bool = False,
    ) -> None:
        self.router = Router(engines, routing, self._note)
        self._requests = workload.requests
        self._schedule = Schedule(workload, load)
        self._transport = transport
        self._clock = clock
        self._on_record = on_record
        self._first_id = -len(workload.requests) if warmup else 0
        self._start_s = 0.0
        self._sending: set[asyncio.Task[None]] = set()
        self._wake = asyncio.Event()
        self._failure: BaseException | None = None

    async def play(self) -> None:
        reason, self._start_s = "The run was stopped.", self._clock()
        try:
            await self._follow_schedule(self._start_s)
            reason, now = "It had not ended by the drain deadline.", self._clock()
            for index in list(self._schedule.stranded()):
                self.router.ledger.open(self._record_of(index, now, now))
        finally:
            self.router.cancel_all(self._clock(), reason)
            for task in self._sending:
                task.cancel()
            await asyncio.gather(*self._sending, return_exceptions=True)

    def abort(self, error: BaseException) -> None:
        """Makes `play` end with this error."""
        self._failure = error
        self._wake.set()

    async def _follow_schedule(self, start_s: float) -> None:
        loop = asyncio.get_running_loop()
        while True:
            now = self._clock()
            if self._failure:
                raise self._failure
            if due := self._schedule.take(now - start_s):
                self._send(self.router.submit(self._record_of(due[0], min(now, start_s + due[1]), now), now))
                await asyncio.sleep(0)  # lets it go out, so that the next one's lateness is true
                continue
            self._send(self.router.advance(now))
            if self._schedule.over(now - start_s):
                return
            wake_s = min(start_s + self._schedule.wake_s, self.router.wake_s)
            timer = loop.call_later(wake_s - now, self._wake.set) if math.isfinite(wake_s) else None
            await self._wake.wait()
            self._wake.clear()
            if timer:
                timer.cancel()

    def _record_of(self, index: int, arrival_s: float, now: float) -> RequestRecord:
        request = self._requests[index]
        return RequestRecord(
            id=self._first_id + index,
            state="queued",
            arrival_s=arrival_s,
            late_s=now - arrival_s,
            conversation=request.conversation,
            input_tokens=request.input_tokens,
            asked_tokens=request.output_tokens * self._transport.forces_length,
            warmup=self._first_id < 0,
        )

    def _send(self, dispatched: Iterable[RequestRecord]) -> None:
        for record in dispatched:
            task = asyncio.create_task(self._exchange(record))
            self._sending.add(task)
            task.add_done_callback(self._forget)

    def _forget(self, task: "asyncio.Task[None]") -> None:
        self._sending.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self.abort(error)

    async def _exchange(self, record: RequestRecord) -> None:
        assert record.engine is not None
        request = self._requests[record.id - self._first_id]
        reply = await self._transport.send(
            record.engine, record.id, request, lambda now: self.router.ledger.first_output(record.id, now)
        )
        following = self.router.finish(
            record.id,
            "failed" if reply.error else "completed",
            self._clock(),
            # A turn's length is only a plan: the earlier replies, and real text, are as long as they are.
            input_tokens=(request.turn and reply.input_tokens) or request.input_tokens,
            first_output_s=next(iter(reply.output_times_s), None),
            last_output_s=reply.last_output_s,
            gaps_us=reply.gaps_us(),
            output_tokens=reply.output_tokens,
            tokens_estimated=reply.tokens_estimated,
            engine_input_tokens=reply.input_tokens,
            cached_tokens=reply.cached_tokens,
            audio_s=reply.audio_s,
            underrun_ms=reply.underrun_ms,
            error=reply.error,
        )
        self._send(following)

    def _note(self, record: RequestRecord) -> None:
        self._on_record(record)
        if record.ended_s is not None:
            index = record.id - self._first_id
            self._schedule.request_ended(
                index, record.ended_s - self._start_s, rejected=record.state == "rejected"
            )
            if record.conversation and not self._schedule.continues(index):
                self._transport.end_conversation(record.conversation)
            self._wake.set()
