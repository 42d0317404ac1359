"""The pod that holds all of a description's containers.

Those that prepare come first. The engines follow as sidecars, each once the one before it has passed its
start-up probe. The last container takes the requests, so it is the last to start and the first to stop.
"""

import math
from collections.abc import Iterable

from edge_tuner.deploy.description.containers import LOOPBACK, Container, Description, Port, Probe
from edge_tuner.deploy.targets.kubernetes.names import NODE_LABEL, Manifest, object_name, without_empty
from edge_tuner.deploy.targets.kubernetes.resources import resources_of
from edge_tuner.deploy.targets.kubernetes.volumes import attachments_of
from edge_tuner.schema.errors import BadInputError

_STARTING_PERIOD_S = 5
_READY_PERIOD_S = 10
_ALIVE_PERIOD_S = 20
_FAILURES = 3  # in a row, so that one slow answer restarts nothing


def pod_spec(description: Description) -> Manifest:
    resources = resources_of(description)
    *earlier, last = description.containers
    entries = []
    volumes: dict[str, Manifest] = {}
    for container in description.containers:
        attachments = list(attachments_of(container, description))
        volumes |= {volume["name"]: volume for volume, _ in attachments}
        entry = {
            "name": container.name,
            "image": container.image,
            "imagePullPolicy": "IfNotPresent",  # so that a node with no internet can start it again
            "restartPolicy": "Always" if container in earlier and container.role != "prepare" else None,
            **_command(container),
            "ports": [_port(port) for port in container.ports if port.reach != "gateway"],
            "resources": resources[container.name],
            **_probes(container, takes_requests=container is last),
            "securityContext": _security(container),
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "volumeMounts": [mount for _, mount in attachments],
        }
        entries.append(without_empty(entry))
    lasting = [container for container in description.containers if container.role != "prepare"]
    spec = {
        "nodeSelector": {NODE_LABEL: object_name(description.name)},
        "runtimeClassName": _runtime_class(description),
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,  # A Service called vllm would set VLLM_PORT, which vLLM reads.
        "terminationGracePeriodSeconds": sum(container.stop_timeout_s for container in lasting),
        "initContainers": entries[:-1],
        "containers": entries[-1:],
        "volumes": list(volumes.values()),
    }
    return without_empty(spec)


def _runtime_class(description: Description) -> str:
    ways = {container.gpu.way for container in description.containers if container.gpu}
    if "device-files" in ways:
        raise BadInputError(
            f"It is planned for the GPU of {description.device.title}, and the Kubernetes export can give a "
            "pod only NVIDIA's. Use --format compose, or plan it for the CPU with --set gpu_layers=0."
        )
    return "nvidia" if ways else ""


def _command(container: Container) -> Manifest:
    # Only one container can claim the GPU, so the runtime is told to show it to each that uses it.
    gpu_variables = {"NVIDIA_VISIBLE_DEVICES": "all", **container.gpu.environment} if container.gpu else {}
    variables = container.environment | gpu_variables
    return {
        "command": _literal([container.program]),
        "args": _literal(container.arguments),
        "workingDir": container.working_folder,
        "env": [
            {"name": name, "value": value}
            for name, value in zip(variables, _literal(variables.values()), strict=True)
        ],
    }


def _literal(words: Iterable[str]) -> list[str]:
    """Kubernetes expands `$(NAME)` in commands and variables, and reads two dollar signs as one."""
    return [word.replace("$", "$$") for word in words]


def _port(port: Port) -> Manifest:
    """A port that is for other machines is also the node's, so that each node's copy has an address."""
    on_node = {"hostPort": port.number} if port.reach == "lan" else {}
    return {"name": port.name, "containerPort": port.number, **on_node}


def _probes(container: Container, *, takes_requests: bool) -> Manifest:
    """Only the gateway knows whether it can do without an engine, so an engine behind it has no say."""
    ready = _check(container.ready, container)
    starting = ready
    if container.after_start:
        command = _literal(container.after_start)
        starting = {"exec": {"command": command}, "timeoutSeconds": container.start_timeout_s}
    attempts = math.ceil(container.start_timeout_s / _STARTING_PERIOD_S)
    return {
        "startupProbe": _repeated(starting, _STARTING_PERIOD_S, attempts),
        "readinessProbe": _repeated(ready, _READY_PERIOD_S, _FAILURES) if takes_requests else {},
        "livenessProbe": _repeated(_check(container.alive, container), _ALIVE_PERIOD_S, _FAILURES),
    }


def _repeated(check: Manifest, period_s: int, failures: int) -> Manifest:
    return {**check, "periodSeconds": period_s, "failureThreshold": failures} if check else {}


def _check(probe: Probe | None, container: Container) -> Manifest:
    """A request costs the container less than a command, but the kubelet cannot reach a pod's loopback."""
    if probe is None:
        return {}
    is_reachable = any(port.number == probe.port and port.address != LOOPBACK for port in container.ports)
    action: Manifest
    if is_reachable and probe.http_path:
        action = {"httpGet": {"path": probe.http_path, "port": probe.port}}
    elif probe.command:
        action = {"exec": {"command": _literal(probe.command)}}
    elif is_reachable:
        action = {"tcpSocket": {"port": probe.port}}
    else:
        return {}
    return {**action, "timeoutSeconds": probe.timeout_s}


def _security(container: Container) -> Manifest:
    user = container.user
    return {
        **({"runAsNonRoot": True, "runAsUser": user.uid, "runAsGroup": user.gid} if user else {}),
        "allowPrivilegeEscalation": False,
        "capabilities": without_empty({"drop": ["ALL"], "add": list(container.capabilities)}),
        "seccompProfile": {"type": "RuntimeDefault"},
    }
