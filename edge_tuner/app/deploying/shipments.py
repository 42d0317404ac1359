"""Makes a set-up into the shipment that a target writes."""

from edge_tuner.app.deploying.deployments import (
    deployed_running,
    deployment_files,
    deployment_name,
    revision_to_deploy,
)
from edge_tuner.app.project.services.setup import AnySetup
from edge_tuner.deploy.description.gateway import gateway_reason, has_speech
from edge_tuner.deploy.description.portable import ProvidedFiles, portable_plan
from edge_tuner.deploy.description.shipment import ExportOptions, Shipment, ShippedService
from edge_tuner.deploy.folder import naming_service
from edge_tuner.kinds.table import check_image


def shipment_of(whole: AnySetup, options: ExportOptions, provided_folder: str = "") -> Shipment:
    """It may ask the set-up's machine and Hugging Face for the models' revisions, and so it blocks."""
    if options.gateway_image:
        check_image(options.gateway_image)
    provided = ProvidedFiles(provided_folder or f"/srv/edge-tuner/{deployment_name(whole)}")
    services = {}
    for service, setup in whole.services.items():
        with naming_service(service):
            services[service] = ShippedService(
                plan=portable_plan(setup.plan, provided, read_disk=setup.host.machine.is_local),
                running=deployed_running(setup),
                engine_version=setup.inputs.report.version,
                revision=revision_to_deploy(setup),
                routing=setup.project.routing,
            )
    name, files = deployment_files(whole, services)
    return Shipment(
        name=name,
        services=services,
        options=options,
        deployment=files,
        provided_folder=provided.folder,
        provided=provided.files,
    )


def why_gateway(whole: AnySetup, options: ExportOptions) -> str:
    """Returns why a set-up's containers need the gateway, to follow "because", or nothing. It asks no one."""
    return gateway_reason([(setup.plan, setup.project.routing) for setup in whole.services.values()], options)


def useful_options(whole: AnySetup, options: ExportOptions) -> set[str]:
    """Returns the fields of `ExportOptions` that are worth asking for, given those that are chosen so far."""
    plans = [setup.plan for setup in whole.services.values()]
    useful = {"lan"}
    if why_gateway(whole, options) or any(plan.model.is_converted for plan in plans):
        useful.add("gateway_image")
    if any(map(has_speech, plans)):
        useful.add("lan_wyoming")
    return useful
