"""Reads `serve --attach`, which says where another tool runs the engines of a deployment."""

from collections.abc import Sequence

from edge_tuner.deploy.folder import DeploymentFolder, naming_service
from edge_tuner.schema.errors import BadInputError, suggest
from edge_tuner.schema.run.endpoints import parse_endpoint
from edge_tuner.schema.run.running import Running
from edge_tuner.schema.units import count_of


def attached_urls(whole: DeploymentFolder, attachments: Sequence[str]) -> dict[str, list[str]]:
    """Returns the URLs of each service's engines, given texts of the form `[SERVICE=]URL` for all of them."""
    urls: dict[str, list[str]] = {name: [] for name in whole.services}
    for text in attachments:
        name, _, url = text.rpartition("=")
        if name not in urls:
            raise BadInputError(_no_such_service(name, list(urls)))
        urls[name].append(parse_endpoint(url))
    for name, deployed in whole.services.items():
        with naming_service(name):
            if deployed.deployment.running is not Running.STARTED:
                raise BadInputError(
                    "--attach is for a deployment of real engines that it would start itself."
                )
            if len(urls[name]) != len(deployed.specs):
                engines = count_of(len(deployed.specs), "engine")
                raise BadInputError(f"It has {engines}, and --attach names {len(urls[name])}.")
            scheme = deployed.kind.protocol.scheme
            if wrong := [url for url in urls[name] if not url.startswith(scheme)]:
                raise BadInputError(
                    f"{deployed.kind.label}'s URL begins with {scheme}://, unlike {wrong[0]}."
                )
    return urls


def _no_such_service(name: str, services: list[str]) -> str:
    if not any(services):
        return "The deployment has one model and no named services, so give --attach only a URL."
    if not name:
        return f"Say which service each engine is for, as in --attach {services[0]}=URL."
    return f"The deployment has no service {name!r}. {suggest(name, services)}"
