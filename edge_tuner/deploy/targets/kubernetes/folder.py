"""The files of the Kustomize folder."""

from edge_tuner.deploy.description.builder import describe
from edge_tuner.deploy.description.containers import Description
from edge_tuner.deploy.description.shipment import Shipment
from edge_tuner.deploy.targets.go_yaml import go_yaml
from edge_tuner.deploy.targets.kubernetes.names import Manifest, labels_of, object_name, without_empty
from edge_tuner.deploy.targets.kubernetes.pod import pod_spec
from edge_tuner.deploy.targets.kubernetes.prometheus import prometheus_files, scrape_annotations
from edge_tuner.deploy.targets.kubernetes.steps import steps_of
from edge_tuner.deploy.targets.kubernetes.volumes import config_map_generators
from edge_tuner.deploy.targets.target import Target, Written

_HEADER = """# Written by Edge Tuner. Start it from this folder with: kubectl apply --kustomize .
# Check each node with: edge-tuner verify . --endpoint URL
"""
_SETTLING_S = 10  # for which a new pod must stay ready before the next node's is replaced


def write_kubernetes(shipment: Shipment) -> Written:
    description = describe(shipment, "shared", numbered_cpus=False)
    objects = {"daemonset.yaml": _daemon_set(description), "service.yaml": _service(description)}
    kustomization = {
        "apiVersion": "kustomize.config.k8s.io/v1beta1",
        "kind": "Kustomization",
        "resources": list(objects),
        "configMapGenerator": config_map_generators(description),
        "generatorOptions": {"labels": labels_of(object_name(description.name))},
    }
    files = {
        "kustomization.yaml": _HEADER + go_yaml(without_empty(kustomization)),
        **{file: go_yaml(manifest) for file, manifest in objects.items()},
        **prometheus_files(description),
        **description.files,
    }
    return Written(files, tuple(steps_of(shipment, description)))


def _daemon_set(description: Description) -> Manifest:
    name = object_name(description.name)
    labels = labels_of(name)
    pod_metadata = without_empty({"labels": labels, "annotations": scrape_annotations(description)})
    return {
        "apiVersion": "apps/v1",
        "kind": "DaemonSet",
        "metadata": {"name": name, "labels": labels},
        "spec": {
            "selector": {"matchLabels": labels},
            # The old pod goes first, since a node has no room for two, and perhaps only one GPU. The type is
            # left to its default, so that applying the folder does not undo a user's choice of OnDelete.
            "updateStrategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}},
            "minReadySeconds": _SETTLING_S,
            "template": {"metadata": pod_metadata, "spec": pod_spec(description)},
        },
    }


def _service(description: Description) -> Manifest:
    name = object_name(description.name)
    ports = [
        {"name": port.name, "port": port.number, "targetPort": port.name}
        for port in description.containers[-1].ports
    ]
    return {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": name, "labels": labels_of(name)},
        "spec": {"selector": labels_of(name), "ports": ports},
    }


KUBERNETES = Target(
    label="Kubernetes",
    purpose="For devices that are already the nodes of a cluster, such as k3s.",
    write=write_kubernetes,
    options=("gateway_image", "lan", "lan_wyoming"),
    gist="for the nodes of a k3s cluster",
)
