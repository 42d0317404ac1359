"""What the user does with an exported folder, from labelling the nodes to checking them."""

import shlex
from collections.abc import Iterator

from edge_tuner.deploy.description.containers import API_KEY, Description
from edge_tuner.deploy.description.gateway import USUAL_IMAGE
from edge_tuner.deploy.description.shipment import Shipment, Step
from edge_tuner.deploy.targets.kubernetes.names import NODE_LABEL, object_name, secret_name
from edge_tuner.deploy.targets.kubernetes.resources import why_not_pinned
from edge_tuner.deploy.targets.kubernetes.volumes import largest_config_map_bytes
from edge_tuner.schema.units import KIB

_KEY_FILE = f"../{secret_name(API_KEY)}"  # outside the folder, which people keep in version control
# The key has no line break, which the Prometheus Operator would put into its header.
_MAKE_KEY = f"(umask 077 && test -s {_KEY_FILE} || openssl rand -hex 24 | tr -d '\\n' > {_KEY_FILE})"
# A plain apply copies each object into an annotation, which holds 256 KiB. Encoding takes some of that.
_MOST_ANNOTATED_BYTES = 128 * KIB


def steps_of(shipment: Shipment, description: Description) -> Iterator[Step]:
    yield from description.steps
    yield from _on_nodes(shipment, description)
    if reason := why_not_pinned(description):
        yield Step(f"No engine will have cores of its own, because {reason}.")
    if API_KEY in description.secrets:
        yield Step(
            "Make the key that clients must send, unless the namespace has it already.",
            f"{_MAKE_KEY} && test -s {_KEY_FILE} && "
            f"kubectl create secret generic {secret_name(API_KEY)} --from-file={API_KEY.name}={_KEY_FILE}",
        )
    name = object_name(description.name)
    yield Step(
        "Label each node that is to run it.", f"kubectl label node NODE {NODE_LABEL}={name} --overwrite"
    )
    how = " --server-side" if largest_config_map_bytes(description) > _MOST_ANNOTATED_BYTES else ""
    yield Step(
        "Start it, and wait for it.",
        f"kubectl apply{how} --kustomize . && kubectl rollout status daemonset/{name}",
    )
    yield from _reaching(description)


def _on_nodes(shipment: Shipment, description: Description) -> Iterator[Step]:
    if any(container.image == USUAL_IMAGE for container in description.containers):
        yield Step(
            "k3s does not see Docker's images, so import that one on each node.",
            f"docker save {USUAL_IMAGE} | sudo k3s ctr images import -",
        )
    for file in shipment.provided:
        target = f"{shipment.provided_folder}/{file.name}"
        yield Step(
            f"No node can download {file.name}. Copy {shlex.quote(file.origin)} to {shlex.quote(target)} "
            "on each one, and let all users read it."
        )
    if any(container.gpu for container in description.containers):
        yield Step("Each node needs NVIDIA's container runtime and device plugin, or its pod stays Pending.")


def _reaching(description: Description) -> Iterator[Step]:
    front, *others = description.containers[-1].ports
    scheme = "http" if front.protocol == "http" else "tcp"
    serving = [f"In the cluster, it serves at {scheme}://{object_name(description.name)}:{front.number}."]
    serving += (
        f"{port.service or 'It'} is at tcp://NODE:{port.number}, for Home Assistant." for port in others
    )
    host = "NODE"
    if front.reach != "lan":
        host = "127.0.0.1"
        serving.append("To reach one node's copy from here, forward its port in another terminal.")
        yield Step(" ".join(serving), f"kubectl port-forward POD {front.number}")
        serving = []
    key_option = f" --api-key-file {_KEY_FILE}" if API_KEY in description.secrets else ""
    yield Step(
        " ".join([*serving, "Check each node's copy."]),
        f"edge-tuner verify . --endpoint {scheme}://{host}:{front.number}{key_option}",
    )
