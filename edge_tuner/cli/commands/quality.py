"""`edge-tuner quality`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from edge_tuner.app.models.quality.measuring import order_for, plan_measurement
from edge_tuner.app.project.sources import Host
from edge_tuner.cli.devices import DeviceOption, typed_host
from edge_tuner.cli.options import Json, Send
from edge_tuner.cli.run_console import RunConsole
from edge_tuner.cli.search_output import report_search
from edge_tuner.cli.sending import send_if_wanted
from edge_tuner.schema.project.load import VOICE_COMMANDS
from edge_tuner.schema.project.project import Project
from edge_tuner.storage.projects import with_absolute_paths


def quality(
    models: Annotated[list[str], typer.Argument(metavar="MODEL...", help="GGUF files, or Whisper models.")],
    reference: Annotated[
        str,
        typer.Option(metavar="MODEL", help="A larger file of the same model. Whisper models need none."),
    ] = "",
    sample: Annotated[
        Path | None,
        typer.Option(
            "--text",
            "--workload",
            metavar="FILE|FOLDER",
            help="Your own text, or for Whisper a folder of recordings with their transcripts.",
        ),
    ] = None,
    again: Annotated[bool, typer.Option("--again", help="Measure anew what has been measured.")] = False,
    device: DeviceOption = None,
    send: Send = False,
    as_json: Json = False,
) -> None:
    """Measure what smaller files of a model lose against a larger one, or Whisper's word error rate."""
    host = typed_host(device)
    models = [_as_in_a_project(model, host) for model in models]
    reference = _as_in_a_project(reference, host)
    if sample == Path(VOICE_COMMANDS) and not sample.exists():
        sample = None
    with closing(RunConsole(preload=False)) as console:
        console.use(host.machine)
        planned = plan_measurement(host, models, reference)
        sent = [send_if_wanted(setup, was_told_to=send, may_ask=True) for setup in planned.setups]
        if any(sent):
            planned = plan_measurement(host, models, reference)
        measured = console.carry_out(order_for(planned, sample, again=again))
    raise typer.Exit(report_search(measured, as_json=as_json))


def _as_in_a_project(model: str, host: Host) -> str:
    return with_absolute_paths(Project(device=host.device_name, model=model), Path.cwd()).model
