"""Exports a deployment folder."""

import dataclasses
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from edge_tuner.app.deploying.checks import checks_hint, checks_of
from edge_tuner.app.deploying.device_files import command_on_device, engine_files, pinned_revision
from edge_tuner.app.project.consent import Consent, allow
from edge_tuner.app.project.services.selection import Selection
from edge_tuner.app.project.services.setup import AnySetup
from edge_tuner.app.project.setup import Setup
from edge_tuner.app.runs.orders import planned_order
from edge_tuner.deploy.checks import checks_files
from edge_tuner.deploy.description.shipment import ShippedService, Step
from edge_tuner.deploy.folder import Files, list_of_services, naming_service, service_files, unusual
from edge_tuner.deploy.native import file_name
from edge_tuner.deploy.unit import portable_unit, unit_name
from edge_tuner.kinds.kind import Kind
from edge_tuner.schema.plan.deployment import DeployedEngine, DeployedModel, Deployment
from edge_tuner.schema.plan.model import ModelProfile
from edge_tuner.schema.plan.plan import LaunchSpec
from edge_tuner.schema.project.project import AUTO
from edge_tuner.schema.project.speech import Speech
from edge_tuner.schema.run.endpoints import parse_endpoint
from edge_tuner.schema.run.running import Running, engine_name
from edge_tuner.schema.units import format_cpus
from edge_tuner.storage.files.atomic import write_files
from edge_tuner.tasks.speak import AUDIO_FILE, voice_of
from edge_tuner.tasks.table import TASKS

_LONGEST_NAME = 60


def deployed_running(setup: Setup) -> Running:
    """Returns how a deployment runs its engines. They are simulated only if the project itself says so."""
    is_named = setup.project.engine != AUTO and not setup.resolved.other_device
    return setup.running if is_named or setup.attached else Running.STARTED


def deployment_steps(whole: AnySetup) -> tuple[Step, ...]:
    """Returns what to do with an exported folder, and what its devices will be held to."""
    return _serving_step(whole), Step(checks_hint(whole))


def _serving_step(whole: AnySetup) -> Step:
    setups = whole.services
    simulated = [name for name, setup in setups.items() if deployed_running(setup) is Running.SIMULATED]
    if simulated:
        subject = "Its engines" if len(simulated) == len(setups) else f"The engines of {', '.join(simulated)}"
        return Step(f"{subject} are simulated. Choose a real engine to deploy one.")
    machine = whole.host.machine
    preparing = "and run this inside the copy. It fetches the model, and says how to install the service."
    if machine.is_local:
        sentences = (*_models_left_out(whole), f"Copy the folder to its device, {preparing}")
        return Step(" ".join(sentences), "edge-tuner serve . --prepare")
    return Step(
        f"It holds no weights: {machine.label} uses its own, or downloads them. "
        f"Copy the folder there, {preparing}",
        f"{command_on_device(machine)} serve . --prepare",
    )


def _models_left_out(whole: AnySetup) -> Iterator[str]:
    for setup in whole.services.values():
        model = setup.plan.model
        if model.folder and not setup.attached:
            yield f"It does not hold {model.location}, so the device needs that at the same path."


def export_deployment(whole: AnySetup, folder: Path) -> list[Path]:
    """Writes a deployment folder for all services, and returns the paths of its files."""
    _, files = deployment_files(whole)
    write_files({folder / path: content for path, content in files.items()})
    return [folder / path for path in files]


def deployment_name(whole: AnySetup) -> str:
    """A deployment is named for its language model, if it has one."""
    name = _deployment_name(Selection.of(whole).setup.plan.model)
    return f"{name}-services" if whole.project.services else name


def revision_to_deploy(setup: Setup) -> str:
    return pinned_revision(setup, ask_hub=deployed_running(setup) is Running.STARTED)


def deployment_files(
    whole: AnySetup, shipped: Mapping[str, ShippedService] | None = None
) -> tuple[str, Files]:
    """Returns a deployment's name, and the content of each file of its folder by the file's path in it.

    The folder of a shipment has the plans and the revisions of its `shipped` services.
    """
    setups = whole.services
    name = deployment_name(whole)
    files = list_of_services(name, setups) if whole.project.services else {}
    needs_consent = False
    for service, setup in setups.items():
        with naming_service(service):
            deployed = dataclasses.replace(setup, plan=shipped[service].plan) if shipped else setup
            revision = shipped[service].revision if shipped else revision_to_deploy(setup)
            own_files, consents = _export_service(service, deployed, revision)
        files |= own_files
        needs_consent = needs_consent or bool(consents)
    files[unit_name(name)] = portable_unit(
        name,
        ["--allow"] if needs_consent else [],
        gpu=any(setup.plan.device.has_gpu for setup in setups.values()),
        docker=any(setup.plan.image for setup in setups.values()),
    )
    return name, files | checks_files(checks_of(whole))


def _export_service(service: str, setup: Setup, revision: str) -> tuple[Files, list[Consent]]:
    """Returns a service's files, and what serving it needs the user's agreement for."""
    plan = setup.plan
    specs = () if setup.attached else setup.specs()
    names = [file_name(plan, index) for index in range(len(specs))]
    files: Files = dict(zip(names, engine_files(setup, names), strict=True)) if specs else {}
    speech = setup.project.speech if "speech" in TASKS[setup.task].sections else None
    if speech:
        has_audio = bool(voice_of(speech).audio_digest())
        if has_audio:
            files[AUDIO_FILE] = Path(speech.ref_audio).read_bytes()
        speech = replace(speech, ref_audio=AUDIO_FILE if has_audio else "")
    deployment = _describe_deployment(setup, specs, speech, revision)

    consents = deployment_consents(deployment, specs, setup.kind)
    if not setup.missing_consents:  # The user has agreed to these already, in the project's terms.
        allow(setup.host, consents)
    return service_files(service, deployment, plan, files), consents


def _describe_deployment(
    setup: Setup, specs: Sequence[LaunchSpec], speech: Speech | None, revision: str
) -> Deployment:
    plan = setup.plan
    running = deployed_running(setup)
    engines = tuple(
        DeployedEngine(
            file=file_name(plan, index),
            cores=format_cpus(spec.cpus),
            arguments=spec.arguments,
            environment=spec.environment,
            unset=spec.unset,
        )
        for index, spec in enumerate(specs)
    )
    return Deployment(
        name=_deployment_name(plan.model),
        engine=engine_name(plan.kind, running),
        engine_version=setup.inputs.report.version,
        image=plan.image,
        model=DeployedModel(
            hub_id=plan.model.hub_id,
            revision=revision,
            folder=plan.model.folder,
            served_as=_other_served_names(setup),
        ),
        engines=engines,
        endpoints=setup.project.endpoints if setup.attached else (),
        routing=setup.project.routing,
        stall_s=setup.project.workload.stall_s,
        speech=speech,
    )


def _other_served_names(setup: Setup) -> tuple[str, ...]:
    """Returns the names that a run would try on attached servers, apart from the one stored as `hub_id`."""
    return tuple(name for name in planned_order(setup).model_names if name != setup.plan.model.hub_id)


def _deployment_name(model: ModelProfile) -> str:
    """Returns the model's name in a form that is safe in a path and in the name of a unit."""
    dashed = re.sub(r"[^a-z0-9]+", "-", model.name.lower()).strip("-")
    return dashed[:_LONGEST_NAME] or "model"


def deployment_consents(deployment: Deployment, specs: tuple[LaunchSpec, ...], kind: Kind) -> list[Consent]:
    """Returns all that serving a deployment needs the user's agreement for."""
    consents = [Consent("endpoints", parse_endpoint(url)) for url in deployment.endpoints]
    if deployment.engine == kind.name:
        consents += [Consent("images", deployment.image), Consent("flags", unusual(specs, kind))]
    return [consent for consent in consents if consent.value]
