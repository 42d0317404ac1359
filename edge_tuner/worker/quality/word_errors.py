"""Measures the word error rate of transcribers, each in an ordinary run on the same recordings."""

import asyncio
import hashlib
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from edge_tuner.quality.intervals import error_change_interval, error_rate_interval
from edge_tuner.results.stored import open_run
from edge_tuner.results.summaries.word_errors import word_errors
from edge_tuner.schema.child_messages import Failure
from edge_tuner.schema.errors import CancelledError, EdgeTunerError
from edge_tuner.schema.run.quality import Material, QualityResult
from edge_tuner.schema.worker_messages import ONLY_SERVICE, RunEnded, StartRun, StartWordErrors
from edge_tuner.storage.files.document import FORMAT
from edge_tuner.worker.jobs.job import Workbench
from edge_tuner.worker.quality.job import QualityJob, engine_title, time_now

_LOOK_EVERY_S = 1


class _Heard(NamedTuple):
    """A transcriber's result by itself, and the counts of each recording that has a transcript."""

    result: QualityResult
    errors: list[int]
    words: list[int]


class WordErrorsJob(QualityJob):
    """Its runs are stored as any others are, so the user can read what each model heard."""

    def __init__(self, order: StartWordErrors, bench: Workbench) -> None:
        super().__init__(bench)
        self._order = order

    async def _go(self) -> None:
        try:
            with suppress(CancelledError):
                await self._measure()
        finally:
            await self._bench.sessions.stop()

    async def _measure(self) -> None:
        order = self._order
        self._passes = len(order.models) + bool(order.reference)
        reference = await self._hear(order.reference) if order.reference else None
        if reference:
            await self._keep(reference.result)
        for name, run in order.models.items():
            heard = await self._hear(run)
            result = _against(reference, heard) if reference else heard.result
            self._show(name, result, list(order.models))
            await self._keep(result)

    async def _hear(self, run: StartRun) -> _Heard:
        (service,) = run.services
        model = service.session.plan.model
        ended = await self._run_with_progress(
            replace(run, services=(replace(service, workload=self._order.workload),)), model.name
        )
        if self.stop_asked:
            raise CancelledError("It was stopped.")
        if ended.error or not ended.run:
            raise Failure(f"{model.name}: {ended.error}", ended.exit_status or 1).as_error()
        stored = await asyncio.to_thread(open_run, Path(ended.folder), "utf-8")
        records = sorted((record for record in stored.records if not record.warmup), key=lambda one: one.id)
        if failed := [record for record in records if record.state != "completed"]:
            raise EdgeTunerError(
                f"{model.name} failed on {len(failed):,} of {len(records):,} recordings. {failed[0].error}"
            )
        counts = await asyncio.to_thread(
            lambda: [word_errors(record.reference, record.transcript) for record in records]
        )
        errors = [count.errors for count in counts if count.words]
        words = [count.words for count in counts if count.words]
        precision = service.session.plan.first_stage.dtype
        result = QualityResult(
            format=FORMAT,
            made=time_now(),
            engine=f"{engine_title(service.session)} in {precision}",
            model=await self._scored_file(model),
            sample=Material(
                name=self._order.sample_name,
                sha256=hashlib.sha256(ended.run.sent_digest.encode()).hexdigest(),
            ),
            scored=sum(words),
            interval=error_rate_interval(errors, words),
            wer=sum(errors) / sum(words),
        )
        self._passes_done += 1
        return _Heard(result, errors, words)

    async def _run_with_progress(self, run: StartRun, model_name: str) -> RunEnded:
        text = f"Transcribing with {model_name}"
        self._tell_of_pass(text, 0)
        running = asyncio.create_task(self._run(run))
        while not (await asyncio.wait([running], timeout=_LOOK_EVERY_S))[0]:
            assert self._latest_run
            if done := self._latest_run.services[ONLY_SERVICE].log.tally.counts.total:
                self._tell_of_pass(text, done / len(self._order.workload.requests))
        return running.result()


def _against(reference: _Heard, heard: _Heard) -> QualityResult:
    more_errors = [own - other for own, other in zip(heard.errors, reference.errors, strict=True)]
    return replace(
        heard.result,
        reference=reference.result.model,
        reference_wer=reference.result.wer,
        wer_change_interval=error_change_interval(more_errors, heard.words),
    )
