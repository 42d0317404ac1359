"""The engines on a machine: where they are, what they can do, and how much memory they were seen to take."""

from msgspec import Struct

from edge_tuner.engines.inspection import inspect, known_reports
from edge_tuner.engines.installing.receipts import read_receipts
from edge_tuner.engines.programs import find_installation, variable_in_force
from edge_tuner.hardware.power import power_mode
from edge_tuner.hardware.probe import probe
from edge_tuner.hardware.sysroot import Sysroot
from edge_tuner.installers.programs import find_docker
from edge_tuner.kinds.installation import Installation
from edge_tuner.kinds.table import KINDS
from edge_tuner.schema.installs.receipts import Receipts
from edge_tuner.schema.plan.device import DeviceProfile
from edge_tuner.schema.plan.engine_report import EngineReport
from edge_tuner.storage.learned import Measurements, read_measurements
from edge_tuner.storage.settings import MachineSettings, Settings, change_settings, read_settings


class Survey(Struct, frozen=True):
    """All that a plan needs to know of a machine. It is read in one call."""

    device: DeviceProfile
    settings: MachineSettings
    installations: dict[str, Installation]  # by engine kind
    reports: dict[str, EngineReport]  # by `Installation.key`
    measurements: Measurements
    docker: tuple[str, str]  # its path, and where it was found or what is wrong
    receipts: Receipts
    variables: dict[str, str]  # by engine kind: the environment variable that names its program, if one does
    power_mode: str | None


class Engines:
    def survey(self, device: DeviceProfile | None = None, settings: MachineSettings | None = None) -> Survey:
        """Probes the machine and finds its engines, without starting one. What is given is not read again."""
        settings = settings or MachineSettings.of(read_settings())
        in_full = settings.applied_to(Settings())
        installations = {kind.name: find_installation(kind, in_full) for kind in KINDS.values()}
        device = device or probe()
        return Survey(
            device=device,
            settings=settings,
            installations=installations,
            reports=known_reports(device),
            measurements=read_measurements(),
            docker=find_docker(in_full),
            receipts=read_receipts(),
            variables={kind.name: variable_in_force(kind) for kind in KINDS.values()},
            power_mode=power_mode(Sysroot()),
        )

    def change_settings(self, wanted: MachineSettings, keys: list[str], device: DeviceProfile) -> Survey:
        """Stores the wanted values of these keys, and finds the engines again."""
        stored = change_settings(**{key: getattr(wanted, key) for key in keys})
        return self.survey(device, MachineSettings.of(stored))

    def measurements(self) -> Measurements:
        return read_measurements()

    def inspect(
        self, installation: Installation, device: DeviceProfile, *, again: bool = False
    ) -> EngineReport:
        """Returns an engine's report. Asking takes seconds, and is done only if none is kept, or `again`."""
        return inspect(installation, device=device, again=again)
