"""Which controls have no effect on a set-up, and why."""

from collections.abc import Sequence

from edge_tuner.app.project.setup import Setup
from edge_tuner.app.project.speculation import why_no_speculation
from edge_tuner.kinds.settings import ENGINE_TUNABLES, own_tunables
from edge_tuner.kinds.table import protocol_of
from edge_tuner.planning.engine_gpus import with_engine_gpus
from edge_tuner.planning.gpus import reachable_device, why_no_choice_of_backend
from edge_tuner.schema.plan.device import DeviceProfile
from edge_tuner.schema.project.load import MADE_UP, Load
from edge_tuner.schema.project.project import DRAFT
from edge_tuner.schema.project.what_if import WHAT_IF_KEYS, WhatIf
from edge_tuner.schema.units import format_bytes
from edge_tuner.sizing.class_rules import has_small_gpu
from edge_tuner.sizing.ggml.offload import OffloadSizing
from edge_tuner.sizing.kv_cache import KvCacheSizing
from edge_tuner.tasks.table import TASKS
from edge_tuner.workloads.files.dialect import Dialect

_SECOND_STAGE_KEYS = (
    "max_model_len_stage1",
    "chunk_min_frames",
    "chunk_safety_margin_ms",
    "enforce_eager_stage1",
)
_EAGER_KEYS = ("enforce_eager_stage0", "enforce_eager_stage1")
_FITTED_ONLY = ("cpus", "cpu_share_engine0", "dtype", "pin_max_num_seqs", "prefix_cache_bytes")
_MADE_UP_KEYS = ("input_tokens", "lengths", "length_spread", "prefix_tokens", "prefixes", "turns")
_NOT_FOR_TURNS = ("output_tokens", "prefix_tokens", "prefixes", "too_long")
_CACHE_KEYS = ("kv_dtype", "max_num_batched_tokens")


def idle_load_keys(setup: Setup, *, timed: bool, as_turns: bool = False) -> set[str]:
    """Returns the keys of the load that have no effect. `timed` is whether its file has times of its own.

    With `as_turns`, the set-up is that of a pipeline's first service.
    """
    load = setup.project.workload
    file_has_times = timed and bool(load.source)
    return {
        *_idle_content_keys(load, file_has_times),
        *_idle_pacing_keys(load, file_has_times),
        *TASKS[setup.task].unused_settings,
        *(_NOT_FOR_TURNS if as_turns else ()),
    }


def _idle_content_keys(load: Load, file_has_times: bool) -> set[str]:
    """Returns the unused keys among those that say what the requests hold."""
    if load.source:
        idle = {"requests", "texts", *_MADE_UP_KEYS}
        if file_has_times:
            idle.add("output_tokens")
        return idle
    idle = set(Dialect._fields)
    if load.texts != MADE_UP:
        idle.update(_MADE_UP_KEYS)
    if load.lengths == "fixed":
        idle.add("length_spread")
    if not load.prefix_tokens:
        idle.add("prefixes")
    return idle


def _idle_pacing_keys(load: Load, file_has_times: bool) -> set[str]:
    """Returns the unused keys among those that say when the requests are sent."""
    if load.mode == "trace":
        idle = {"concurrency"}
    else:
        idle = {"rate", "trace_rate", "arrival", "burst_size", "ramp_to"}
    if file_has_times:
        return idle | {"rate", "arrival", "think_s", "burst_size", "ramp_to"}
    idle.add("start_s")
    if not (load.source and load.trace_rate):
        idle.add("trace_rate")
    if load.arrival != "bursts":
        idle.add("burst_size")
    if load.arrival != "ramp":
        idle.add("ramp_to")
    if not load.source and load.texts == MADE_UP and load.turns == 1:
        idle.add("think_s")
    return idle


def idle_speech_keys(setup: Setup) -> Sequence[str]:
    """Returns the speech settings that have no effect with this protocol, or this way of making a voice."""
    project = setup.project
    speech = project.speech
    protocol = (
        protocol_of(project.endpoints[0]) if setup.attached and project.endpoints else setup.kind.protocol
    )
    if protocol.unused_settings:
        return protocol.unused_settings
    if speech.clones:
        return ("voice",)
    if speech.task_type == "CustomVoice":
        return ("ref_audio", "ref_text")
    if speech.task_type == "VoiceDesign":
        return ("ref_audio", "ref_text", "voice")
    return ()


def why_unused(setup: Setup, key: str) -> str:
    """Returns a sentence on why a tunable has no effect on the set-up, or nothing if it has one."""
    return (
        _why_engine_ignores(setup, key)
        or _why_device_ignores(setup, key)
        or _why_eagerness_is_settled(setup, key)
        or _why_fit_rules_ignore(setup, key)
        or _why_class_rules_ignore(setup, key)
        or _why_router_ignores(setup, key)
        or _why_simulation_ignores(setup, key)
    )


def has_class_rules(setup: Setup) -> bool:
    """Returns whether the class rules say anything about the set-up's kind of engine."""
    return not setup.kind.why_unused_with("rules", setup.plan.device, setup.plan.model)


def why_switched_on(setup: Setup, key: str) -> str:
    """Returns why a switch is on in the plan although the class table has it off, or nothing if it is not."""
    constants = setup.inputs.constants
    if key not in _EAGER_KEYS or getattr(constants, key) or _why_engine_ignores(setup, key):
        return ""
    if not has_small_gpu(setup.plan.device, constants):
        return ""
    limit = format_bytes(constants.small_vram_bytes)
    return f"Always on for a GPU with less than the small-VRAM limit of {limit}."


def can_fold_away(setup: Setup, key: str) -> bool:
    """Returns whether an unused control may be hidden.

    The constants that settle eager mode among them stay, because editing one would make the other vanish.
    """
    return is_foreign(setup, key) or not _why_eagerness_is_settled(setup, key)


def is_foreign(setup: Setup, key: str) -> bool:
    """Returns whether a tunable means nothing to the set-up's engine, model or device."""
    return bool(_why_engine_ignores(setup, key) or _why_device_ignores(setup, key))


def _why_engine_ignores(setup: Setup, key: str) -> str:
    kind = setup.kind
    model = setup.plan.model
    if key in _SECOND_STAGE_KEYS and _has_one_stage(setup):
        return f"{model.name} has only one stage."
    if reason := kind.why_unused_with(key, _whole_device(setup), model):
        return reason
    if key in ENGINE_TUNABLES and key not in own_tunables(kind):
        return f"{kind.label} does not have this setting."
    if key == "read_bw_bytes_per_s" and not kind.takes_start_timeout:
        return f"{kind.label} takes no start timeout, so this only sets how long Edge Tuner waits for it."
    if key == "cpu_expert_layers" and not (model.roles and model.roles.experts):
        return f"{model.name} has no experts."
    if key in ("speculation", "draft_model") and (reason := why_no_speculation(kind, model)):
        return reason
    if key == "draft_model" and setup.project.tuning.speculation != DRAFT:
        return "Choose speculation with a draft model first."
    has_one_user = setup.plan.first_stage.max_num_seqs == 1
    if key == "max_num_batched_tokens" and has_one_user and TASKS[model.task].takes_audio:
        return "With one user for each engine, every step holds one clip."
    if key == "kv_dtype" and not _has_smaller_kv_dtype(setup):
        return f"{kind.label} has no smaller KV precision for this device and model."
    return ""


def _why_device_ignores(setup: Setup, key: str) -> str:
    if key == "gpu_backend":
        return why_no_choice_of_backend(
            _whole_device(setup), setup.kind, setup.inputs.report, setup.project.tuning
        )
    if key == "gpu_layers" and not _usable_device(setup).has_gpu:
        return f"This device has no GPU that {setup.kind.label} can use."
    if key == "gpus" and len(_usable_device(setup).gpus) < 2:
        return f"This device does not have several GPUs that {setup.kind.label} can use."
    if key in ("gpus", "cpu_expert_layers") and not setup.plan.device.has_gpu:
        return "This plan uses no GPU."
    if key == "small_vram_bytes" and not setup.plan.device.cuda:
        return "This plan uses no NVIDIA GPU."
    return ""


def _why_eagerness_is_settled(setup: Setup, key: str) -> str:
    """A stage is eager if its own constant says so, or if the GPU is small. Either makes the other idle."""
    constants = setup.inputs.constants
    if key in _EAGER_KEYS and has_small_gpu(setup.plan.device, constants):
        return "The GPU's memory is below the small-VRAM limit, so every stage is eager."
    stage_keys = _EAGER_KEYS[: len(setup.plan.model.stages)]
    if key == "small_vram_bytes" and all(getattr(constants, name) for name in stage_keys):
        return "Every stage is set to be eager, whatever the size of the GPU."
    return ""


def _why_fit_rules_ignore(setup: Setup, key: str) -> str:
    if setup.plan.rules != "fit" or not _has_one_stage(setup):
        return ""
    if key == "cpu_share_stage0":
        return f"{setup.plan.model.name} has only one stage."
    if key == "kv_fraction_stage0" and not setup.project.tuning.prefix_cache_bytes:
        return "A text model's fitted cache is sized to need, not as a share."
    return ""


def _why_class_rules_ignore(setup: Setup, key: str) -> str:
    if setup.plan.rules != "class":
        return ""
    # An engine that takes no cache size has its cache sized from these under either rules.
    sizes_own_cache = issubclass(setup.kind.sizing, OffloadSizing)
    if key in _FITTED_ONLY or (key in _CACHE_KEYS and not sizes_own_cache):
        return "The class rules do not use this."
    if key in ("max_cpus", "cpu_share_stage0") and setup.plan.device.cuda:
        return "The class rules choose no cores where there is an NVIDIA GPU."
    return ""


def _why_router_ignores(setup: Setup, key: str) -> str:
    engine_count = len(setup.project.endpoints) if setup.attached else len(setup.plan.engines)
    if key in ("cpu_share_engine0", "policy") and engine_count < 2:
        return "There is only one engine."
    if key in ("queue_size", "queue_deadline_s") and not setup.project.routing.has_limits:
        return "Nothing waits in the queue until one of the limits is set."
    return ""


def _why_simulation_ignores(setup: Setup, key: str) -> str:
    if key in WhatIf.__struct_fields__ and TASKS[setup.task].takes_audio:
        return "A transcription model has no prompts to schedule."
    if key in WHAT_IF_KEYS["split"] and not _has_one_stage(setup):
        return "A speech engine is split already, into its talker and its decoder."
    scheduler = setup.project.simulation.scheduler
    if any(key in keys for name, keys in WHAT_IF_KEYS.items() if name != scheduler):
        return "It belongs to another scheduler."
    return ""


def _has_one_stage(setup: Setup) -> bool:
    return len(setup.plan.model.stages) == 1


def _whole_device(setup: Setup) -> DeviceProfile:
    """Returns the device with every GPU that the engine can reach, whether or not the plan uses them."""
    return reachable_device(setup.resolved.other_device or setup.host.device, setup.inputs.image)


def _usable_device(setup: Setup) -> DeviceProfile:
    """Returns the device with every GPU that the engine could use."""
    backend = setup.project.tuning.gpu_backend
    return with_engine_gpus(_whole_device(setup), setup.kind.gpu_backends, setup.inputs.report, backend)


def _has_smaller_kv_dtype(setup: Setup) -> bool:
    sizing = setup.kind.sizing_for(setup.plan.model)(setup.inputs)
    return isinstance(sizing, KvCacheSizing) and bool(sizing.smaller_kv_dtypes())
