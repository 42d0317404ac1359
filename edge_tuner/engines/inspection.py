"""Asks an installed engine what it is. Some take many seconds to answer, so answers are kept."""

import os
import re
import secrets
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from edge_tuner.deploy.targets.docker_run import run_arguments
from edge_tuner.engines.queries import Command, outputs_of, program_runner
from edge_tuner.installers.docker_engine import ask_engine
from edge_tuner.kinds.installation import Installation
from edge_tuner.kinds.kind import BriefStart, ProgramOutput, Question
from edge_tuner.kinds.table import KINDS
from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.schema.plan.device import DeviceProfile
from edge_tuner.schema.plan.engine_report import EngineReport
from edge_tuner.storage.files.atomic import write_files
from edge_tuner.storage.places import data_folder

_NO_SUCH_IMAGE = re.compile(r"no such.{0,3}image", re.IGNORECASE)  # in Docker's own words
NO_SUCH_PROGRAM = re.compile(r"exec: .*(executable file not found|no such file)")
_HIDES_GPUS = re.compile(r"\w+_VISIBLE_DEVICES|HSA_OVERRIDE_GFX_VERSION|VK_(ICD_FILENAMES|DRIVER_FILES)")
_asking: dict[tuple[str, str], threading.Lock] = {}  # by program and image
_keeping = threading.Lock()


class _ContainerNotStartedError(EdgeTunerError):
    """Docker could not start the engine's program, so there is no answer for the kind to read."""


def _reports_path() -> Path:
    return data_folder() / "engines.json"


def _kept_reports() -> dict[str, EngineReport]:
    """A damaged file counts as none, since it is a cache."""
    try:
        return msgspec.json.decode(_reports_path().read_bytes(), type=dict[str, EngineReport])
    except (OSError, ValueError, msgspec.DecodeError):
        return {}


def _gpu_state(device: DeviceProfile) -> str:
    """Names all that an engine's list of GPUs depends on, such as a Mac's limit, which a restart resets."""
    used = (f"{gpu.name} {gpu.mem_bytes}" for gpu in device.every_gpu)
    spare = (gpu.name for gpu in device.spare_gpus)
    variables = (f"{name}={os.environ[name]}" for name in sorted(os.environ) if _HIDES_GPUS.fullmatch(name))
    return ", ".join((*used, *spare, *variables))


def known_reports(device: DeviceProfile) -> dict[str, EngineReport]:
    """Returns the kept reports by `Installation.key`, but for those that list GPUs which have changed."""
    listing = tuple(f"{kind.name} " for kind in KINDS.values() if kind.lists_gpus)
    state = _gpu_state(device)
    return {
        key: report
        for key, report in _kept_reports().items()
        if report.asked_with == state or not key.startswith(listing)
    }


def inspect(installation: Installation, *, device: DeviceProfile, again: bool = False) -> EngineReport:
    """Returns an engine's report. The engine is asked only if none is kept, or with `again`.

    A program answers one caller at a time, and a quick one does not wait for a slow one.
    """
    with _asking.setdefault((installation.program, installation.image), threading.Lock()):
        if not again and (kept := known_reports(device).get(installation.key)):
            return kept
        answer = _ask_image(installation, device) if installation.image else _ask_program(installation)
        report = msgspec.structs.replace(answer, asked_with=_gpu_state(device))
        with _keeping, suppress(EdgeTunerError):
            reports = {**_kept_reports(), installation.key: report}
            write_files({_reports_path(): msgspec.json.encode(reports).decode()})
        return report


def _ask_program(installation: Installation) -> EngineReport:
    run = program_runner(installation.program, installation.kind.inspection_environment)
    return installation.kind.inspect(run, Path(installation.program))


def _ask_image(installation: Installation, device: DeviceProfile) -> EngineReport:
    kind = installation.kind
    docker = installation.program
    image = installation.image
    (look_up,) = outputs_of([Command([docker, "image", "inspect", "--format", "{{.Id}}", image])])
    if look_up.status and _NO_SUCH_IMAGE.search(look_up.text):
        return EngineReport(problem=f"The image is not on this machine. Run: docker pull {image}")
    if look_up.status:
        return EngineReport(problem=look_up.text.strip())
    engine = ask_engine(docker, device)
    if problem := engine.problem(device):
        return EngineReport(problem=problem)

    def in_container(arguments: Question) -> Command:
        assert not isinstance(arguments, BriefStart), "No kind that runs in containers needs one."
        name = f"edge-tuner-{secrets.token_hex(6)}"
        words = [docker, *run_arguments(kind, image, device, engine, name=name), *arguments]
        return Command(words, clean_up=[docker, "rm", "--force", name])

    def run(argument_lists: Sequence[Question]) -> list[ProgramOutput]:
        outputs = outputs_of([in_container(arguments) for arguments in argument_lists])
        for output in outputs:
            _require_container_started(output, installation)
        return outputs

    try:
        return kind.inspect(run, Path(kind.program))
    except _ContainerNotStartedError as error:
        return EngineReport(problem=str(error))


def _require_container_started(output: ProgramOutput, installation: Installation) -> None:
    """Tells a failure of Docker's own from an answer of the engine."""
    refusal = re.search(r"^docker: .*", output.text, re.MULTILINE)
    if not (output.status and refusal):
        return
    if NO_SUCH_PROGRAM.search(refusal[0]):
        kind = installation.kind
        raise _ContainerNotStartedError(
            f"{installation.image} has no {kind.program}. Name an image of {kind.label}."
        )
    raise _ContainerNotStartedError(refusal[0])
