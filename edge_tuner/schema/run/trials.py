"""What a tuning and a capacity sweep predict, measure and find."""

from typing import Literal

from msgspec import Struct

from edge_tuner.schema.plan.model import CHAT
from edge_tuner.schema.project.load import Load
from edge_tuner.schema.project.project import Project
from edge_tuner.schema.run.quality import SearchedFile

Changes = dict[str, bool | int | float | str]  # to the project's tunables; NAME.KEY for one service's
MODEL_KEY = "model"  # the one key of a change that is not a tunable: it takes another file of the model

CURRENT = 0  # the candidate that changes nothing


class Figures(Struct, frozen=True, kw_only=True):
    """What a tuning keeps of one run or one prediction."""

    ttfb_p95_ms: float | None  # of a pipeline, the voice-to-voice time
    e2e_p50_ms: float | None
    output_tokens_per_s: float
    goodput_per_s: float
    attainment: float
    lost: int  # requests that failed, or were rejected or cancelled
    memory_bytes: int
    duration_s: float
    wer: float | None = None
    reference_words: int = 0
    joules_per_request: float | None = None  # where a power sensor was read, so never in a prediction


class Candidate(Struct, frozen=True, kw_only=True):
    changes: Changes
    engines: int  # of all services together
    predicted: Figures | None  # when it was first simulated. None where the calibration says nothing about it


class Trial(Struct, frozen=True, kw_only=True):
    candidate: int
    confirming: bool  # made afresh, after the winner was chosen
    figures: Figures | None
    folder: str = ""  # inside the tuning's
    predicted: Figures | None = None  # just before it ran, from the calibration and all earlier trials
    start_s: float = 0.0  # for each engine, where they had to be started
    error: str = ""


class Finding(Struct, frozen=True, kw_only=True):
    outcome: Literal["gain", "keep", "none"]  # the last where no set-up held the load
    text: str
    winner: int = CURRENT
    # Above zero is better. It is a share of the current figure, or for the load goal, of all requests.
    gain: float | None = None
    interval: tuple[float, float] | None = None


class Relief(Struct, frozen=True, kw_only=True):
    """What the simulation says would let the best set-up meet the targets. Either is enough by itself."""

    load_share: float | None  # of the trials' load. None if the lightest load misses them too
    step_time_share: float | None  # of the time that the model's steps take. None if no speed is enough


class ChunkProposal(Struct, frozen=True, kw_only=True):
    changes: Changes
    text: str


class TuningRecord(Struct, frozen=True, kw_only=True):
    """The content of `tuning.json`, which is written after every trial."""

    format: int = 1
    version: str
    started: str
    engine: str
    simulated: bool
    project: Project
    task: str = CHAT  # as a run has it. It only chooses words, and release 0.1.0 did not store it
    workload_digest: str
    load: Load | None = None  # of every trial, once the search is done
    remarks: tuple[str, ...] = ()  # on that load
    model_files: tuple[SearchedFile, ...] = ()  # each service's own too. None without a quality floor
    calibration_error: float | None = None
    candidates: tuple[Candidate, ...] = ()
    finalists: tuple[int, ...] = ()
    base: int | None = None  # the candidate that the unpredicted finalists each change
    trials: tuple[Trial, ...] = ()
    challenger: int | None = None  # the finalist that is being confirmed
    pairs: int = 0  # of confirming runs, fixed before the first
    confirmations: int = 0  # that ran to their end, and were too close to call
    spent_s: float = 0.0
    chunks: ChunkProposal | None = None
    relief: Relief | None = None  # where the best set-up misses the targets
    finding: Finding | None = None  # None until it is finished


class CapacityPoint(Struct, frozen=True, kw_only=True):
    users: int
    figures: Figures


class Capacity(Struct, frozen=True, kw_only=True):
    simulated: bool
    task: str = CHAT
    basis: str = ""  # of the prediction: calibrated, stale or rough
    predicted: tuple[CapacityPoint, ...] = ()
    measured: tuple[CapacityPoint, ...] = ()  # both by rising users
    users_range: tuple[int, int] | None = None  # predicted, at the slow and at the fast end of its speeds
    users: int | None = None  # the answer, once there is one
    text: str = ""
