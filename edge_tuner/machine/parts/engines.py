"""The engines on a machine: where they are, what they can do, and how much memory they were seen to take."""

from msgspec import Struct

from edge_tuner.engines.inspection import Installation, inspect, known_reports
from edge_tuner.engines.programs import find_installation
from edge_tuner.hardware.probe import probe
from edge_tuner.kinds.table import KINDS
from edge_tuner.schema.plan.device import DeviceProfile
from edge_tuner.schema.plan.engine_report import EngineReport
from edge_tuner.storage.learned import Measurements, read_measurements
from edge_tuner.storage.settings import MachineSettings, Settings, read_settings


class Survey(Struct, frozen=True):
    """All that a plan needs to know of a machine. It is read in one call."""

    device: DeviceProfile
    settings: MachineSettings
    installations: dict[str, Installation]  # by engine kind
    reports: dict[str, EngineReport]  # by `Installation.key`
    measurements: Measurements


class Engines:
    def survey(self, device: DeviceProfile | None = None, settings: MachineSettings | None = None) -> Survey:
        """Probes the machine and finds its engines, without starting one. What is given is not read again."""
        settings = settings or MachineSettings.of(read_settings())
        in_full = settings.applied_to(Settings())
        installations = {kind.name: find_installation(kind, in_full) for kind in KINDS.values()}
        device = device or probe()
        return Survey(device, settings, installations, known_reports(device), read_measurements())

    def inspect(
        self, installation: Installation, device: DeviceProfile, *, again: bool = False
    ) -> EngineReport:
        """Returns an engine's report. Asking takes seconds, and is done only if none is kept, or `again`."""
        return inspect(installation, device=device, again=again)
