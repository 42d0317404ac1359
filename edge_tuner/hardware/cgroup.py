"""The CPUs and memory that this process's control groups allow, under cgroup v1 or v2."""

from collections.abc import Iterator
from pathlib import PurePosixPath

from edge_tuner.hardware.sysroot import Sysroot

_V1_MEMORY = ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_")
_V2_MEMORY = ("memory.max", "memory.current", "")


def _folders(root: Sysroot, controller: str) -> Iterator[str]:
    """This process's group and those above it, in every hierarchy that may hold the controller."""
    groups = dict(
        line.split(":", 2)[1:] for line in root.text("proc/self/cgroup").splitlines() if line.count(":") > 1
    )
    v1_group = next((path for names, path in groups.items() if controller in names.split(",")), None)
    fallback = root.text("proc/self/cpuset") if controller == "cpuset" else ""
    mounts = [line.split() for line in root.text("proc/mounts").splitlines()]
    for _, mount, kind, options, *_ in [row for row in mounts if len(row) > 3] or [
        ["", "sys/fs/cgroup", "cgroup2", ""]
    ]:
        if kind == "cgroup" and controller in options.split(","):
            group = PurePosixPath(v1_group or fallback or "/")
        elif kind == "cgroup2":
            group = PurePosixPath(groups.get("") or fallback or "/")
        else:
            continue
        # A container sees its own group at the mount point, whatever path it is told.
        yield from (f"{mount}/{folder}" for folder in (group, *group.parents))


def allowed_cpus(root: Sysroot) -> tuple[int, ...]:
    """Empty where no cpuset applies."""
    names = ("cpuset.cpus.effective", "cpuset.effective_cpus", "cpuset.cpus")
    lists = (root.cpus(f"{folder}/{name}") for folder in _folders(root, "cpuset") for name in names)
    return next(filter(None, lists), ())


def memory_limit(root: Sysroot, ram_total_bytes: int) -> tuple[int, int]:
    """The tightest limit and what is free under it, or zeros where none is below the RAM."""
    limits = []
    for folder in _folders(root, "memory"):
        for limit_file, usage_file, prefix in (_V2_MEMORY, _V1_MEMORY):
            limit = root.number(f"{folder}/{limit_file}")
            if 0 < limit < ram_total_bytes:
                stat = root.pairs(f"{folder}/memory.stat", " ")
                reclaimable = sum(
                    int(stat.get(prefix + name, 0)) for name in ("active_file", "inactive_file")
                )
                used = max(0, root.number(f"{folder}/{usage_file}") - reclaimable)
                limits.append((limit, max(0, limit - used)))
    return min((limit for limit, _ in limits), default=0), min((free for _, free in limits), default=0)
