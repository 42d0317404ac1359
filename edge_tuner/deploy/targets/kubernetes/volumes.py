"""Turns the containers' mounts and secrets into a pod's volumes, and the export's files into ConfigMaps."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from edge_tuner.deploy.description.containers import Container, Description, Mount, Secret
from edge_tuner.deploy.targets.kubernetes.names import Manifest, object_name, secret_name
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.units import MIB, format_bytes

# It is apart from /var/lib/edge-tuner, which is the home of the systemd unit.
NODE_VOLUMES = "/var/lib/edge-tuner-volumes"

_MOST_CONFIG_MAP_BYTES = MIB


class Attachment(NamedTuple):
    """A volume of the pod, and one container's mount of it."""

    volume: Manifest
    mount: Manifest


def attachments_of(container: Container, description: Description) -> Iterator[Attachment]:
    for mount in container.mounts:
        source = _source(mount, description)
        yield _attachment(_volume_name(mount), source, mount.target, writable=mount.writable)
    if container.secrets:
        folder = container.secrets[0].path.rpartition("/")[0]
        source = {"projected": {"sources": [_secret_source(secret) for secret in container.secrets]}}
        yield _attachment(object_name(f"{container.name}-secrets"), source, folder, writable=False)
    if container.shared_memory_bytes:
        size = f"{math.ceil(container.shared_memory_bytes / MIB)}Mi"
        source = {"emptyDir": {"medium": "Memory", "sizeLimit": size}}
        yield _attachment(object_name(f"{container.name}-shm"), source, "/dev/shm", writable=True)


def config_map_generators(description: Description) -> list[Manifest]:
    """Kustomize adds a digest of the content to each one's name, so a changed file replaces the pods."""
    size_bytes = largest_config_map_bytes(description)
    if size_bytes > _MOST_CONFIG_MAP_BYTES:
        raise BadInputError(
            f"A container's files take {format_bytes(size_bytes)}, and a ConfigMap holds "
            f"{format_bytes(_MOST_CONFIG_MAP_BYTES)}. If a reference recording is among them, shorten it."
        )
    return [
        {
            "name": _config_map_name(mount, description),
            "files": [f"{_key(file)}={mount.source}/{file}" for file in mount.files],
        }
        for mount in _export_mounts(description)
    ]


def largest_config_map_bytes(description: Description) -> int:
    return max((_size_bytes(mount, description) for mount in _export_mounts(description)), default=0)


def _export_mounts(description: Description) -> list[Mount]:
    mounts = (mount for container in description.containers for mount in container.mounts)
    return list(dict.fromkeys(mount for mount in mounts if mount.kind == "export"))


def _size_bytes(mount: Mount, description: Description) -> int:
    contents = (description.files[f"{mount.source}/{file}"] for file in mount.files)
    return sum(len(content.encode() if isinstance(content, str) else content) for content in contents)


def _attachment(name: str, source: Manifest, target: str, *, writable: bool) -> Attachment:
    return Attachment({"name": name, **source}, {"name": name, "mountPath": target, "readOnly": not writable})


def _volume_name(mount: Mount) -> str:
    if mount.kind == "provided":
        return "provided"
    return object_name(re.sub(r"[/.]", "-", mount.source.lstrip("/")))


def _source(mount: Mount, description: Description) -> Manifest:
    if mount.kind == "export":
        items = [{"key": _key(file), "path": file} for file in mount.files]
        return {"configMap": {"name": _config_map_name(mount, description), "items": items}}
    if mount.kind == "work":
        return {"emptyDir": {}}
    if mount.kind == "models":
        # A DaemonSet has no claim for each node, and a claim of the pod's own would go with every update.
        return {"hostPath": {"path": f"{NODE_VOLUMES}/{mount.source}", "type": "DirectoryOrCreate"}}
    return {"hostPath": {"path": mount.source, "type": "File" if mount.is_file else "Directory"}}


def _secret_source(secret: Secret) -> Manifest:
    items = [{"key": secret.name, "path": secret.name}]
    return {"secret": {"name": secret_name(secret), "items": items, "optional": not secret.required}}


def _config_map_name(mount: Mount, description: Description) -> str:
    return object_name(f"{description.name}-{_volume_name(mount)}")


def _key(file: str) -> str:
    """A ConfigMap has no folders. The volume puts each file back in its own."""
    return file.replace("/", ".")
