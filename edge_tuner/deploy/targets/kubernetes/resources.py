"""Turns the containers' cores, memory and GPU into requests and limits.

A pod cannot name cores. Instead, a node's static CPU manager gives a container whole cores of its own, if
every container of the pod requests exactly its limits. Where a plan leaves no room for that, its limits stay
the same and it requests less, so that it can still be scheduled.
"""

import math
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from edge_tuner.deploy.description.containers import Container, Description
from edge_tuner.deploy.targets.kubernetes.names import Manifest, without_empty
from edge_tuner.schema.plan.device import DeviceProfile
from edge_tuner.schema.units import MIB

GPU = "nvidia.com/gpu"

_CPU = 1000  # Kubernetes counts in thousandths of a logical CPU.
_NODE_RESERVES = _CPU  # the most that a node is expected to keep for its system
_CLUSTER_PODS = 200  # what k3s's CoreDNS and metrics server request
_GATEWAY = 500
_LEAST_REQUEST = 50
_NODE_BYTES = 768 * MIB  # assumed, for the system and the cluster's own pods


class _Amount(NamedTuple):
    """A request or a limit. Zero stands for none."""

    millicpus: int
    memory_bytes: int

    def manifest(self) -> Manifest:
        written = {}
        if self.millicpus:
            whole, rest = divmod(self.millicpus, _CPU)
            written["cpu"] = f"{self.millicpus}m" if rest else str(whole)
        if self.memory_bytes:
            written["memory"] = f"{math.ceil(self.memory_bytes / MIB)}Mi"
        return written


def why_not_pinned(description: Description) -> str:
    """Returns why the engines cannot have cores of their own, as a clause, or nothing if they can."""
    device = description.device
    engines = description.with_role("engine")
    users = Counter(cpu for engine in engines for cpu in _whole_cores(engine.cpus, device))
    limits = [_limit(container, device) for container in _lasting(description)]
    if not all(engine.cpus for engine in engines):
        return "the plan names no cores"
    if len(device.clusters) > 1:
        return "the device has cores of several speeds, and Kubernetes might choose the slow ones"
    if max(users.values()) > 1:
        return "the engines share cores (set core_sharing to split)"
    if len(users) >= device.n_logical:
        return "the plan leaves no core to the node (lower max_cpus)"
    if not all(limit.memory_bytes for limit in limits):
        return "the plan has no limit for an engine's memory"
    if sum(limit.memory_bytes for limit in limits) > device.ram_total_bytes - _NODE_BYTES:
        return "the memory limits together leave too little for the node"
    return ""


def resources_of(description: Description) -> dict[str, Manifest]:
    """Returns each container's `resources`, by its name."""
    device = description.device
    limits = {container.name: _limit(container, device) for container in description.containers}
    if why_not_pinned(description):
        requests = _shared_requests(description)
    else:
        limits = requests = _exact_amounts(description)
    resources = {
        name: {"requests": requests[name].manifest(), "limits": limits[name].manifest()} for name in limits
    }
    # Kubernetes gives a GPU to one container alone. The first claims it for the pod, and NVIDIA's runtime
    # shows it to the others. It claims them all, because the plan names a GPU by its place among the node's.
    if first := next((container for container in _lasting(description) if container.gpu), None):
        resources[first.name]["limits"][GPU] = len(device.every_gpu)
    return {name: without_empty(amounts) for name, amounts in resources.items()}


def _exact_amounts(description: Description) -> dict[str, _Amount]:
    """Returns what each container both requests and is limited to."""
    amounts = {}
    for container in _lasting(description):
        limit = _limit(container, description.device)
        amounts[container.name] = _Amount(limit.millicpus or _GATEWAY, limit.memory_bytes)
    # One that prepares has ended before the others start, so it can have all of theirs at no cost.
    millicpus = sum(amounts[engine.name].millicpus for engine in description.with_role("engine"))
    memory_bytes = sum(amount.memory_bytes for amount in amounts.values())
    for container in description.with_role("prepare"):
        own_bytes = _limit(container, description.device).memory_bytes
        amounts[container.name] = _Amount(millicpus, own_bytes or max(memory_bytes, _NODE_BYTES))
    return amounts


def _shared_requests(description: Description) -> dict[str, _Amount]:
    """Returns the expected memory, and each engine's part of the cores that the node can promise."""
    device = description.device
    engines = description.with_role("engine")
    room = device.n_logical * _CPU - _NODE_RESERVES - _CLUSTER_PODS - _GATEWAY
    cores = [_whole_cores(engine.cpus, device) for engine in engines]
    promised = min(len(set().union(*cores)), room // _CPU) * _CPU
    wanted = sum(map(len, cores)) or 1
    millicpus = {
        engine.name: promised * len(own) // wanted for engine, own in zip(engines, cores, strict=True)
    }
    millicpus |= {gateway.name: _GATEWAY for gateway in description.with_role("gateway")}
    return {
        container.name: _Amount(
            max(millicpus.get(container.name, 0), _LEAST_REQUEST),
            container.memory.expected_bytes if container.memory else 0,
        )
        for container in description.containers
    }


def _limit(container: Container, device: DeviceProfile) -> _Amount:
    cpus = _whole_cores(container.cpus, device) if container.role == "engine" else ()
    memory_bytes = container.memory.limit_bytes if container.memory else None
    return _Amount(len(cpus) * _CPU, memory_bytes or 0)


def _whole_cores(cpus: Iterable[int], device: DeviceProfile) -> set[int]:
    """Adds the CPUs' siblings. A plan names one CPU of each core, and Kubernetes counts them all."""
    siblings = {cpu: core for core in device.cores for cpu in core}
    return {sibling for cpu in cpus for sibling in siblings.get(cpu, (cpu,))}


def _lasting(description: Description) -> tuple[Container, ...]:
    return description.with_role("engine") + description.with_role("gateway")
