"""Each engine's native file, with its launch line and environment in a header comment."""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.model import ModelProfile
from edge_tuner.schema.plan import LaunchSpec, Plan
from edge_tuner.schema.units import format_bytes, format_cpus
from edge_tuner.storage.atomic import write_files

FIRST_PORT = 8000
_SUFFIXES = (".yaml", ".yml")  # vLLM reads no other


def file_name(index: int) -> str:
    return f"engine-{index}.yaml"


def native_file(plan: Plan, index: int, spec: LaunchSpec, name: str = "") -> str:
    """`name` is what the file will be called, which its launch line repeats."""
    lines = (*_summary(plan, index), "", *_launch_lines(plan, index, spec, name or file_name(index)))
    return "".join(f"# {line}".rstrip() + "\n" for line in lines) + spec.config


def export_paths(target: Path, engines: int) -> list[Path]:
    """A target that ends in .yaml names the file, numbered if there are several. Any other is a folder."""
    if target.suffix not in _SUFFIXES or target.is_dir():
        return [target / file_name(index) for index in range(engines)]
    return (
        [target] if engines == 1 else [target.with_stem(f"{target.stem}-{index}") for index in range(engines)]
    )


def write_native(plan: Plan, specs: Sequence[LaunchSpec], target: Path) -> list[Path]:
    paths = export_paths(target, len(specs))
    write_files({path: native_file(plan, index, specs[index], path.name) for index, path in enumerate(paths)})
    return paths


def _summary(plan: Plan, index: int) -> Iterator[str]:
    engine = plan.engines[index]
    sentences = [
        f"Engine {index}{f' of {len(plan.engines)}' if len(plan.engines) > 1 else ''}: "
        f"{plan.model.name} on {plan.device.title}, planned by Edge Tuner.",
        f"Predicted memory: {format_bytes(engine.footprint.total_bytes)}.",
        f"KV cache: {engine.kv_tokens:,} tokens.",
        *plan.warnings,
    ]
    if plan.rules == "class":
        sentences.append("These are the uncorrected values of the class rules.")
    if not plan.fits:
        sentences.append(f"This plan does not fit: it is {format_bytes(plan.shortfall_bytes)} short.")
    if plan.model.needs_remote_code and not plan.trust_remote_code:
        sentences.append("The model needs its remote code, which has not been allowed.")
    for sentence in sentences:
        yield "".join(char if char.isprintable() else " " for char in sentence)


def _launch_lines(plan: Plan, index: int, spec: LaunchSpec, name: str) -> Iterator[str]:
    model = plan.model
    yield "Start it from this folder" + (", after the engine before it is up:" if index else ":")
    if model.subfolder:  # `vllm serve` takes no subfolder of a repository
        fetch = [
            "hf",
            "download",
            model.hub_id,
            "--include",
            f"{model.subfolder}/*",
            "--local-dir",
            _local_copy(model),
        ]
        yield f"  {_join(fetch)}"
    location = f"{_local_copy(model)}/{model.subfolder}" if model.subfolder else model.location
    arguments = spec.local_arguments(
        model=location, config=f"./{name}" if name.startswith("-") else name, port=FIRST_PORT + index
    )
    unset = [word for variable in spec.unset for word in ("-u", variable)]
    variables = [f"{variable}={value}" for variable, value in spec.environment.items()]
    can_pin = spec.cpus and plan.device.host_os not in ("darwin", "windows")
    pin = ["taskset", "-c", format_cpus(spec.cpus)] if can_pin else []
    yield f"  {_join(['env', *unset, *variables, *pin, spec.program, *arguments])}"  # one line, to copy whole


def _local_copy(model: ModelProfile) -> str:
    return model.hub_id.partition("/")[2]


def _join(words: Sequence[str]) -> str:
    if odd := next((word for word in words if not word.replace("\u00a0", " ").isprintable()), None):
        raise BadInputError(f"{odd!r} has a control character, so it cannot go in a launch line. Rename it.")
    return shlex.join(words)
