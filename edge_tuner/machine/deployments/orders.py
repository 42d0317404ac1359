"""Gets from a deployment folder to the engines that it describes, on this machine."""

import os
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from edge_tuner.deploy.folder import Deployed, DeploymentFolder
from edge_tuner.engines.inspection import known_reports
from edge_tuner.engines.programs import find_installation
from edge_tuner.hardware.cpus.affinity import pinnable_cpus
from edge_tuner.hardware.power import power_mode
from edge_tuner.hardware.sysroot import Sysroot
from edge_tuner.kinds.installation import Installation
from edge_tuner.models.copies import whole_copy
from edge_tuner.models.hub.cache import local_path
from edge_tuner.planning.power_modes import other_mode_warning
from edge_tuner.schema.errors import BadInputError, EdgeTunerError
from edge_tuner.schema.plan.model import ModelProfile
from edge_tuner.schema.project.speech import Voice
from edge_tuner.schema.run.running import Running
from edge_tuner.schema.units import name_cpus
from edge_tuner.schema.worker_messages import SessionOrder
from edge_tuner.storage.settings import Settings, endpoints_of
from edge_tuner.tasks.speak import AUDIO_FILE, voice_of

MODEL_COPY = "prepared/model"  # in a deployment folder


def installation_for(deployed: Deployed, settings: Settings) -> Installation:
    """Returns the engine that serves a deployment here, and raises EdgeTunerError if there is none.

    The deployment decides whether a container is used, whatever image the user has named or installed.
    """
    image = deployed.deployment.image
    installation = find_installation(deployed.kind, settings, image, any_image=False)
    if installation.program:
        return installation
    if not image and (image_here := find_installation(deployed.kind, settings).image):
        raise EdgeTunerError(f"It was exported without an image. Export it again with --image {image_here}")
    raise EdgeTunerError(installation.note)


def find_deployed_model(deployed: Deployed) -> ModelProfile | None:
    """Returns the model with its place on this machine, or None if it has yet to be downloaded."""
    model = deployed.plan.model
    revision = deployed.deployment.model.revision
    if model.folder:
        if not os.path.exists(Path(model.folder, model.file)):  # noqa: PTH110
            raise BadInputError(
                f"The model is not at {model.location}. Copy it there, or change deployment.yaml."
            )
        return model
    if copy := whole_copy(model, revision, deployed.folder / MODEL_COPY):
        return copy
    cached = local_path(model, revision)
    if not cached:
        return None
    if model.file:
        return replace(model, folder=str(cached.parent), file=cached.name)
    return replace(model, folder=str(cached))


def require_cores(deployed: Deployed) -> None:
    """Raises EdgeTunerError if an engine is to be pinned to a CPU that this machine does not offer."""
    available = pinnable_cpus()
    if not available:
        return
    planned = {cpu for spec in deployed.specs for cpu in spec.cpus}
    if missing := planned - available:
        raise EdgeTunerError(
            f"It was planned for {deployed.plan.device.title}. "
            f"Some of its cores are not available here: {name_cpus(missing)}. "
            "Check the power mode, or export it again for this device."
        )


def power_mode_warning(whole: DeploymentFolder) -> str:
    """Returns a warning if this machine is in another power mode than the folder was planned for."""
    mode_now = power_mode(Sysroot())
    for deployed in whole.services.values():
        if deployed.deployment.running is Running.STARTED:
            return other_mode_warning(deployed.plan.device, mode_now)
    return ""


def deployed_voice(deployed: Deployed) -> Voice | None:
    """Returns what a speech engine's requests carry, with the folder's own copy of any reference audio."""
    speech = deployed.deployment.speech
    if speech and speech.ref_audio:
        speech = replace(speech, ref_audio=str(deployed.folder / AUDIO_FILE))
    return voice_of(speech) if speech else None


def deployment_order(deployed: Deployed, settings: Settings, *, force: bool) -> SessionOrder:
    """Returns the order that starts a deployment's engines. It raises if what they need is not here."""
    deployment = deployed.deployment
    plan = deployed.plan
    order = SessionOrder(
        running=deployment.running,
        plan=plan,
        specs=deployed.specs,
        endpoints=endpoints_of(deployment.endpoints, settings),
        model_names=(*deployment.model.served_as, plan.model.hub_id) if deployment.endpoints else (),
        voice=deployed_voice(deployed),
        memory_floor_bytes=settings.memory_floor_bytes,
        force=force,
    )
    if deployment.running is not Running.STARTED:
        return order
    require_cores(deployed)
    model = find_deployed_model(deployed)
    if not model:
        raise EdgeTunerError(
            f"{plan.model.location} has not been fetched for this deployment. Run this once with --prepare."
        )
    installation = installation_for(deployed, settings)
    # Asking an engine may take longer than starting it, so only what `--prepare` has learned is used.
    report = known_reports(plan.device).get(installation.key)
    return replace(
        order,
        plan=replace(plan, model=model),
        program=installation.program,
        engine_version=report.version if report else "",
    )


def attached_order(deployed: Deployed, urls: Sequence[str], settings: Settings) -> SessionOrder:
    """Returns the order for a deployment whose engines another tool starts, at these URLs."""
    return SessionOrder(
        running=Running.ATTACHED,
        plan=deployed.plan,
        endpoints=endpoints_of(urls, settings),
        endpoints_run_plan=True,
        voice=deployed_voice(deployed),
    )
