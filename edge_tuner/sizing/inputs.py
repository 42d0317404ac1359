"""Everything that a plan is derived from."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from edge_tuner.schema.plan.device import DeviceProfile
from edge_tuner.schema.plan.engine_report import EngineReport
from edge_tuner.schema.plan.extra_file import ExtraFile
from edge_tuner.schema.plan.model import ModelProfile
from edge_tuner.schema.plan.plan import Learned, StagePlan
from edge_tuner.schema.project.class_table import ClassConstants
from edge_tuner.schema.project.project import Tuning
from edge_tuner.schema.project.tunables import Scalar
from edge_tuner.sizing.memory_use import MemoryUse


@dataclass(frozen=True)
class PlanInputs:
    """The app builds this from a project and a machine. The planner and a kind's sizing read nothing else."""

    device: DeviceProfile  # as the engine will use it, which may be without its GPU
    model: ModelProfile
    constants: ClassConstants
    tuning: Tuning
    engine_settings: Mapping[str, Scalar] = field(default_factory=dict)  # all that the kind declares
    report: EngineReport = field(default_factory=EngineReport)
    learned: Mapping[str, Learned] = field(default_factory=dict)  # by `runtime_key`
    set_aside: MemoryUse = field(default_factory=MemoryUse)  # for reservations, and for other services
    longest_sentence_chars: int = 0  # that a pipeline may send; 0 outside one
    headroom_is_binding: bool = False  # the user set it, so no plan may take any of it
    guardian_floor_bytes: int = 0  # engines are ended when less RAM than this is available
    # These three are set only as far as the user has agreed to them.
    trust_remote_code: bool = False
    image: str = ""
    extra_flags: tuple[str, ...] = ()
    speculation_words: int = 0  # the first of those flags, which the settings give, and which need no consent
    extra_files: Mapping[str, ExtraFile] = field(default_factory=dict)  # that the flags name, by that name


def runtime_key(stage: StagePlan) -> str:
    """Names the settings that an engine's own memory depends on. `memory.yaml` is keyed by it."""
    mode = "eager" if stage.enforce_eager else "compiled"
    batch = f"batch {stage.max_num_batched_tokens or 'default'}"
    own_settings = (f"{key} {value}" for key, value in stage.engine_settings.items())
    return ", ".join((stage.dtype, mode, batch, *own_settings))
