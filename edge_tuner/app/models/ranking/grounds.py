"""What has been measured, read once so that a ranking need not ask a machine or a disk for each row."""

import dataclasses
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from edge_tuner.app.device.doctor import inspect_engines
from edge_tuner.app.models.quality.lookup import read_known_quality
from edge_tuner.app.models.ranking.judging.stored_runs import MeasuredRuns
from edge_tuner.app.project.services.setup import AnySetup, set_up_services
from edge_tuner.app.project.setup import Setup, set_up
from edge_tuner.app.project.sources import Host
from edge_tuner.app.tuning.calibrations import CalibrationStatus, read_calibration_status
from edge_tuner.app.tuning.readiness import is_for_another_device
from edge_tuner.quality.known import KnownQuality
from edge_tuner.results.stored import list_runs
from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.schema.models.offer import ModelOffer
from edge_tuner.schema.plan.engine_report import EngineReport
from edge_tuner.simulation.rough.processors import knows_ram_bandwidth
from edge_tuner.storage.calibrations import calibrated_names, calibration_name
from edge_tuner.storage.machines import known_addresses


class Grounds(NamedTuple):
    """What a ranking rests on, beside the project. With the defaults, nothing has been measured."""

    quality: KnownQuality = KnownQuality()
    runs: MeasuredRuns = MeasuredRuns()
    calibrated: frozenset[str] = frozenset()  # the `calibration_name` of each, whatever its device
    reports: Mapping[str, EngineReport] = {}  # of the machine's engines that list its GPUs
    ram_gb_s: float = 0  # as measured, where nothing else tells the machine's bandwidth

    def calibration_of(self, setup: Setup) -> CalibrationStatus:
        """Reads a file only for the few models that have one."""
        is_known = (
            self.calibrated and calibration_name(setup.kind.name, setup.plan.model.name) in self.calibrated
        )
        return read_calibration_status(setup) if is_known else CalibrationStatus()

    def applied_to(self, setup: AnySetup) -> AnySetup:
        """Returns the set-up planned with what `plan` and `predict` would have asked of its machine."""
        host = setup.host
        device = replace(host.device, ram_measured_gb_s=self.ram_gb_s) if self.ram_gb_s else host.device
        host = dataclasses.replace(host, device=device, reports={**self.reports, **host.reports})
        if isinstance(setup, Setup):
            return set_up(setup.project, host, setup.resolved)
        return set_up_services(setup.project, host, setup.resolved)


def read_grounds(setup: AnySetup, offers: Iterable[ModelOffer] = ()) -> Grounds:
    """Asks the machine, and reads the stored runs. What a machine cannot tell now is left unknown."""
    host = setup.host
    addresses = {"", host.machine.address, *known_addresses()}
    runs, _ = list_runs()
    grounds = Grounds(
        runs=MeasuredRuns(runs),
        calibrated=frozenset(name for address in addresses for name in calibrated_names(address)),
    )
    if host.off_note:
        return grounds
    models = [offer.model for offer in offers if offer.on_device]
    models += [service.resolved.model for service in setup.services.values() if service.resolved.weights_here]
    with suppress(EdgeTunerError):
        grounds = grounds._replace(quality=read_known_quality(host.machine, models))
    if is_for_another_device(setup):
        return grounds
    with suppress(EdgeTunerError):
        grounds = grounds._replace(reports=_reports_with_gpus(host))
    if not knows_ram_bandwidth(host.device_now):
        with suppress(EdgeTunerError):
            grounds = grounds._replace(ram_gb_s=host.machine.hardware.measure_bandwidth())
    return grounds


def _reports_with_gpus(host: Host) -> Mapping[str, EngineReport]:
    """Asks the engines that `with_listed_gpus` would ask, since a row may be for any of them."""
    unasked = [
        installation
        for installation in host.installations.values()
        if installation.kind.lists_gpus and not installation.image and installation.key not in host.reports
    ]
    return inspect_engines(host, unasked).reports if unasked else {}
