"""Fetches and checks what a deployment needs on its target, and writes a unit for that machine."""

import asyncio
import getpass
import os
import shlex
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from edge_tuner.deploy.folder import Deployed, DeploymentFolder, naming_service
from edge_tuner.deploy.unit import local_unit, unit_name
from edge_tuner.engines.inspection import inspect
from edge_tuner.engines.own import lasting_command
from edge_tuner.hardware.probe import probe
from edge_tuner.installers.programs import DOCKER_VARIABLE
from edge_tuner.kinds.extra_flags import flag_names
from edge_tuner.machine.deployments.orders import (
    MODEL_COPY,
    find_deployed_model,
    installation_for,
    power_mode_warning,
    require_cores,
)
from edge_tuner.models.copies import copy_model, whole_copy
from edge_tuner.models.hub.repository import current_revision
from edge_tuner.planning.gpu_warnings import planned_gpu_problem
from edge_tuner.schema.child_messages import Progress
from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.schema.plan.plan import Plan
from edge_tuner.schema.run.running import Running
from edge_tuner.schema.units import format_bytes
from edge_tuner.schema.worker_messages import with_service_name
from edge_tuner.session.engines.weights import fetch_weights
from edge_tuner.sizing.pool import has_own_gpu_memory, missing_now
from edge_tuner.storage.files.atomic import write_files
from edge_tuner.storage.settings import Settings

Tell = Callable[[str], object]


def prepare_deployment(
    whole: DeploymentFolder, settings: Settings, options: Sequence[str], tell: Tell
) -> str:
    """Readies a deployment on this machine, and returns the instructions for starting it at boot.

    `options` are those of `serve` that the unit is to pass.
    """
    variables = {name: os.environ[name] for name in ("EDGE_TUNER_HOME", "PATH") if name in os.environ}
    started = started_services(whole)
    if warning := power_mode_warning(whole):
        tell(f"Warning: {warning}")
    # Every engine is checked before the first download, which may be long.
    for service, deployed in started.items():
        with naming_service(service):
            require_cores(deployed)
            variables |= check_engine(deployed, settings, _telling_of(service, tell))
    for service, deployed in started.items():
        with naming_service(service):
            fetch_model(deployed, _telling_of(service, tell))
    if missing := _missing_bytes([deployed.plan for deployed in started.values()], settings):
        tell(f"Warning: the engines need {format_bytes(missing)} more memory than is free now.")
    name = unit_name(whole.name)
    command = [*lasting_command(), "serve", str(whole.folder), *options]
    unit = local_unit(
        whole.name,
        command,
        getpass.getuser(),
        variables,
        gpu=whole.uses_gpu,
        docker=whole.uses_docker,
    )
    path = whole.folder / "prepared" / name
    write_files({path: unit})
    return (
        "It is ready. To start it now and at every boot:\n"
        f"  sudo install -m 644 {shlex.quote(str(path))} /etc/systemd/system/\n"
        f"  sudo systemctl enable --now {name}"
    )


def started_services(whole: DeploymentFolder) -> dict[str, Deployed]:
    """Returns the services whose engines are real, and are started on this machine."""
    return {
        service: deployed
        for service, deployed in whole.services.items()
        if deployed.deployment.running is Running.STARTED
    }


def _telling_of(service: str, tell: Tell) -> Tell:
    return lambda text: tell(with_service_name(service, text))


def _missing_bytes(plans: Sequence[Plan], settings: Settings) -> int:
    """Judges each plan as if it also had the engines of the others that draw on the same memory."""
    if not plans:
        return 0
    now = probe()
    shortfalls = []
    for plan in plans:
        beside = (
            other for other in plans if has_own_gpu_memory(other.device) == has_own_gpu_memory(plan.device)
        )
        together = replace(plan, engines=tuple(engine for other in beside for engine in other.engines))
        shortfalls.append(missing_now(together, now, settings.memory_floor_bytes))
    return max(shortfalls)


def check_engine(deployed: Deployed, settings: Settings, tell: Tell) -> dict[str, str]:
    """Raises unless the engine here can run the plan. Returns the variable that names its program."""
    kind = deployed.kind
    installation = installation_for(deployed, settings)
    tell(f"Checking {kind.label} at {installation.image or installation.program}.")
    report = inspect(installation, device=deployed.plan.device, again=True)
    if report.problem:
        raise EdgeTunerError(report.problem)
    planned_flags = kind.render(deployed.plan, deployed.plan.engines[0]).flags
    needed = (*planned_flags, *flag_names(deployed.specs[0].arguments))
    if unknown := [flag for flag in dict.fromkeys(needed) if report.lacks(flag)]:
        raise EdgeTunerError(f"{kind.label} {report.version} does not know {', '.join(unknown)}. Update it.")
    if problem := planned_gpu_problem(deployed.plan.device, kind, report):
        raise EdgeTunerError(problem)
    if deployed.deployment.engine_version not in ("", report.version):
        tell(f"Warning: it was planned with {deployed.deployment.engine_version}; this is {report.version}.")
    if installation.image:
        return {DOCKER_VARIABLE: installation.program}
    return {kind.add_on.variable if kind.add_on else kind.program_variable: installation.program}


def fetch_model(deployed: Deployed, tell: Tell) -> None:
    """Downloads a model from the Hub and copies it into the deployment folder, unless it is there already."""
    model = deployed.plan.model
    revision = deployed.deployment.model.revision
    copy = deployed.folder / MODEL_COPY
    if model.folder:
        find_deployed_model(deployed)  # It raises if the model is not at that place.
        return
    if whole_copy(model, revision, copy):
        return
    told_tenths = set()

    def on_progress(progress: Progress) -> None:
        tenths = 10 * progress.done_bytes // max(1, progress.total_bytes)
        if tenths not in told_tenths:
            told_tenths.add(tenths)
            tell(f"Downloading {model.location}: {10 * tenths}% of {format_bytes(progress.total_bytes)}")

    source = asyncio.run(fetch_weights(model, on_progress, revision))
    copy_model(model, source, revision or current_revision(model, ask_hub=False), copy)
    tell(f"The model is in {copy}.")
