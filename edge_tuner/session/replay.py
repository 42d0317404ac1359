"""Drives the schedule and the router from a clock, and sends what they dispatch."""

import asyncio
import math
from collections.abc import Callable, Iterable

from edge_tuner.routing.router import Router
from edge_tuner.schema.project import Routing
from edge_tuner.schema.records import RequestRecord
from edge_tuner.schema.workload import Load, Workload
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
        self._sending: set[asyncio.Task[None]] = set()
        self._wake = asyncio.Event()
        self._failure: BaseException | None = None

    async def play(self) -> None:
        reason = "The run was stopped."
        try:
            await self._follow_schedule(self._clock())
            reason = "It was still open at the drain deadline."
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
                self._submit(due[0], min(now, start_s + due[1]), now)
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

    def _submit(self, index: int, arrival_s: float, now: float) -> None:
        record = RequestRecord(
            id=self._first_id + index,
            state="queued",
            arrival_s=arrival_s,
            late_s=now - arrival_s,
            input_tokens=self._requests[index].input_tokens,
            asked_tokens=self._requests[index].output_tokens * self._transport.forces_length,
            warmup=self._first_id < 0,
        )
        self._send(self.router.submit(record, now))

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
        reply = await self._transport.send(
            record.engine,
            record.id,
            self._requests[record.id - self._first_id],
            lambda now: self.router.ledger.first_output(record.id, now),
        )
        following = self.router.finish(
            record.id,
            "failed" if reply.error else "completed",
            self._clock(),
            last_output_s=reply.last_output_s,
            output_tokens=reply.output_tokens or reply.chunks,
            engine_input_tokens=reply.input_tokens,
            error=reply.error,
        )
        self._send(following)

    def _note(self, record: RequestRecord) -> None:
        self._on_record(record)
        if record.ended_s is not None:
            self._schedule.request_ended(rejected=record.state == "rejected")
            self._wake.set()
