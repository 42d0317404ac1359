"""Makes a set-up into the shipment that a target writes."""

from edge_tuner.app.deploying.deployments import (
    deployed_running,
    deployment_files,
    deployment_name,
    revision_to_deploy,
)
from edge_tuner.app.project.services.setup import AnySetup
from edge_tuner.deploy.description.portable import ProvidedFiles, portable_plan
from edge_tuner.deploy.description.shipment import ExportOptions, Shipment, ShippedService
from edge_tuner.deploy.folder import naming_service
from edge_tuner.kinds.table import check_image


def shipment_of(whole: AnySetup, options: ExportOptions) -> Shipment:
    """It may ask the set-up's machine and Hugging Face for the models' revisions, and so it blocks."""
    if options.gateway_image:
        check_image(options.gateway_image)
    provided = ProvidedFiles(deployment_name(whole))
    services = {}
    for service, setup in whole.services.items():
        with naming_service(service):
            services[service] = ShippedService(
                plan=portable_plan(setup.plan, provided, read_disk=setup.host.machine.is_local),
                running=deployed_running(setup),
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
