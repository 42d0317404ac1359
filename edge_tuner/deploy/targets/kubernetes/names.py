"""The names and labels of an export's objects."""

import hashlib
import re
from typing import Any

from edge_tuner.deploy.description.containers import Secret

Manifest = dict[str, Any]  # an object of Kubernetes' API, or a part of one

NODE_LABEL = "edge-tuner/deployment"  # A node has one value for it, and so runs one deployment at a time.
INSTANCE_LABEL = "app.kubernetes.io/instance"

_LONGEST_NAME = 63
_DIGEST_LENGTH = 8


def object_name(text: str) -> str:
    """Returns a name that suits every kind of object and a label's value. Different texts stay different."""
    if re.fullmatch(r"[a-z]([a-z0-9-]*[a-z0-9])?", text) and len(text) <= _LONGEST_NAME:
        return text
    words = re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")
    if not words[:1].isalpha():
        words = f"model-{words}"
    start = words[: _LONGEST_NAME - _DIGEST_LENGTH - 1].rstrip("-")
    return f"{start}-{hashlib.sha256(text.encode()).hexdigest()[:_DIGEST_LENGTH]}"


def labels_of(name: str) -> dict[str, str]:
    """Returns the labels of a deployment's objects. They select its pods, and so may never change."""
    return {"app.kubernetes.io/name": "edge-tuner", INSTANCE_LABEL: name}


def secret_name(secret: Secret) -> str:
    """Returns the name of the Secret that the user makes. It is the same for every model."""
    return f"edge-tuner-{secret.name}"


def without_empty(manifest: Manifest) -> Manifest:
    """Leaves out the keys that have nothing to say. False and zero say something."""
    return {key: value for key, value in manifest.items() if value not in (None, "", [], {})}
