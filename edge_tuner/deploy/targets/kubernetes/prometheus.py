"""Tells Prometheus where a deployment's metrics are, in the three ways in which it is usually set up."""

from edge_tuner.deploy.description.containers import API_KEY, Description, Port
from edge_tuner.deploy.folder import Files
from edge_tuner.deploy.targets.go_yaml import go_yaml
from edge_tuner.deploy.targets.kubernetes.names import Manifest, labels_of, object_name, secret_name

POD_MONITOR_FILE = "prometheus/pod-monitor.yaml"
SCRAPE_CONFIG_FILE = "prometheus/scrape-config.yaml"

# A cluster without the Operator would refuse a PodMonitor, so it is no part of the Kustomization.
_POD_MONITOR_HEADER = f"# For the Prometheus Operator: kubectl apply --filename {POD_MONITOR_FILE}\n"
_SCRAPE_CONFIG_HEADER = """# For a Prometheus without the Operator: name this file in its scrape_config_files.
# It looks for the pods in its own namespace, and reads any key from its own credentials_file.
"""


def scrape_annotations(description: Description) -> dict[str, str]:
    """Returns the annotations that many installations look for. They cannot carry a key."""
    port = _metrics_port(description)
    if port is None or API_KEY in description.secrets:
        return {}
    return {
        "prometheus.io/scrape": "true",
        "prometheus.io/port": str(port.number),
        "prometheus.io/path": port.metrics_path,
    }


def prometheus_files(description: Description) -> Files:
    port = _metrics_port(description)
    if port is None:
        return {}
    name = object_name(description.name)
    needs_key = API_KEY in description.secrets
    return {
        POD_MONITOR_FILE: _POD_MONITOR_HEADER + go_yaml(_pod_monitor(name, port, needs_key=needs_key)),
        SCRAPE_CONFIG_FILE: _SCRAPE_CONFIG_HEADER + go_yaml(_scrape_config(name, port, needs_key=needs_key)),
    }


def _metrics_port(description: Description) -> Port | None:
    return next((port for port in description.containers[-1].ports if port.metrics_path), None)


def _pod_monitor(name: str, port: Port, *, needs_key: bool) -> Manifest:
    endpoint: Manifest = {
        "port": port.name,
        "path": port.metrics_path,
        "relabelings": [{"sourceLabels": ["__meta_kubernetes_pod_node_name"], "targetLabel": "node"}],
    }
    if needs_key:
        endpoint["authorization"] = {"credentials": {"name": secret_name(API_KEY), "key": API_KEY.name}}
    return {
        "apiVersion": "monitoring.coreos.com/v1",
        "kind": "PodMonitor",
        "metadata": {"name": name, "labels": labels_of(name)},
        "spec": {"selector": {"matchLabels": labels_of(name)}, "podMetricsEndpoints": [endpoint]},
    }


def _scrape_config(name: str, port: Port, *, needs_key: bool) -> Manifest:
    selector = ",".join(f"{label}={value}" for label, value in labels_of(name).items())
    discovery = {
        "role": "pod",
        "namespaces": {"own_namespace": True},
        "selectors": [{"role": "pod", "label": selector}],
    }
    job: Manifest = {
        "job_name": name,
        "metrics_path": port.metrics_path,
        "kubernetes_sd_configs": [discovery],
        "relabel_configs": [
            {
                "source_labels": ["__meta_kubernetes_pod_container_port_name"],
                "regex": port.name,
                "action": "keep",
            },
            {"source_labels": ["__meta_kubernetes_pod_node_name"], "target_label": "node"},
        ],
    }
    if needs_key:
        job["authorization"] = {"credentials_file": f"/etc/prometheus/{secret_name(API_KEY)}/{API_KEY.name}"}
    return {"scrape_configs": [job]}
