"""What a run measures and stores. Times ending in `_s` are offsets from the start of the replay."""

import math
from typing import Literal

from msgspec import Struct

from edge_tuner.schema.plan.device import Reading
from edge_tuner.schema.plan.plan import Plan
from edge_tuner.schema.project.project import Project

Outcome = Literal["completed", "failed", "rejected", "cancelled"]
RequestState = Literal["queued", "dispatched", "streaming", "completed", "failed", "rejected", "cancelled"]
RunState = Literal["running", "finished", "stopped", "failed"]

# The `task` of a run of several services, with a pipeline and without one.
PIPELINE = "pipeline"
SIDE_BY_SIDE = "services"


class TurnStep(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """One request that a pipeline's turn made of a service, as the turn's record keeps it."""

    service: str
    task: str
    request: int  # the id of its own record, among those of the service
    ready_s: float  # when its input was there
    queued_ms: float = 0.0
    sent_s: float | None = None
    first_output_s: float | None = None
    ended_s: float | None = None
    audio_s: float | None = None
    text: str = ""  # the transcript, the reply, or the sentence that was spoken


class RequestRecord(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """One request's history. The router's ledger makes a new one at each change, and a run stores the last.

    A pipeline's turn has one too. It arrives as the user's speech ends, and its output is the answer's.
    """

    id: int
    state: RequestState
    arrival_s: float
    input_tokens: int
    asked_tokens: int  # the reply length that was forced; 0 for speech, which has none
    warmup: bool = False
    late_s: float = 0.0  # how long after `arrival_s` the replayer got to it
    conversation: int = 0
    engine: int | None = None
    inflight: int = 0  # on its engine as it was dispatched, itself included
    dispatched_s: float | None = None
    first_output_s: float | None = None
    last_output_s: float | None = None
    ended_s: float | None = None
    output_tokens: int = 0
    engine_input_tokens: int | None = None  # the engine's own count of the prompt
    cached_tokens: int | None = None  # of those, what the engine said that it had in its prefix cache
    prompt_cut: bool = False  # the engine dropped a part of the prompt, as its own count shows
    tokens_estimated: bool = False  # the engine did not say how many it had sent
    audio_s: float | None = None
    underrun_ms: float | None = None
    reference: str = ""  # what its recording really says, where that is known and the engine is real
    transcript: str = ""  # what the engine heard. It is kept only beside a reference
    gaps_us: tuple[int, ...] = ()  # between its output chunks. Only the run's folder keeps them
    moves: tuple[str, ...] = ()  # why it left each engine that had it before
    error: str = ""
    turn: int | None = None  # of a request that a pipeline made, the id of its turn
    steps: tuple[TurnStep, ...] = ()  # of a turn

    def _ms_until(self, moment_s: float | None) -> float | None:
        return None if moment_s is None else (moment_s - self.arrival_s) * 1000

    @property
    def ttfb_ms(self) -> float | None:
        return self._ms_until(self.first_output_s)

    @property
    def e2e_ms(self) -> float | None:
        return self._ms_until(self.ended_s)

    @property
    def queued_ms(self) -> float | None:
        return None if self.dispatched_s is None else self._ms_until(self.dispatched_s - self.late_s)

    @property
    def tpot_ms(self) -> float | None:
        if self.first_output_s is None or self.last_output_s is None or self.output_tokens < 2:
            return None
        return (self.last_output_s - self.first_output_s) * 1000 / (self.output_tokens - 1)

    def phases_ms(self, now_s: float) -> dict[str, float]:
        """Returns how long the request has spent in each phase that it has reached."""
        starts = {"queue": self.arrival_s, "first output": self.dispatched_s, "the rest": self.first_output_s}
        reached = {name: start_s for name, start_s in starts.items() if start_s is not None}
        ends = [*list(reached.values())[1:], now_s if self.ended_s is None else self.ended_s]
        return {name: max(0, end_s - reached[name]) * 1000 for name, end_s in zip(reached, ends, strict=True)}

    @property
    def rtf(self) -> float | None:
        if not self.audio_s or self.ended_s is None:
            return None
        return (self.ended_s - self.arrival_s) / self.audio_s


class Traffic(Struct, frozen=True):
    """The first requests of each service of a run, however they ended. Speeds are learned from them."""

    records: dict[str, list[RequestRecord]]
    until_s: float = math.inf  # none is missing that was sent before this


class EngineReading(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What an engine says of itself. The last three count from its start, and None is unavailable."""

    running: float | None = None
    waiting: float | None = None
    kv_usage: float | None = None  # a share
    preemptions: float | None = None
    prefix_hits: float | None = None  # in tokens, as are the queries
    prefix_queries: float | None = None


class QueueState(Struct, frozen=True, kw_only=True):
    depth: int = 0
    peak: int = 0
    oldest_s: float = 0.0
    held_by: dict[str, int] = {}  # each limit that keeps the first one waiting, and its value


class Mark(Struct, frozen=True):
    """Something that happened to an engine."""

    at_s: float
    engine: int
    text: str

    @property
    def headline(self) -> str:
        return self.text.partition(".")[0]


class Sample(Struct, frozen=True, kw_only=True):
    """The state of the device, the engines and the queue, which a run's sampler reads once a second."""

    at_s: float
    sensors: Reading
    pool_used_bytes: int | None  # by all engines, of the memory that the plan is made for
    engine_memory_bytes: tuple[int | None, ...]  # each tree's PSS; None where it cannot be read
    engines: tuple[EngineReading, ...] = ()
    replayer_load: float | None = None  # the worker's share of one core
    other_load: float | None = None  # other programs' share of the CPU over the whole run, in its last sample
    queue: QueueState = QueueState()
    marks: tuple[Mark, ...] = ()  # since the sample before


class Percentiles(Struct, frozen=True):
    p50: float | None = None
    p95: float | None = None
    p99: float | None = None


class Counts(Struct, frozen=True, kw_only=True):
    total: int = 0
    completed: int = 0
    failed: int = 0
    rejected: int = 0
    cancelled: int = 0


class EngineSummary(Struct, frozen=True, kw_only=True):
    completed: int
    peak_inflight: int
    peak_memory_bytes: int | None


class PhaseSummary(Struct, frozen=True, kw_only=True):
    """One part of the wait for a pipeline's answer. The means of all parts add up to the mean wait."""

    service: str  # empty for the time that the pipeline itself takes
    name: str
    mean_ms: float


class Summary(Struct, frozen=True, kw_only=True):
    """The figures of a run or a prediction. A `Tally` makes it, and its fields are the keys of the JSON."""

    requests: Counts
    duration_s: float
    longest_input_tokens: int
    output_tokens: int
    output_tokens_per_s: float  # of all users together, which under a light load is only what was asked for
    one_user_tokens_per_s: float | None = None  # the median pace of the replies that no other overlapped
    requests_per_s: float
    goodput_per_s: float
    attainment: float | None
    ttfb_ms: Percentiles
    e2e_ms: Percentiles = Percentiles()
    tpot_ms: Percentiles = Percentiles()
    queued_ms: Percentiles = Percentiles()
    late_ms: Percentiles = Percentiles()
    itl_ms: Percentiles = Percentiles()
    rtf: Percentiles = Percentiles()
    underrun_ms: Percentiles = Percentiles()
    audio_s: float | None = None
    continuous: float | None = None  # the share of spoken replies that played without a gap
    wer: float | None = None  # word errors over reference words, in the completed requests with a reference
    reference_words: int = 0
    prefix_hit_share: float | None = None
    preemptions: int | None = None
    energy_j: float | None = None
    joules_per_token: float | None = None
    joules_per_audio_s: float | None = None
    power_source: str = ""
    cut_prompts: int = 0  # how many requests had their prompt cut by the engine
    peak_queue: int = 0
    throttled: bool = False
    short_of_memory: bool = False
    replayer_limited: bool = False
    busy_machine: bool = False
    other_load: float | None = None  # the share of the CPU that other programs used
    peak_memory_bytes: int | None
    engines: tuple[EngineSummary, ...] = ()
    warnings: tuple[str, ...] = ()
    # The rest are for several services. A pipeline's requests, above, are its turns.
    voice_to_voice_ms: Percentiles = Percentiles()
    pipeline_overhead_ms: Percentiles = Percentiles()
    phases: tuple[PhaseSummary, ...] = ()
    services: "dict[str, Summary]" = {}

    @property
    def user_tokens_per_s(self) -> float | None:
        """The pace of the median reply after its first token, under the run's load."""
        return 1000 / self.tpot_ms.p50 if self.tpot_ms.p50 else None


class RunInfo(Struct, frozen=True, kw_only=True):
    """The content of `run.json`. A run of several services has no plan or engines but theirs."""

    format: int = 1
    version: str
    started: str
    state: RunState
    engine: str
    engine_version: str = ""
    simulated: bool
    project: Project
    plan: Plan | None  # None for attached engines, which no plan of ours describes
    task: str
    speech: bool = False  # for programs that read the files of release 0.1.0, which have no `task`
    served_model: str = ""  # the name of the model that answered, as its engine gives it
    weights_fingerprint: str = ""  # of the model as it was then, by which its quality is found
    power_mode: str | None = None
    workload_digest: str = ""  # of the workload in its folder
    audio_digest: str = ""  # of its reference audio
    sent_digest: str = ""  # another, if that had to be fitted to the context
    reshaping: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()  # warnings that the records and samples do not show
    summary: Summary | None = None
    error: str = ""
    services: "dict[str, RunInfo]" = {}  # each is also a run's folder of its own, in services/NAME

    @property
    def partial(self) -> bool:
        return self.state != "finished"

    @property
    def device_power_mode(self) -> str:
        """The mode that its figures are of. A simulation's is its plan's, whatever machine it ran on."""
        if self.services:
            return next(filter(None, (run.device_power_mode for run in self.services.values())), "")
        return self.plan.device.power_mode if self.simulated and self.plan else self.power_mode or ""

    @property
    def model_name(self) -> str:
        """The model that answered. Release 0.1.0 did not store it, so of its attached runs it is unknown."""
        return self.served_model or (self.plan.model.name if self.plan else "")

    @property
    def engine_count(self) -> int:
        return len(self.plan.engines if self.plan else self.project.endpoints)
