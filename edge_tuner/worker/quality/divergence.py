"""Measures what each of some files of one language model loses against a reference."""

import asyncio
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from edge_tuner.engines.children.sweeper import scratch_folder
from edge_tuner.models.gguf.same_model import why_not_same_model
from edge_tuner.quality.divergence import BaseFile, require_free_memory
from edge_tuner.quality.scorer_runs import scorer_program
from edge_tuner.quality.variants import not_one_model
from edge_tuner.schema.child_messages import Progress
from edge_tuner.schema.errors import BadInputError, CancelledError
from edge_tuner.schema.run.quality import QualityResult, ScoredFile
from edge_tuner.schema.worker_messages import SessionOrder, StartDivergence
from edge_tuner.session.engines.launch import session_folder
from edge_tuner.session.engines.weights import fetch_weights
from edge_tuner.storage.files.document import FORMAT
from edge_tuner.storage.quality import read_result, result_path
from edge_tuner.worker.jobs.job import Workbench
from edge_tuner.worker.quality.job import QualityJob, engine_title, time_now


class _Weights(NamedTuple):
    order: SessionOrder
    path: Path
    file: ScoredFile


class DivergenceJob(QualityJob):
    """It has the machine to itself: warm engines are stopped, and no other copy can start any."""

    def __init__(self, order: StartDivergence, bench: Workbench) -> None:
        super().__init__(bench)
        self._order = order
        self._work: asyncio.Task[None] | None = None

    def stop(self) -> None:
        """Cancels the work once only, so that a second Stop cannot interrupt the clean-up."""
        if self._work and not self.stop_asked:
            self._work.cancel()
        super().stop()

    async def _go(self) -> None:
        await self._bench.sessions.stop()
        if self.stop_asked:
            return
        with self._bench.sessions.hold_machine():
            self._work = asyncio.create_task(self._measure())
            await asyncio.wait([self._work])
        with suppress(asyncio.CancelledError, CancelledError):
            self._work.result()

    async def _measure(self) -> None:
        order = self._order
        scorer_program(order.reference)  # A missing one is told before anything is downloaded or read.
        reference_path = await self._fetch(order.reference)
        paths = {name: await self._fetch(model) for name, model in order.models.items()}
        for name, model in order.models.items():
            if reason := await asyncio.to_thread(why_not_same_model, paths[name], reference_path):
                raise BadInputError(not_one_model(model.plan.model, order.reference.plan.model, reason))
        reference = await self._identified(order.reference, reference_path)
        unmeasured = {}
        for name, model in order.models.items():
            weights = await self._identified(model, paths[name])
            if not order.again and (stored := await self._stored(weights.file, reference.file)):
                self._show(name, stored, list(order.models))
            else:
                unmeasured[name] = weights
        if unmeasured:
            await self._score(reference, unmeasured)

    async def _fetch(self, order: SessionOrder) -> Path:
        def tell(progress: Progress) -> None:
            self._tell_of_step(progress.step, progress.done_bytes / (progress.total_bytes or 1))

        return (await fetch_weights(order.plan.model, tell)).absolute()

    async def _identified(self, order: SessionOrder, path: Path) -> _Weights:
        return _Weights(order, path, await self._scored_file(order.plan.model))

    async def _stored(self, model: ScoredFile, reference: ScoredFile) -> QualityResult | None:
        """Returns an earlier result of the same content, under the names that the files have now."""
        sample = self._order.sample
        stored = await asyncio.to_thread(
            read_result, result_path(model.sha256, reference.sha256, sample.sha256)
        )
        return stored and replace(stored, model=model, reference=reference, sample=sample)

    async def _score(self, reference: _Weights, models: dict[str, _Weights]) -> None:
        order = self._order
        for weights in (reference, *models.values()):
            await asyncio.to_thread(require_free_memory, weights.order)
        async with scratch_folder(session_folder() / "quality") as folder:
            base = BaseFile(folder)
            self._passes = 1 + len(models)
            tell = partial(self._tell_of_pass, f"Recording the predictions of {reference.file.name}")
            tell(0)
            await base.record(reference.order, reference.path, order.sample, order.text, tell)
            for name, weights in models.items():
                self._passes_done += 1
                tell = partial(self._tell_of_pass, f"Measuring {weights.file.name}")
                tell(0)
                found = await base.compare(weights.order, weights.path, tell)
                result = QualityResult(
                    format=FORMAT,
                    made=time_now(),
                    engine=engine_title(weights.order),
                    model=weights.file,
                    reference=reference.file,
                    sample=order.sample,
                    scored=found.tokens,
                    interval=found.interval,
                    kl_divergence=found.kl_divergence,
                    same_top_token=found.same_top_token,
                )
                self._show(name, result, list(order.models))
                await self._keep(result)
