"""Steps as vLLM forms them for Whisper. A planned cache holds every user, so no request waits for blocks."""

from msgspec.structs import replace

from edge_tuner.models.speech.whisper import AUDIO_POSITIONS, encoder_products
from edge_tuner.scheduling.batches import Batches
from edge_tuner.scheduling.engine import SimulatedEngine
from edge_tuner.scheduling.job import Job, Step
from edge_tuner.schema.plan.model import ModelProfile


def with_encoder(model: ModelProfile, engine: SimulatedEngine) -> SimulatedEngine:
    """An assumed cost takes one product for each parameter and token, so a window is priced in those."""
    cross_cache_products = 2 * model.layer_count * AUDIO_POSITIONS * model.hidden_size**2
    products = encoder_products(model) + cross_cache_products
    return replace(engine, encoder_tokens=max(1, products // max(1, model.parameters)))


class ClipBatches(Batches):
    """A step encodes as many new clips as its budget holds, while the others decode or wait for it."""

    def __init__(self, engine: SimulatedEngine) -> None:
        super().__init__(
            block_tokens=engine.block_tokens, max_running=engine.max_running, batch_tokens=engine.batch_tokens
        )
        self._encoder_tokens = engine.encoder_tokens

    @property
    def kv_usage(self) -> float:
        """A clip takes most of a user's blocks as soon as it is encoded."""
        return len(self.running) / self._max_running

    def schedule(self) -> Step:
        free_places = self._max_running - len(self.running)
        for _ in range(min(len(self.waiting), free_places, self._batch_tokens // AUDIO_POSITIONS)):
            self.running.append(self.waiting.popleft())
        return {job: job.pending for job in self.running}

    def passes(self, step: Step) -> list[Step]:
        encoder_passes = [
            {Job(self._encoder_tokens, 0): self._encoder_tokens} for job in step if not job.computed
        ]
        return [*encoder_passes, *super().passes(step)]

    def _evict(self, job: Job) -> None:
        self.running.remove(job)
