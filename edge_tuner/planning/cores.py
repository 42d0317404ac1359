"""Splits whole physical cores, one thread each, among engines and then stages.

A core is named by its first allowed CPU.
"""

from itertools import pairwise
from typing import NamedTuple

from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.plan.device import Cluster, DeviceProfile
from edge_tuner.schema.project.project import Tuning
from edge_tuner.schema.units import format_cpus, name_cpus
from edge_tuner.sizing.class_rules import split_in_two

Cpus = tuple[int, ...]


class Tier(NamedTuple):
    """The cores of one speed that engines may run on."""

    cluster: Cluster
    cores: tuple[Cpus, ...]  # the allowed CPUs of each physical core


def usable_tiers(device: DeviceProfile) -> list[Tier]:
    """Returns the cores that engines may run on, fastest tier first."""
    siblings = {cpu: core for core in device.cores for cpu in core}
    tiers = []
    for cluster in device.clusters or (Cluster(cpus=tuple(range(device.n_logical))),):
        allowed = set(cluster.cpus).intersection(device.allowed_cpus or cluster.cpus)
        cores = {tuple(sorted(allowed.intersection(siblings.get(cpu, (cpu,))))) for cpu in allowed}
        if cores:
            tiers.append(Tier(cluster, tuple(sorted(cores))))
    return tiers


def usable_cores(device: DeviceProfile) -> list[Cpus]:
    """Returns the allowed CPUs of each physical core that engines may run on, fastest first."""
    return [core for tier in usable_tiers(device) for core in tier.cores]


def choose_cores(device: DeviceProfile, tuning: Tuning, stages: int) -> Cpus:
    """Returns the cores that the engines get together: those that the tuning names, or else the fastest."""
    cores = usable_cores(device)
    if tuning.cpus:
        cores = _named_cores(cores, tuning.cpus)
        count = tuning.max_cpus or len(cores)
    else:
        # A slow core holds back the fast ones that it works with, but is better than a shared one.
        count = tuning.max_cpus or max(fast_core_count(device), tuning.engines * stages)
    return tuple(core[0] for core in cores[:count])


def _named_cores(cores: list[Cpus], named_cpus: Cpus) -> list[Cpus]:
    usable = {cpu for core in cores for cpu in core}
    if unknown := set(named_cpus) - usable:
        raise BadInputError(
            f"cpus names {format_cpus(unknown)}, but this device offers {name_cpus(usable) or 'none'}."
        )
    return [core for core in cores if not set(core).isdisjoint(named_cpus)]


def fast_core_count(device: DeviceProfile) -> int:
    """Counts the cores of every tier but the slowest, or all of them where there is only one tier."""
    tiers = usable_tiers(device)
    fast_tiers = tiers[:-1] if len(tiers) > 1 else tiers
    return sum(len(tier.cores) for tier in fast_tiers)


def first_engine_range(cores: int, engines: int, stages: int) -> range:
    """Returns the numbers of cores that the first engine can have while no engine goes short."""
    fewest = max(1, min(stages, cores // engines))
    most = max(fewest, cores - fewest * (engines - 1))
    return range(fewest, most + 1)


def split_cores(cores: Cpus, tuning: Tuning, stages: int) -> list[tuple[Cpus, ...]]:
    """Returns, for each engine, the CPUs of each of its stages."""
    by_engine = _split_among_engines(cores, tuning, stages)
    if stages == 1:
        return [(cpus,) for cpus in by_engine]
    return [split_in_two(cpus, tuning.cpu_share_stage0) for cpus in by_engine]


def _split_among_engines(cores: Cpus, tuning: Tuning, stages: int) -> list[Cpus]:
    engines = tuning.engines
    if not cores:
        return [() for _ in range(engines)]
    if len(cores) <= engines:  # Each engine gets one core, which it may have to share.
        return [(cores[index % len(cores)],) for index in range(engines)]
    if engines == 1 or not tuning.cpu_share_engine0:
        return _split_evenly(cores, engines)
    possible = first_engine_range(len(cores), engines, stages)
    wanted = round(len(cores) * tuning.cpu_share_engine0)
    first_count = min(possible[-1], max(possible[0], wanted))
    return [cores[:first_count], *_split_evenly(cores[first_count:], engines - 1)]


def _split_evenly(cores: Cpus, count: int) -> list[Cpus]:
    """Returns `count` runs of cores. Where they do not divide evenly, the first runs have one more."""
    size, extra = divmod(len(cores), count)
    starts = [index * size + min(index, extra) for index in range(count + 1)]
    return [cores[start:end] for start, end in pairwise(starts)]
