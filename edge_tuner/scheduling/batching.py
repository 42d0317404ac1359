"""The scheduler of an engine that works on one continuous batch. Its kind says how steps are formed."""

from edge_tuner.scheduling.batches import Batches
from edge_tuner.scheduling.engine import SimulatedEngine
from edge_tuner.scheduling.job import Job, Stride
from edge_tuner.scheduling.scheduler import BatchOutline, Scheduler, delivered
from edge_tuner.schema.run.records import EngineReading


class BatchingScheduler(Scheduler):
    """A scheduler with one lane, which runs the steps that its `Batches` forms. Kinds make it."""

    def __init__(self, engine: SimulatedEngine, batches: Batches, *, jump: bool) -> None:
        super().__init__(engine, jump=jump)
        self._batches = batches

    def add(self, job: Job, now: float) -> None:
        self._batches.add(job)

    def abort(self, job: Job) -> None:
        self._batches.abort(job)

    def begin(self, lane: int, now: float) -> Stride | None:
        if not (step := self._batches.schedule()):
            return None
        repeats = self._batches.steady_steps(step) if self._jump else 1
        return Stride.of(step, self._engine.cost, repeats, self._batches.passes(step))

    def end(self, lane: int, stride: Stride, now: float) -> list[Job]:
        return delivered(self._batches.complete(stride.step, stride.repeats))

    def outline(self) -> BatchOutline | None:
        return self._batches.outline() if len(self.lane_stages) == 1 else None

    def reading(self) -> EngineReading:
        batches = self._batches
        return EngineReading(
            running=len(batches.running),
            waiting=len(batches.waiting),
            kv_usage=batches.kv_usage,
            preemptions=batches.preemptions,
            prefix_hits=batches.prefix_hit_tokens,
            prefix_queries=batches.prefix_query_tokens,
        )
