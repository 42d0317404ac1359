"""Records what the user has agreed to, so that they are asked once."""

from dataclasses import replace

from msgspec import structs

from edge_tuner.app.sources import Host
from edge_tuner.schema.endpoints import parse_endpoint
from edge_tuner.storage.settings import change_settings, read_settings


def allow(
    host: Host, *, endpoints: tuple[str, ...] = (), models: tuple[str, ...] = (), remember: bool = True
) -> Host:
    """The host with these allowed. Unless they are remembered, that lasts for one command."""
    settings = read_settings() if remember else host.settings
    changes = {
        "trusted_endpoints": tuple(
            dict.fromkeys((*settings.trusted_endpoints, *map(parse_endpoint, endpoints)))
        ),
        "trusted_models": tuple(dict.fromkeys((*settings.trusted_models, *models))),
    }
    return replace(
        host, settings=change_settings(**changes) if remember else structs.replace(settings, **changes)
    )
