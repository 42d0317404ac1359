"""The groups of options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from edge_tuner.kinds.settings import find_tunable
from edge_tuner.kinds.table import ENGINE_LABELS
from edge_tuner.schema.plan.model import CHAT
from edge_tuner.schema.project.project import Targets
from edge_tuner.schema.project.tunables import tunables_of
from edge_tuner.tasks.table import TASKS
from edge_tuner.workloads.arrivals import PATTERNS
from edge_tuner.workloads.files.layouts import MAPPABLE

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Force = Annotated[bool, typer.Option("--force", help="Go ahead even if the plan does not fit.")]
Send = Annotated[
    bool, typer.Option("--send", help="Send the model from this computer, if the SSH device lacks it.")
]
_Text = str | None


def _option(flag: str, metavar: str, help_text: str = "") -> Any:
    """Declares an option. One that is named for a tunable takes its help from the tunable's declaration."""
    return typer.Option(flag, metavar=metavar, help=help_text or find_tunable(tunable_key(flag)).help)


def field_name(flag: str) -> str:
    return flag.removeprefix("--").replace("-", "_")


def tunable_key(flag: str) -> str:
    return "duration_s" if flag == "--duration" else field_name(flag)


SetOption = Annotated[
    list[str] | None,
    _option(
        "--set",
        "KEY=VALUE",
        "Set a class constant or any other setting. NAME.KEY is one service's. Repeatable.",
    ),
]
ColumnOption = Annotated[
    list[str] | None,
    _option("--column", "FIELD=NAME", f"A file's column for one of {', '.join(MAPPABLE)}. Repeatable."),
]


@dataclass(frozen=True)
class PlanOptions:
    """The options that say what is planned, as they were typed. `build_setup` turns them into a set-up."""

    project: Annotated[
        Path | None,
        typer.Argument(metavar="[PROJECT]", help="A project file, or a stored run, to start from."),
    ] = None
    device: Annotated[
        _Text,
        _option("--device", "NAME|FILE|ssh://HOST", "A device's profile, or the device itself, over SSH."),
    ] = None
    power_mode: Annotated[
        _Text, _option("--power-mode", "NAME", "Plan for a profile in this mode. No board's mode is changed.")
    ] = None
    model: Annotated[_Text, _option("--model", "NAME|FOLDER|FILE|HUB_ID", "The model to serve.")] = None
    engine: Annotated[_Text, _option("--engine", "KIND", f"One of {', '.join(ENGINE_LABELS)}.")] = None
    endpoint: Annotated[
        list[str] | None, _option("--endpoint", "URL", "Attach to a running engine. Repeatable.")
    ] = None
    task: Annotated[
        _Text,
        _option(
            "--task",
            "|".join(TASKS),
            f"What the attached engines do, where they do not say. By default, {CHAT}.",
        ),
    ] = None
    image: Annotated[_Text, _option("--image", "NAME", "Run the engine in this container image.")] = None
    engines: Annotated[_Text, _option("--engines", "N")] = None
    rules: Annotated[_Text, _option("--rules", "fit|class")] = None
    trust_remote_code: Annotated[
        bool, typer.Option("--trust-remote-code", help="Let the engine run the model's own code.")
    ] = False
    send: Send = False
    service: Annotated[
        list[str] | None,
        _option("--service", "NAME=MODEL", "One of several models, or a running engine's URL. Repeatable."),
    ] = None
    pipeline: Annotated[
        _Text, _option("--pipeline", "A,B,C", "The services that a turn passes through, in order.")
    ] = None
    reserve: Annotated[
        list[str] | None, _option("--reserve", "NAME=SIZE", "Leave RAM to another program. Repeatable.")
    ] = None
    reserve_gpu: Annotated[
        list[str] | None,
        _option("--reserve-gpu", "NAME=SIZE", "Leave GPU memory to another program. Repeatable."),
    ] = None
    settings: SetOption = None


@dataclass(frozen=True)
class LoadOptions:
    """The options that say what is sent and how it is judged, for the commands that run or predict."""

    workload: Annotated[
        _Text,
        _option("--workload", "NAME|FILE|FOLDER", "A trace, prompts, recordings, or a bundled workload."),
    ] = None
    column: ColumnOption = None
    requests: Annotated[_Text, _option("--requests", "N")] = None
    input_tokens: Annotated[_Text, _option("--input-tokens", "N")] = None
    output_tokens: Annotated[_Text, _option("--output-tokens", "N")] = None
    arrival: Annotated[_Text, _option("--arrival", "|".join(PATTERNS))] = None
    rate: Annotated[_Text, _option("--rate", "PER_SECOND", "Mean requests a second, also for a trace.")] = (
        None
    )
    concurrency: Annotated[_Text, _option("--concurrency", "N", "Keep this many requests going instead.")] = (
        None
    )
    speed: Annotated[_Text, _option("--speed", "FACTOR")] = None
    warmup: Annotated[_Text, _option("--warmup", "N")] = None
    seed: Annotated[_Text, _option("--seed", "N")] = None
    duration: Annotated[_Text, _option("--duration", "SECONDS")] = None
    max_requests: Annotated[_Text, _option("--max-requests", "N")] = None
    target: Annotated[
        list[str] | None,
        _option("--target", "KEY=VALUE", f"One of {', '.join(tunables_of(Targets))}. Repeatable."),
    ] = None


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Shows Typer the fields of each dataclass parameter, and gives the command the dataclass."""
    groups: dict[str, Any] = {}  # the dataclass of each parameter that is one
    shown: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(command).parameters.items():
        if is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation
            shown += inspect.signature(groups[name]).parameters.values()
        else:
            shown.append(parameter)

    @functools.wraps(command)
    def flattened(**values: object) -> None:
        gathered = {}
        for name, group in groups.items():
            gathered[name] = group(**{field.name: values.pop(field.name) for field in fields(group)})
        command(**gathered, **values)

    by_keyword = [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in shown]
    flattened.__signature__ = inspect.Signature(by_keyword)  # type: ignore[attr-defined]
    flattened.__annotations__ = {parameter.name: parameter.annotation for parameter in shown}
    return flattened
