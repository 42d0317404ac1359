"""Measures how far a model's predictions are from a reference's, through a base file of bounded size."""

import asyncio
import math
import shutil
from collections.abc import Callable
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from msgspec.structs import replace

from edge_tuner.hardware.probe import probe
from edge_tuner.quality.intervals import LEAST_GROUPS, divergence_interval
from edge_tuner.quality.scorer_runs import path_for_scorer, run_scorer, scorer_failure, scorer_of
from edge_tuner.quality.texts import too_short
from edge_tuner.schema.errors import DoesNotFitError, EdgeTunerError
from edge_tuner.schema.run.quality import Interval, Material
from edge_tuner.schema.units import GIB, MIB, format_bytes
from edge_tuner.schema.worker_messages import SessionOrder
from edge_tuner.sizing.pool import missing_now
from edge_tuner.storage.files.atomic import write_files

MOST_CHUNKS = 32

_MOST_BASE_BYTES = GIB
_SPARE_DISK_BYTES = 256 * MIB

OnShare = Callable[[float], object]


class Divergence(NamedTuple):
    kl_divergence: float
    interval: Interval
    same_top_token: float
    tokens: int


class BaseFile:
    """The reference's predictions for a text. The worker makes one in a scratch folder, and records it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._path = folder / "base.kld"
        self._chunks = 0

    async def record(
        self, order: SessionOrder, weights: Path, sample: Material, text: str, on_share: OnShare
    ) -> None:
        scorer = scorer_of(order)
        model = order.plan.model
        most_chunks = self._chunks_with_room(order)
        text_path = self._folder / "text.txt"
        await asyncio.to_thread(write_files, {text_path: text})
        paths = (path_for_scorer(order, path) for path in (weights, text_path, self._path))
        model_word, text_word, base_word = paths
        arguments = scorer.recording(order.plan, model_word, text_word, base_word, most_chunks)
        done = 0

        def count_chunk() -> None:
            nonlocal done
            done += 1
            on_share(done / max(done, scorer.planned_chunks(self._path) or most_chunks))

        lines = await run_scorer(order, arguments, weights, self._folder, count_chunk)
        if not self._path.exists():
            raise scorer_failure(order, lines, "wrote no base file")
        self._chunks = scorer.planned_chunks(self._path) or 0
        if self._chunks < LEAST_GROUPS:
            if shutil.disk_usage(self._folder).free < scorer.base_bytes(model, 1):
                raise EdgeTunerError(f"The disk of {self._folder} has become full.")
            raise too_short(sample, LEAST_GROUPS * scorer.chunk_tokens)
        if self._path.stat().st_size < scorer.base_bytes(model, self._chunks):
            raise scorer_failure(order, lines, "did not finish its base file, as on a full disk")

    async def compare(self, order: SessionOrder, weights: Path, on_share: OnShare) -> Divergence:
        scorer = scorer_of(order)
        arguments = scorer.comparing(
            order.plan, path_for_scorer(order, weights), path_for_scorer(order, self._path)
        )
        done = 0

        def count_chunk() -> None:
            nonlocal done
            done += 1
            on_share(min(1, done / self._chunks))

        lines = await run_scorer(order, arguments, weights, self._folder, count_chunk)
        scores = scorer.scores(lines)
        # A program that logs from a thread may exit before its last row is out.
        if len(scores) < max(LEAST_GROUPS, self._chunks - 1):
            raise scorer_failure(order, lines, f"scored only {len(scores)} of {self._chunks} chunks")
        divergences = [score.kl_divergence for score in scores]
        if not all(map(math.isfinite, divergences)):
            raise EdgeTunerError(
                f"{order.plan.model.name} or its reference gives predictions that are not numbers. "
                "One of the files is damaged, or this engine cannot compute it."
            )
        return Divergence(
            kl_divergence=round(max(0, fmean(divergences)), 6),
            interval=_rounded_outwards(divergence_interval(divergences)),
            same_top_token=round(fmean(score.same_top_token for score in scores), 5),
            tokens=len(scores) * scorer.scored_tokens,
        )

    def _chunks_with_room(self, order: SessionOrder) -> int:
        """Returns how many chunks the base file may have. With little disk, the interval only grows wider."""
        scorer = scorer_of(order)
        model = order.plan.model
        free_bytes = shutil.disk_usage(self._folder).free
        room_bytes = min(_MOST_BASE_BYTES, free_bytes - _SPARE_DISK_BYTES)
        counts = range(MOST_CHUNKS, LEAST_GROUPS - 1, -1)
        if chunks := next((count for count in counts if scorer.base_bytes(model, count) <= room_bytes), 0):
            return chunks
        needed_bytes = scorer.base_bytes(model, LEAST_GROUPS) + _SPARE_DISK_BYTES
        raise EdgeTunerError(
            f"The reference's predictions need {format_bytes(needed_bytes)} of free disk while quality is "
            f"measured, and {self._folder.parent} has {format_bytes(free_bytes)}."
        )


def require_free_memory(order: SessionOrder) -> None:
    """The plan rests on an earlier probe, so this takes a new one."""
    working_bytes = scorer_of(order).working_bytes(order.plan.model)
    now = probe()
    with_less = replace(
        now,
        ram_available_bytes=max(1, (now.ram_available_bytes or now.ram_total_bytes) - working_bytes),
        cgroup_free_bytes=max(0, now.cgroup_free_bytes - working_bytes),
    )
    if missing := missing_now(order.plan, with_less, order.memory_floor_bytes):
        raise DoesNotFitError(
            f"Measuring {order.plan.model.name} needs {format_bytes(missing)} more memory than is free now. "
            "Close other programs, or take a smaller reference."
        )


def _rounded_outwards(interval: Interval) -> Interval:
    low, high = interval
    return math.floor(round(low * 1e6, 3)) / 1e6, math.ceil(round(high * 1e6, 3)) / 1e6
