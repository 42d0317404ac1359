"""Finds, judges and copies the calibration of a set-up."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from edge_tuner.app.project.services.setup import AnySetup
from edge_tuner.app.project.setup import Setup
from edge_tuner.app.project.sources import Host
from edge_tuner.app.project.user_files.protection import protecting
from edge_tuner.app.project.verdict import blocker
from edge_tuner.kinds.table import KINDS
from edge_tuner.machine.local import LOCAL
from edge_tuner.planning.power_modes import is_in_mode, known_mode
from edge_tuner.schema.errors import BadInputError, EdgeTunerError, suggest
from edge_tuner.schema.plan.device import DeviceProfile
from edge_tuner.schema.plan.plan import Plan
from edge_tuner.schema.plan.speeds import Calibration, Speeds
from edge_tuner.schema.worker_messages import with_service_name
from edge_tuner.search.calibration.settings import cost_settings
from edge_tuner.search.calibration.wording import disturbance_warning, grounds
from edge_tuner.search.prediction.ends import Ends, ends_of, spread_of
from edge_tuner.simulation.rough.ranges import Spread
from edge_tuner.storage.calibrations import (
    calibration_paths,
    hardware_of,
    keep_calibration,
    read_calibration,
    write_calibration,
)
from edge_tuner.storage.devices import keep_device, own_devices, probe_name, read_device
from edge_tuner.storage.machines import known_addresses
from edge_tuner.storage.migrations import upgraded_cost_settings


class CalibrationStatus(NamedTuple):
    """The calibration that a set-up's predictions rest on, if there is one, and whether it still applies.

    `read_calibration_status` makes it. Forecasts and searches take their speeds from it, and the window and
    the commands show it.
    """

    calibration: Calibration | None = None
    problem: str = ""  # why it is stale, or why one that is stored cannot be used

    @property
    def fresh(self) -> Calibration | None:
        """Returns the calibration, unless it is stale or was made on a busy machine."""
        return None if self.problem or self.warning else self.calibration

    def for_tuning(self, started: str) -> Calibration | None:
        """Returns the calibration that a tuning which began at this time can keep, if there is one.

        It keeps the one that it made itself, even on a busy machine. Otherwise a device that is always busy
        would spend the budget of every resumed tuning on calibrating again.
        """
        if self.calibration and not self.problem and self.calibration.made >= started:
            return self.calibration
        return self.fresh

    @property
    def warning(self) -> str:
        """Returns what anyone who sees a prediction from this calibration must be told, or nothing."""
        return disturbance_warning(self.calibration) if self.calibration else ""

    @property
    def speeds(self) -> Speeds:
        """Returns the calibrated speeds even if they are stale, since those are nearer than assumed ones."""
        return self.calibration.speeds if self.calibration else Speeds()

    @property
    def basis(self) -> str:
        if not self.calibration:
            return "rough"
        return "stale" if self.problem else "calibrated"

    def spread(self, plan: Plan) -> Spread:
        """Returns how far `speeds` may be off. A stale calibration is trusted no more than none."""
        return spread_of(plan, self.fresh)

    def ends(self, plan: Plan) -> Ends:
        return ends_of(plan, self.speeds, self.spread(plan))

    def three_speeds(self, plan: Plan) -> tuple[Speeds, Speeds, Speeds]:
        """Returns the likeliest speeds, and those at the fast and at the slow end."""
        return (self.speeds, *self.ends(plan))

    def required(self) -> Calibration:
        """Returns the calibration, stale or not. Raises EdgeTunerError if there is none."""
        if not self.calibration:
            raise EdgeTunerError(
                self.problem or "There is no calibration for this device, engine and model yet."
            )
        return self.calibration

    def __str__(self) -> str:
        calibration = self.calibration
        if not calibration:
            return f"A rough estimate from the device's figures, not calibrated. {self.problem}".strip()
        staleness = f", but stale: {self.problem}" if self.problem else "."
        made = f"Calibrated on {calibration.made[:10]}{staleness}"
        return f"{made} {grounds(calibration)} {self.warning}".strip()


def weakest_of(statuses: Mapping[str, CalibrationStatus]) -> CalibrationStatus:
    """Returns the one of several services' calibrations that a prediction of them all can rely on least."""

    def strength(name: str) -> tuple[bool, bool, float]:
        status = statuses[name]
        return (
            bool(status.calibration),
            bool(status.fresh),
            -(status.calibration.error if status.calibration else 0),
        )

    name = min(statuses, key=strength)
    weakest = statuses[name]
    return weakest._replace(problem=weakest.problem and with_service_name(name, weakest.problem))


def read_calibration_status(setup: Setup) -> CalibrationStatus:
    """Looks for the calibration of a set-up's device, kind and model. A broken file raises nothing."""
    plan = setup.plan
    key = plan.device, setup.kind.name, plan.model.name, plan.model.file_bytes
    stored = (calibration_paths(*key, address) for address in _addresses_to_look_at(setup))
    calibrations = []
    problem = ""
    for path in next(filter(None, stored), []):
        try:
            calibrations.append(read_calibration(path))
        except BadInputError as error:
            problem = str(error)
    if not calibrations:
        return CalibrationStatus(problem=problem)
    device = setup.whole_device
    calibration = max(calibrations, key=lambda one: (is_in_mode(device, one.power_mode), one.made))
    if _is_of_other_known_mode(calibration, device):
        modes = ", ".join(dict.fromkeys(one.power_mode for one in calibrations if one.power_mode))
        return CalibrationStatus(
            problem=problem or f"It was calibrated in the power mode {modes}, but not in {device.power_mode}."
        )
    return CalibrationStatus(calibration, _why_stale(calibration, setup))


def _is_of_other_known_mode(calibration: Calibration, device: DeviceProfile) -> bool:
    """A board's modes differ by up to four times, so a rough estimate is nearer than such a calibration."""
    then = known_mode(device, calibration.power_mode)
    now = known_mode(device, device.power_mode)
    return bool(then and now and then != now)


def _addresses_to_look_at(setup: Setup) -> list[str]:
    """A machine has only its own calibrations. A profile has this computer's, which include imported ones.

    If the profile is the last probe of a far machine, that machine's come first.
    """
    if not setup.resolved.other_device:
        return [setup.host.machine.address]
    probed = [address for address in known_addresses() if probe_name(address) == setup.project.device]
    return [*probed[:1], LOCAL.address]


def read_calibration_statuses(setup: AnySetup) -> dict[str, CalibrationStatus]:
    return {name: read_calibration_status(service) for name, service in setup.services.items()}


def _why_stale(calibration: Calibration, setup: Setup) -> str:
    """Returns the first change since the calibration that bears on speed, or nothing if there is none."""
    then: dict[str, str | None] = {**upgraded_cost_settings(calibration.settings, setup.plan.model)}
    now: dict[str, str | None] = {**cost_settings(setup.plan)}
    if version := setup.inputs.report.version:
        then["engine's version"] = calibration.engine_version
        now["engine's version"] = version
    device = setup.whole_device
    # A profile, or a copied calibration, may say nothing of its mode.
    can_tell = not setup.resolved.other_device or (device.power_mode and calibration.power_mode)
    if can_tell and not is_in_mode(device, calibration.power_mode):
        then["power mode"] = calibration.power_mode
        now["power mode"] = device.power_mode
    for name in then | now:
        if then.get(name) != now.get(name):
            return f"the {name} was {then.get(name) or 'not set'} and is {now.get(name) or 'not set'}."
    return ""


def why_not_calibrated_here(setup: Setup) -> str:
    """Returns why this set-up cannot be calibrated on its machine, or nothing if it can."""
    if setup.resolved.other_device:
        return "This plan is for another device. Calibrate there, and import the file here."
    if setup.attached:
        return "Attached engines cannot be restarted on other cores, so they cannot be calibrated."
    if setup.simulated:
        return "The simulated engine has nothing to measure. Install or choose a real engine."
    return blocked.message if (blocked := blocker(setup)) else ""


def calibratable_services(setup: AnySetup) -> dict[str, Setup]:
    """Returns the services that can be calibrated. If there are none, it raises the first one's reason."""
    reasons = {name: why_not_calibrated_here(service) for name, service in setup.services.items()}
    if all(reasons.values()):
        raise EdgeTunerError(next(iter(reasons.values())))
    return {name: setup.services[name] for name, reason in reasons.items() if not reason}


def export_calibration(calibration: Calibration, path: Path, setup: Setup) -> None:
    with protecting([setup.project], may_replace="a calibration"):
        write_calibration(calibration, path)


def import_calibration(path: Path, host: Host) -> tuple[Calibration, str]:
    """Stores a copied calibration on the host's machine if it suits that, or else here, with its device.

    Returns it with the name of its device among the user's own. That name is empty for the host's machine.
    """
    calibration = read_calibration(path)
    known_kinds = [kind.name for kind in KINDS.values()]
    if calibration.engine not in known_kinds:
        raise BadInputError(
            f"{path}: there is no engine {calibration.engine!r}. {suggest(calibration.engine, known_kinds)}"
        )
    if calibration.speeds == Speeds():
        raise BadInputError(f"{path}: it holds no speeds.")
    if _was_made_on(calibration, host.device):
        host.machine.searches.keep_calibration(calibration)
        if not host.machine.is_local:
            keep_calibration(calibration, host.machine.address)
        return calibration, ""
    keep_calibration(calibration)
    hardware = hardware_of(calibration.device)
    names = (name for name, profile in own_devices().items() if _describes(profile, hardware))
    return calibration, next(names, "") or keep_device(calibration.device)


def _was_made_on(calibration: Calibration, device: DeviceProfile) -> bool:
    """Returns whether it has this device's processor, and either its GPU or none."""
    measured = calibration.device
    same_processor = measured.cpu_model == device.cpu_model and measured.n_physical == device.n_physical
    return same_processor and measured.gpu_name in ("", device.gpu_name)


def _describes(profile: Path, hardware: object) -> bool:
    try:
        return hardware_of(read_device(profile)) == hardware
    except BadInputError:
        return False
