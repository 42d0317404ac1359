"""The derived settings of every engine and stage, and the form in which they are launched."""

import re
from pathlib import PureWindowsPath
from typing import Literal

from msgspec import Struct

from edge_tuner.schema.plan.device import DeviceProfile
from edge_tuner.schema.plan.model import ModelProfile
from edge_tuner.schema.project.tunables import Scalar

# Measured on this device, measured on another machine, taken from other people's public logs, or a guess.
Basis = Literal["learned", "measured", "reported", "assumed"]
# Where the size of the cache comes from: the model's layers, the installed engine's own answer, or a guess.
# "left to engine" is for a plan that pins no size, so that the engine sizes the cache when it starts.
CacheBasis = Literal["computed", "asked", "assumed", "left to engine"]


class StagePlan(Struct, frozen=True, kw_only=True):
    dtype: str
    max_num_seqs: int
    max_model_len: int
    enforce_eager: bool
    kv_cache_memory_bytes: int | None  # None for a stage that has no cache, or leaves its size to the engine
    cpus: tuple[int, ...]
    weights_bytes: int = 0  # as loaded, on all memories together; the planner fills in this and the next
    gpu_weights_bytes: int = 0
    kv_dtype: str = ""  # empty where it is the dtype
    prompt_cache_bytes: int = 0  # in RAM, for a kind that keeps earlier prompts outside its KV cache
    checkpoints: int | None = None  # copies of a user's state that the engine may keep, for going back
    checkpoint_bytes: int = 0  # in RAM, for all users' checkpoints together
    gpu_layers: int | None = None
    cpu_expert_layers: int = 0  # how many of the first layers keep their experts in RAM
    engine_offloads: bool = False  # the engine decides what goes on the GPU, and the two above are estimates
    gpu_memory_utilization: float | None = None
    max_num_batched_tokens: int | None = None
    cudagraph_capture_sizes: tuple[int, ...] = ()
    engine_settings: dict[str, Scalar] = {}  # what only this kind has


class Footprint(Struct, frozen=True, kw_only=True):
    """Predicted use of the plan's memory pool."""

    weights_bytes: int
    runtime_bytes: int
    kv_bytes: int
    host_bytes: int = 0  # beside the pool, when that is a GPU's own memory
    unified_gpu_bytes: int = 0  # the part of the total that a GPU holds, when the pool is unified memory

    @property
    def total_bytes(self) -> int:
        return self.weights_bytes + self.runtime_bytes + self.kv_bytes


class Override(Struct, frozen=True):
    """One row of the overrides table."""

    setting: str
    class_value: str
    fitted_value: str
    why: str


class EnginePlan(Struct, frozen=True, kw_only=True):
    index: int
    stages: tuple[StagePlan, ...]
    footprint: Footprint
    kv_tokens: int  # what the first stage's cache holds
    gpu: int | None = None  # where the device has several
    overrides: tuple[Override, ...] = ()

    @property
    def cpus(self) -> tuple[int, ...]:
        return tuple(sorted({cpu for stage in self.stages for cpu in stage.cpus}))


class Pool(Struct, frozen=True, kw_only=True):
    """The memory that engines draw on."""

    name: str
    total_bytes: int
    usable_bytes: int
    held_by: Literal["headroom", "in use", "other nodes"]  # what keeps the rest from engines
    free_bytes: int = 0  # before any engine starts

    @property
    def in_use_bytes(self) -> int:
        """What other programs hold."""
        return self.total_bytes - self.free_bytes


class Limit(Struct, frozen=True, kw_only=True):
    """One amount of memory that the engines must stay within, and what they need of it."""

    name: str  # follows "usable"
    needed_bytes: int
    usable_bytes: int
    slack_bytes: int = 0  # the part of the need that no engine is predicted to use, but that must stay spare

    @property
    def shortfall_bytes(self) -> int:
        return max(0, self.needed_bytes - self.usable_bytes)


class Tightness(Struct, frozen=True, kw_only=True):
    """How far a tight plan goes into the class's headroom. With several GPUs, it is about the fullest."""

    headroom_bytes: int
    taken_bytes: int  # of the headroom
    left_bytes: int  # of the free memory, for other programs
    in_use_bytes: int = 0  # what those hold already


class Assumption(Struct, frozen=True, kw_only=True):
    """A figure in a plan that was neither measured nor read from the model or the device."""

    name: str
    size_bytes: int  # for all engines together; 0 for something that could not be counted at all
    basis: Literal["assumed", "reported"] = "assumed"


class Remedy(Struct, frozen=True):
    """Changes to tunables that make the plan fit."""

    label: str
    settings: dict[str, bool | int | str]


class Learned(Struct, frozen=True, kw_only=True):
    """What real runs on this device showed of one engine's memory."""

    idle_bytes: int  # the most that any took beyond weights, KV cache and the steps that it computed
    measured_bytes: int  # in the last one
    predicted_bytes: int  # for the last one


class Chunking(Struct, frozen=True, kw_only=True):
    min_frames: int
    safety_margin_ms: float


class Plan(Struct, frozen=True, kw_only=True):
    kind: str
    device: DeviceProfile
    model: ModelProfile
    rules: str
    engines: tuple[EnginePlan, ...]
    pool: Pool
    set_aside_bytes: int = 0  # of the pool's usable part, for reservations and for other services
    shortfall_bytes: int
    limit: Limit | None = None  # the one that is exceeded most, if the plan does not fit
    tightness: Tightness | None = None  # if the plan fits only by taking some of the class's headroom
    assumptions: tuple[Assumption, ...] = ()
    is_certain: bool = True  # False if the assumptions could change whether it fits
    runtime_basis: Basis
    cache_basis: CacheBasis = "computed"
    learned: Learned | None = None
    asked_seqs: int
    block_tokens: int
    chunking: Chunking
    stage_init_timeout_s: int
    init_timeout_s: int
    trust_remote_code: bool = False
    image: str = ""
    extra_flags: tuple[str, ...] = ()  # those for speculation, and then the user's
    speculation_words: int = 0  # how many of them are for speculation
    lacks: tuple[
        str, ...
    ] = ()  # flags that the installed engine is too old for, and that were planned around
    unused_cpu_flags: tuple[str, ...] = ()  # vector instructions that the installed engine was built without
    refusals: tuple[str, ...] = ()  # why the engine would not start, memory aside
    warnings: tuple[str, ...] = ()
    remedies: tuple[Remedy, ...] = ()
    headroom_remedies: tuple[Remedy, ...] = ()  # changes that make a tight plan keep to the headroom

    @property
    def fits(self) -> bool:
        return self.shortfall_bytes == 0

    @property
    def users_flags(self) -> tuple[str, ...]:
        return self.extra_flags[self.speculation_words :]

    @property
    def tight(self) -> bool:
        return self.tightness is not None

    @property
    def predicted_bytes(self) -> int:
        return sum(engine.footprint.total_bytes for engine in self.engines)

    @property
    def room_bytes(self) -> int:
        """What the engines may use."""
        return max(0, self.pool.usable_bytes - self.set_aside_bytes)

    @property
    def spare_bytes(self) -> int:
        return max(0, self.room_bytes - self.predicted_bytes)

    @property
    def first_stage(self) -> StagePlan:
        return self.engines[0].stages[0]


# Stand-ins in a `LaunchSpec` for what is local to a machine.
MODEL = "{model}"
MODEL_FOLDER = "{model_folder}"  # of a model that is a file
MODEL_STEM = "{model_stem}"  # that file's name, without its suffix
CONFIG = "{config}"
HOST = "{host}"
PORT = "{port}"
TCP_ADDRESS = f"tcp://{HOST}:{PORT}"
ARGUMENT_STAND_INS = (MODEL, MODEL_FOLDER, MODEL_STEM, CONFIG, HOST, PORT, TCP_ADDRESS)
WORK_FOLDER = "{folder}"  # where one engine may keep files of its own


class LaunchSpec(Struct, frozen=True, kw_only=True):
    """One engine of a plan, rendered once for both launch and export."""

    program: str
    arguments: tuple[str, ...]
    config: str = ""  # empty for a program that takes only arguments
    flags: tuple[str, ...] = ()  # that the program must know, those in its config included
    image: str = ""
    environment: dict[str, str]
    unset: tuple[str, ...] = ()  # inherited variables that would override the plan
    cpus: tuple[int, ...] = ()
    after_start: tuple[
        tuple[str, ...], ...
    ] = ()  # the program is run with each of these once its port is open

    def local_arguments(self, *, model: str, config: str, port: int, host: str = "127.0.0.1") -> list[str]:
        local = {
            MODEL: model,
            MODEL_FOLDER: re.sub(r"(?<=.)[/\\][^/\\]*$", "", model),  # It may be a path of another system.
            MODEL_STEM: PureWindowsPath(model).stem,
            CONFIG: config,
            HOST: host,
            PORT: str(port),
            TCP_ADDRESS: f"tcp://{host}:{port}",
        }
        return [local.get(argument, argument) for argument in self.arguments]

    def local_after_start(self, *, config: str) -> list[list[str]]:
        return [[config if word == CONFIG else word for word in words] for words in self.after_start]

    def local_environment(self, *, port: int, work_folder: str, host: str = "127.0.0.1") -> dict[str, str]:
        return {
            name: value.replace(HOST, host).replace(PORT, str(port)).replace(WORK_FOLDER, work_folder)
            for name, value in self.environment.items()
        }
