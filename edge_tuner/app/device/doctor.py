"""The engines on a machine: what they are, what is wrong with them, and how to install them."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from edge_tuner.app.machines.hosts import kept
from edge_tuner.app.project.sources import Host
from edge_tuner.kinds.installation import Installation
from edge_tuner.planning.gpu_warnings import gpu_warnings
from edge_tuner.planning.gpus import planned_device, reachable_device
from edge_tuner.schema.project.project import Tuning


class EngineDiagnosis(NamedTuple):
    """What is known of one kind of engine on a machine.

    `diagnose_engines` makes it for the Device page and for `doctor`. Its fields are that command's JSON keys.
    """

    engine: str
    label: str
    program: str
    image: str
    origin: str  # where the program was found
    version: str | None  # None until it has been asked
    usable: bool
    problems: tuple[str, ...]
    install_command: str
    gpus: tuple[str, ...] = ()  # those that the engine lists


def uninspected_engines(host: Host) -> list[Installation]:
    """Returns the engines that were found, and have not yet been asked what they can do."""
    if host.off_note:
        return []
    return [
        installation
        for installation in host.installations.values()
        if installation.program and installation.key not in host.reports
    ]


def inspect_engines(host: Host, installations: Iterable[Installation], *, again: bool = False) -> Host:
    """Asks these engines what they can do, and returns the host with their reports. This takes seconds."""
    reports = dict(host.reports)
    for installation in installations:
        if installation.program:
            reports[installation.key] = host.machine.engines.inspect(installation, host.device, again=again)
    return kept(replace(host, reports=reports))


def diagnose_engines(host: Host) -> list[EngineDiagnosis]:
    return [_finding(host, installation) for installation in host.installations.values()]


def _finding(host: Host, installation: Installation) -> EngineDiagnosis:
    kind = installation.kind
    report = host.reports.get(installation.key)
    problems = [] if installation.program else [installation.note]
    if report and report.problem:
        problems.append(report.problem)
    elif report:
        reachable = reachable_device(host.device, installation.image)
        problems += kind.warnings(planned_device(reachable, kind, report, Tuning()), report)
        problems += gpu_warnings(host.device, kind, report, Tuning(), installation.image)
    return EngineDiagnosis(
        engine=kind.name,
        label=kind.label,
        program=installation.program,
        image=installation.image,
        origin=installation.note if installation.program else "",
        version=report.version if report else None,
        usable=bool(installation.program) and not (report and report.problem),
        problems=tuple(problems),
        install_command=kind.install_command(host.device),
        gpus=tuple(f"{gpu.listed_as}: {gpu.name}" for gpu in (report and report.gpus) or ()),
    )
