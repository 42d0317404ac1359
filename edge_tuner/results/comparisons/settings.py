"""What a stored run was made with, in words, for telling two runs apart."""

from collections.abc import Iterable
from pathlib import PureWindowsPath

from edge_tuner.kinds.table import ENGINE_LABELS
from edge_tuner.results.comparisons.machines import machine_name
from edge_tuner.results.measures import VOICE_TO_VOICE
from edge_tuner.schema.plan.plan import Plan
from edge_tuner.schema.project.load import HOW_SENT, MADE_UP, Load
from edge_tuner.schema.project.project import CONSTANTS, SECTIONS, TUNABLES, Project, value_of
from edge_tuner.schema.project.tunables import PATH, tunables_of
from edge_tuner.schema.run.records import RunInfo
from edge_tuner.schema.units import MIB, count_of, format_cpus
from edge_tuner.tasks.table import TASKS

MAKING_KEYS = tunables_of(Load).keys() - {*HOW_SENT, "duration_s"}
_PLANNED = (
    "dtype",
    "kv_dtype",
    "max_num_seqs",
    "max_model_len",
    "max_num_batched_tokens",
    "enforce_eager",
    "gpu_layers",
)


def file_name(path: str) -> str:
    """Returns the last part of a path from any system."""
    return PureWindowsPath(path).name


def engine_label(info: RunInfo) -> str:
    return ENGINE_LABELS.get(info.engine, info.engine)


def setup_title(info: RunInfo) -> str:
    if info.services:
        names = [info.services[name].model_name or name for name in info.project.pipeline or info.services]
        models = (" → " if info.project.pipeline else " + ").join(names)
        return f"Simulated · {models}" if info.simulated else models
    if info.plan:
        engines = f"{info.engine_count} × {engine_label(info)}"
    else:
        engines = count_of(info.engine_count, "attached engine")
    return f"{engines} · {info.model_name}" if info.model_name else engines


def workload_title(info: RunInfo) -> str:
    return load_title(info.project.workload)


def load_title(load: Load) -> str:
    if load.mode == "concurrency":
        pace = f", {load.concurrency:,} at once"
    else:
        pace = "" if load.source else f" at {load.rate * load.speed:g}/s"
    generated = "synthetic" if load.texts == MADE_UP else load.texts
    return (file_name(load.source) or generated) + pace


def settings_of(info: RunInfo) -> dict[str, str]:
    """Returns each setting that bore on the run, by name, as the user would read it."""
    if info.services:
        return _settings_of_services(info)
    project = info.project
    plan = info.plan
    task = TASKS[info.task]
    found = {
        "machine": machine_name(info),
        "device": plan.device.title if plan else "",
        "power mode": info.device_power_mode,
        "model": (plan.model.location or plan.model.name) if plan else (info.served_model or project.model),
        "task": info.task,
        "engine": f"{engine_label(info)} {info.engine_version}".strip(),
        "image": plan.image if plan else "",
        "endpoints": "" if plan else " ".join(project.endpoints),
    }
    applies = {name: name in task.sections for other in TASKS.values() for name in other.sections}
    applies |= {
        "tuning": plan is not None,
        "simulation": info.simulated,
        "playground": False,
        "search": False,
        "sharing": False,
        "assistant": False,
    }
    found |= _shown(project, [name for name in SECTIONS if applies.get(name, True)])
    del found[VOICE_TO_VOICE]
    found["file content"] = info.workload_digest[:8] if project.workload.source else ""
    found |= task.compared_settings(info)
    if plan:
        edits = project.class_table.get(plan.device.hardware_class, {})
        found |= {
            key: tunable.show(edits[key]) if key in edits else "default" for key, tunable in CONSTANTS.items()
        }
        found |= _planned(plan)
    return found


def _settings_of_services(info: RunInfo) -> dict[str, str]:
    """What the services share comes once. The others' keys are as `--set` takes them, such as llm.engines."""
    project = info.project
    by_service = {name: settings_of(service) for name, service in info.services.items()}
    found = {
        "machine": machine_name(info),
        "device": next(filter(None, (own["device"] for own in by_service.values())), ""),
        "power mode": info.device_power_mode,
        "pipeline": ", ".join(project.pipeline),
        **_shown(project, ["workload", "sharing", *(["assistant"] if project.pipeline else [])]),
        "file content": info.workload_digest[:8] if project.workload.source else "",
    }
    if project.pipeline:
        found[VOICE_TO_VOICE] = TUNABLES[VOICE_TO_VOICE].show(project.targets.voice_to_voice_ms)
    shared = set(found) if project.pipeline else set(found) - {"file content"}
    for name, own in by_service.items():
        for key, value in own.items():
            if key.startswith("planned "):
                found[f"planned {name}.{key.removeprefix('planned ')}"] = value
            elif key not in shared:
                found[f"{name}.{key}"] = value
    return found


def _shown(project: Project, sections: Iterable[str]) -> dict[str, str]:
    found = {}
    for name in sections:
        for key, tunable in tunables_of(SECTIONS[name]).items():
            value = value_of(project, key)
            found[key] = file_name(str(value)) if tunable.unit == PATH else tunable.show(value)
    return found


def identity_of(info: RunInfo) -> tuple[tuple[str, str], ...]:
    """Returns what is the same for repeats. Of a file, its requests count, and not how they were made."""
    ignored = MAKING_KEYS if info.project.workload.source else {"seed"}
    return tuple((key, value) for key, value in settings_of(info).items() if key not in ignored)


def _planned(plan: Plan) -> dict[str, str]:
    stages = plan.engines[0].stages
    found = {key: " / ".join(str(getattr(stage, key) or "–") for stage in stages) for key in _PLANNED}
    found |= {key: str(value) for key, value in stages[0].engine_settings.items()}
    if stages[0].cpu_expert_layers:
        found["cpu_expert_layers"] = str(stages[0].cpu_expert_layers)
    found["GPU back end"] = plan.device.gpu_backend or "–"
    is_unsized = plan.cache_basis == "left to engine"
    cache_mib = (stages[0].kv_cache_memory_bytes or 0) / MIB  # Two runs' sizes are read side by side.
    found["KV cache"] = plan.cache_basis if is_unsized else f"{cache_mib:,.0f} MiB"
    found["cores"] = " / ".join(format_cpus(engine.cpus) for engine in plan.engines)
    return {f"planned {key}": value for key, value in found.items()}
