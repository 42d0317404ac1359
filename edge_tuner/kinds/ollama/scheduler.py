"""Steps as Ollama's runners form them. Neither lets a request that is generating go before a prompt."""

from edge_tuner.kinds.ollama.runners import LLAMA_CPP_RUNNER, LLAMA_SERVER_RUNNER, OWN_RUNNER
from edge_tuner.scheduling.job import Job, Step
from edge_tuner.scheduling.scheduler import BatchOutline
from edge_tuner.scheduling.slots import SlotBatches
from edge_tuner.schema.project.tunables import Scalar


class LibraryBatches(SlotBatches):
    """The runner that is built on llama.cpp takes up to a whole batch from every slot, in one step."""

    least_similarity = 0.0

    def fill_step(self) -> Step:
        return {job: min(job.pending, self._batch_tokens) for job in self.running}


class OwnBatches(SlotBatches):
    """Ollama's own runner takes one batch in all, slot by slot, and computes it in a single pass."""

    least_similarity = 0.0
    _first_left_out: Job | None = None  # by the last step, and so the first of the next

    def fill_step(self) -> Step:
        start = self.running.index(self._first_left_out) if self._first_left_out in self.running else 0
        step = {}
        budget = self._batch_tokens
        self._first_left_out = None
        for job in self.running[start:] + self.running[:start]:
            if not budget:
                self._first_left_out = job
                break
            step[job] = min(job.pending, budget)
            budget -= step[job]
        return step

    def steady_steps(self, step: Step) -> int:
        return 1 if self._first_left_out else super().steady_steps(step)

    def passes(self, step: Step) -> list[Step]:
        return [step]

    def outline(self) -> BatchOutline:
        return super().outline()._replace(pass_tokens=0)


BATCHES_BY_RUNNER: dict[Scalar, type[SlotBatches]] = {
    OWN_RUNNER: OwnBatches,
    LLAMA_CPP_RUNNER: LibraryBatches,
    LLAMA_SERVER_RUNNER: SlotBatches,
}
