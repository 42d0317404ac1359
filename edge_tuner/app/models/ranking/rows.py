"""What a ranking holds. The Models page and `edge-tuner choose` show these, and decide nothing."""

from collections.abc import Callable, Mapping
from enum import IntEnum
from typing import Literal, NamedTuple

from edge_tuner.app.project.verdict import Tone
from edge_tuner.schema.models.offer import ModelOffer, Skipped
from edge_tuner.schema.run.quality import Quality

Basis = Literal["measured", "predicted", "assumed"]


class Figure(NamedTuple):
    """One number of a row, with where it came from."""

    value: float
    basis: Basis
    note: str  # whole sentences
    ends: tuple[float, float] | None = None  # of its range, where that is worked out


class Fit(NamedTuple):
    """The planner's verdict. With several services, it is about them all."""

    fits: bool
    tight: bool
    is_certain: bool
    tone: Tone
    word: str  # for a cell, such as "Probably fits"
    sentence: str  # as the top bar and `plan` have it
    basis: Basis


class Standing(IntEnum):
    """How well a row does, best first."""

    MEETS_TARGETS = 0
    MISSES_TARGETS = 1
    UNSUITED = 2  # It fits, but its engine cannot run it there, or it is for another language.
    DOES_NOT_FIT = 3


class Row(NamedTuple):
    """One model on one device. A figure is None where it does not apply, or the model does not fit."""

    offer: ModelOffer
    device: str  # what a project's `device` takes
    device_title: str
    power_mode: str
    memory_bytes: int  # of the device: its RAM, and its GPUs' own memory
    engine: str  # the name of the kind that would serve it
    engine_label: str
    is_current: bool  # the project has this model and this device now
    fit: Fit
    standing: Standing
    obstacle: str = ""  # a sentence on why it is unsuited
    lacks_engine: bool = False  # the machine would only simulate it, until its engine is installed
    is_doubted: bool = False  # it is only predicted, and a run found a smaller file of its model slow
    speeds: str = "rough"  # or calibrated or stale, as `predict` says
    tokens_per_s: Figure | None = None  # for one user
    ttfb_ms: Figure | None = None  # the median under the workload
    rtf: Figure | None = None  # the median under the workload, of a model that speaks
    voice_to_voice_ms: Figure | None = None  # the median of the whole pipeline
    other_waits_ms: Mapping[str, float] = {}  # the mean part of that which each other service takes
    within_targets: Figure | None = None  # the share of the workload's requests, or of its turns
    lost: int = 0  # of those, how many would never complete
    users: Figure | None = None  # at once, within the targets
    quality: Quality | None = None

    @property
    def has_assumed_speeds(self) -> bool:
        """Whether its standing rests on costs that no run, calibration or published speed supports."""
        return self.within_targets is not None and self.within_targets.basis == "assumed"


class Ranking(NamedTuple):
    """The answer to "which model?" or "which device?". `rank_models` and `rank_devices` make it."""

    conditions: str  # the traffic and the targets that the rows were judged by
    task: str
    service: str  # empty in a project with one model
    in_pipeline: bool
    share_at_slow_end: Callable[[Row], float]  # within the targets; only the first row's is ever worked out
    rows: tuple[Row, ...] = ()  # best first
    recommended: Row | None = None
    reason: str = ""  # why that row, or why none
    caveat: str = ""  # what could make the recommendation wrong
    skipped: tuple[Skipped, ...] = ()  # what could not be planned

    @property
    def noun(self) -> str:
        """What the workload is made of."""
        return "turn" if self.in_pipeline else "request"
