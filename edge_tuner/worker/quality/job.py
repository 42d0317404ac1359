"""What both jobs that measure quality do: know files by their content, tell of progress and keep results."""

import asyncio
import time
from datetime import datetime, timezone

from edge_tuner.kinds.table import KINDS
from edge_tuner.models.content import content_hash, fingerprint, weights_files
from edge_tuner.schema.errors import CancelledError, EdgeTunerError
from edge_tuner.schema.plan.model import ModelProfile
from edge_tuner.schema.run.quality import QualityResult, ScoredFile
from edge_tuner.schema.search_messages import QualityMeasured, SearchStatus
from edge_tuner.schema.worker_messages import SessionOrder
from edge_tuner.storage.quality import keep_result
from edge_tuner.worker.jobs.job import Job, Workbench

_STATUS_EVERY_S = 1


class QualityJob(Job):
    """Its work is a number of passes over the sample, one for each model, which make up its progress."""

    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self._results: dict[str, QualityResult] = {}
        self._passes = 1
        self._passes_done = 0
        self._first_progress: tuple[float, float] | None = None  # when it came, and its share
        self._told_text = ""
        self._told_s = 0.0

    def _tell_of_pass(self, text: str, share_of_pass: float) -> None:
        share = (self._passes_done + share_of_pass) / self._passes
        self._tell(text, SearchStatus(f"{text}: {share:.0%} of all", self._seconds_left(share), share))

    def _seconds_left(self, share: float) -> float | None:
        """The pace is taken from the first progress on, since downloading and loading come before that."""
        if not self._first_progress:
            self._first_progress = (time.monotonic(), share) if share else None
            return None
        first_s, first_share = self._first_progress
        done = share - first_share
        return (time.monotonic() - first_s) * (1 - share) / done if done > 0 else None

    def _tell_of_step(self, text: str, share: float) -> None:
        """Tells of a step before the passes, whose part of the whole time is unknown."""
        self._tell(text, SearchStatus(f"{text}: {share:.0%}" if share else text))

    def _tell(self, text: str, status: SearchStatus) -> None:
        if text != self._told_text or time.monotonic() - self._told_s >= _STATUS_EVERY_S:
            self._told_text = text
            self._told_s = time.monotonic()
            self._announce(status)

    async def _scored_file(self, model: ModelProfile) -> ScoredFile:
        """Raises CancelledError if the job is stopped meanwhile."""
        loop = asyncio.get_running_loop()

        def on_read(share: float) -> None:
            if self.stop_asked:
                raise CancelledError("It was stopped.")
            loop.call_soon_threadsafe(self._tell_of_step, f"Reading {model.name}", share)

        def read() -> ScoredFile:
            if not (files := weights_files(model)):
                raise EdgeTunerError(f"The weights of {model.name} are no longer at {model.location}.")
            return ScoredFile(
                name=model.name,
                sha256=content_hash(files, on_read),
                fingerprint=fingerprint(files),
                quantization=model.quantization,
                size_bytes=sum(path.stat().st_size for path in files),
            )

        return await asyncio.to_thread(read)

    async def _keep(self, result: QualityResult) -> None:
        await asyncio.to_thread(keep_result, result)

    def _show(self, name: str, result: QualityResult, in_order: list[str]) -> None:
        self._results[name] = result
        self._announce(QualityMeasured({key: self._results[key] for key in in_order if key in self._results}))


def time_now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="seconds")


def engine_title(order: SessionOrder) -> str:
    return f"{KINDS[order.plan.kind].label} {order.engine_version}".strip()
