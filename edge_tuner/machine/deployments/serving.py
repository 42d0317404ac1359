"""Serves engines from this process, with no worker and no stored run, as a systemd unit does."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from edge_tuner.deploy.digest import identity_of
from edge_tuner.deploy.folder import DeploymentFolder
from edge_tuner.gateway.deployment_server import DeploymentServer
from edge_tuner.gateway.http.listener import listening
from edge_tuner.gateway.reporter import ServedFolder
from edge_tuner.schema.run.endpoints import Exposure
from edge_tuner.schema.worker_messages import ServiceToServe
from edge_tuner.session.loop import run_loop


def serve_until_signal(
    find_services: Callable[[], Sequence[ServiceToServe]],
    exposure: Exposure,
    tell: Callable[[str], object],
    *,
    with_logs: bool,
    deployment: DeploymentFolder | None,
) -> None:
    """Takes the ports first, so that one which is taken is reported before any wait."""
    with listening(exposure) as listeners:
        services = find_services()
        exposure = replace(exposure, stall_s=max(service.stall_s for service in services))
        folder = _as_served(deployment) if deployment else None
        server = DeploymentServer(services, exposure, listeners, tell, with_logs=with_logs, folder=folder)
        run_loop(server.execute())


def _as_served(whole: DeploymentFolder) -> ServedFolder:
    revisions = {name: deployed.deployment.model.revision for name, deployed in whole.services.items()}
    return ServedFolder(identity_of(whole), revisions)
