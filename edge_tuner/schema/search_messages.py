"""What the worker and its client say to each other about a calibration, a tuning or a capacity sweep.

A measurement of quality is followed in the same way.
Each event replaces the last of its type, so a client that attaches late needs only the latest of each.
"""

from typing import ClassVar

from msgspec import Struct

from edge_tuner.schema.plan.speeds import Calibration
from edge_tuner.schema.project.project import Project
from edge_tuner.schema.run.quality import QualityResult, SearchedFile
from edge_tuner.schema.run.trials import Capacity, TuningRecord

CALIBRATION = "calibration"
TUNING = "tuning"
CAPACITY = "capacity sweep"
QUALITY = "quality measurement"
SEARCH_KINDS = (CALIBRATION, TUNING, CAPACITY, QUALITY)


class SearchOrder(Struct, frozen=True, kw_only=True):
    """The base of the searches' orders. The worker needs nothing more from the client to end one."""

    runs: ClassVar[int] = 0  # The number of trials is not known beforehand.

    project: Project
    snapshot: bytes  # the client's set-up, from `app/tuning/snapshots.py`
    files: dict[str, str] = {}  # the machine's path of each file that the project names by the client's
    workload_encoding: str = ""  # as the client found it. Detecting it takes 26 MiB beside the engines


class StartCalibration(SearchOrder, frozen=True, kw_only=True, tag=True):
    kind: ClassVar[str] = CALIBRATION


class StartTuning(SearchOrder, frozen=True, kw_only=True, tag=True):
    kind: ClassVar[str] = TUNING
    resume: bool = False
    model_files: tuple[SearchedFile, ...] = ()  # where the project has a quality floor


class StartSweep(SearchOrder, frozen=True, kw_only=True, tag=True):
    kind: ClassVar[str] = CAPACITY


class SearchStatus(Struct, frozen=True, tag=True):
    """What a search is doing, and how long it may still take. The window and the commands show it."""

    text: str
    left_s: float | None = None
    share: float | None = None  # of the work that is done, where that is known


class Calibrated(Struct, frozen=True, tag=True):
    calibrations: dict[str, Calibration]  # of the services so far


class TuningStored(Struct, frozen=True, tag=True):
    """A tuning's record has changed."""

    name: str  # of its folder among the machine's tunings
    record: TuningRecord


class CapacityFound(Struct, frozen=True, tag=True):
    """The curve so far. Only the last has the answer."""

    capacity: Capacity


class QualityMeasured(Struct, frozen=True, tag=True):
    results: dict[str, QualityResult]  # so far, by each model's name in the order


AnySearchOrder = StartCalibration | StartTuning | StartSweep
SearchEvent = SearchStatus | Calibrated | TuningStored | CapacityFound | QualityMeasured
