"""Tells one deployment from another by what it runs, wherever its folder and its weights lie."""

import hashlib
import json
from contextlib import suppress
from pathlib import PurePath

import msgspec
import yaml

from edge_tuner.deploy.folder import Deployed, DeploymentFolder
from edge_tuner.schema.run.serving_report import DeploymentIdentity

# These are named one by one, so that a setting of a later release changes no digest of today's folders.
_ROUTING_KEYS = (
    *("policy", "max_inflight_per_engine", "max_inflight", "max_awaiting", "max_awaiting_tokens"),
    *("queue_size", "queue_deadline_s"),
)
_FRAMING = (yaml.StreamStartEvent, yaml.StreamEndEvent, yaml.DocumentStartEvent, yaml.DocumentEndEvent)


def identity_of(whole: DeploymentFolder) -> DeploymentIdentity:
    """Comments, layout, a local model's folder and the files that `serve` does not read change nothing."""
    content = {name: _what_runs(deployed) for name, deployed in whole.services.items()}
    digest = hashlib.sha256(json.dumps(content, sort_keys=True).encode())
    return DeploymentIdentity(whole.name, digest.hexdigest()[:16])


def _what_runs(deployed: Deployed) -> object:
    deployment = deployed.deployment
    routing = msgspec.structs.asdict(deployment.routing)
    return {
        "engine": [deployment.engine, deployment.image, deployment.endpoints],
        "model": [
            deployment.model.hub_id,
            deployment.model.revision,
            PurePath(deployed.plan.model.file).name,
        ],
        "engines": [
            [spec.arguments, _without_comments(spec.config), spec.environment, spec.unset, spec.cpus]
            for spec in deployed.specs
        ],
        "routing": [routing[key] for key in _ROUTING_KEYS],
    }


def _without_comments(config: str) -> list[str]:
    """Returns the keys and values of a YAML file, and the lines of any other."""
    with suppress(yaml.YAMLError):
        events = [event for event in yaml.parse(config, yaml.SafeLoader) if not isinstance(event, _FRAMING)]
        if events and isinstance(events[0], yaml.MappingStartEvent):
            return [getattr(event, "value", type(event).__name__) for event in events]
    return [
        line.rstrip() for line in config.splitlines() if line.strip() and not line.lstrip().startswith("#")
    ]
