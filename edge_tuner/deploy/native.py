"""Each engine's native file, with its launch line and environment in a header comment."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from edge_tuner.deploy.batch import after_start_lines, batch_file, batch_line, start_lines
from edge_tuner.deploy.launch_line import (
    after_start_words,
    cache_words,
    conversion_words,
    fetch_words,
    launch_words,
    model_location,
    shell_line,
)
from edge_tuner.deploy.paths import export_paths
from edge_tuner.kinds.table import KINDS
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.plan.plan import LaunchSpec, Plan
from edge_tuner.schema.units import format_bytes
from edge_tuner.sizing.explanations import memory_sentences
from edge_tuner.storage.files.atomic import write_files


def suffix_of(plan: Plan) -> str:
    """A kind that has no config file is exported as a script."""
    if config_file := KINDS[plan.kind].config_file:
        return config_file.suffixes[0]
    return ".cmd" if _uses_cmd(plan) else ".sh"


def file_name(plan: Plan, index: int) -> str:
    return f"engine-{index}{suffix_of(plan)}"


def native_file(plan: Plan, index: int, spec: LaunchSpec, name: str = "", *, read_disk: bool = True) -> str:
    """Returns an engine's file. `name` is what the file will be called, which its launch line repeats.

    A container's mounts follow the links on this machine's disk, unless `read_disk` is false.
    """
    name = name or file_name(plan, index)
    if spec.config:
        start, after_start = _commands(plan, index, spec, name, read_disk=read_disk)
        config = KINDS[plan.kind].local_config(spec.config, model_location(plan.model))
        return _header(plan, index, start, after_start) + config
    if _uses_cmd(plan):
        return batch_file(plan, index, spec, _summary(plan, index))
    header = _header(plan, index, [shell_line(["sh", f"./{name}"])])
    return f"#!/bin/sh\n{header}{_script(launch_words(plan, index, spec, name, read_disk=read_disk))}"


def native_files(
    plan: Plan, specs: Sequence[LaunchSpec], names: Sequence[str], *, read_disk: bool = True
) -> list[str]:
    return [
        native_file(plan, index, specs[index], name, read_disk=read_disk) for index, name in enumerate(names)
    ]


def write_native(
    plan: Plan,
    specs: Sequence[LaunchSpec],
    target: Path,
    render: Callable[[list[str]], list[str]] | None = None,
) -> list[Path]:
    """`render` turns the files' names into their texts, where those cannot be made on this machine."""
    paths = export_paths(target, len(specs), suffix_of(plan))
    _require_fitting_name(plan, paths[0], target)
    names = [path.name for path in paths]
    texts = render(names) if render else native_files(plan, specs, names)
    write_files(dict(zip(paths, texts, strict=True)), mode=0o666 if specs[0].config else 0o777)
    return paths


def _require_fitting_name(plan: Plan, path: Path, target: Path) -> None:
    kind = KINDS[plan.kind]
    suffix = suffix_of(plan)
    if config_file := kind.config_file:
        if path.suffix not in config_file.suffixes and target.name != config_file.plain_name:
            endings = " or ".join(config_file.suffixes)
            raise BadInputError(
                f"{kind.label} starts from a file that ends in {endings}, not from {target.name}. "
                "Name such a file, or a folder."
            )
    elif path.suffix not in (".sh", ".cmd"):
        raise BadInputError(
            f"{plan.model.name} is started by a script, not from {target.name}. "
            f"Name a {suffix} file, or a folder."
        )
    elif path.suffix != suffix:
        raise BadInputError(
            f"A file for {plan.device.title} ends in {suffix}, so {target.name} would not start."
        )


def _uses_cmd(plan: Plan) -> bool:
    """A container, or an engine that does not run on Windows itself, is started from a shell, in WSL."""
    return plan.device.host_os == "windows" and KINDS[plan.kind].runs_on_windows and not plan.image


def _commands(
    plan: Plan, index: int, spec: LaunchSpec, name: str, *, read_disk: bool
) -> tuple[list[str], list[str]]:
    """Returns the lines that start an engine, and those that follow once its port is open."""
    if _uses_cmd(plan):
        return start_lines(plan, index, spec, name), after_start_lines(index, spec, name)
    start = shell_line(
        launch_words(plan, index, spec, name, read_disk=read_disk)
    )  # on one line, to be copied whole
    before = [shell_line(words)] if (words := cache_words(plan, spec)) else []
    return [*before, start], list(map(shell_line, after_start_words(index, spec, name)))


def _header(plan: Plan, index: int, start: Sequence[str], after_start: Sequence[str] = ()) -> str:
    lines = [*_summary(plan, index), ""]
    lines.append("Start it from this folder" + (", after the engine before it is up:" if index else ":"))
    if fetch := fetch_words(plan.model):
        lines.append("  " + (batch_line(fetch) if _uses_cmd(plan) else shell_line(fetch)))
    lines += (f"  {command}" for command in start)
    if after_start:
        lines.append("Then, in another terminal in this folder:")
        lines += (f"  {command}" for command in after_start)
    if plan.model.original_id and not plan.model.folder:
        lines.append("If that model cannot be downloaded, convert its original instead:")
        lines.append(f"  {shell_line(conversion_words(plan.model, plan.model.original_id))}")
    return "".join(f"# {line}".rstrip() + "\n" for line in lines)


def _script(words: Sequence[str]) -> str:
    groups = [["exec"]]
    for word in words:
        if word.startswith("--"):
            groups.append([])
        groups[-1].append(word)
    return " \\\n  ".join(map(shell_line, groups)) + "\n"


def _summary(plan: Plan, index: int) -> Iterator[str]:
    engine = plan.engines[index]
    sentences = [
        f"Engine {index}{f' of {len(plan.engines)}' if len(plan.engines) > 1 else ''}: "
        f"{plan.model.name} on {plan.device.title}, planned by Edge Tuner.",
        f"Predicted memory: {format_bytes(engine.footprint.total_bytes)}.",
        *([f"KV cache: {engine.kv_tokens:,} tokens."] if engine.kv_tokens else []),
        *plan.refusals,
        *plan.warnings,
    ]
    if plan.rules == "class":
        sentences.append("These are the uncorrected values of the class rules.")
    sentences += memory_sentences(plan)
    if plan.model.needs_remote_code and not plan.trust_remote_code:
        sentences.append("The model needs its remote code, which has not been allowed.")
    for sentence in sentences:
        yield "".join(char if char.isprintable() else " " for char in sentence)
