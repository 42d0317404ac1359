"""Calibrations: one file for each device, power mode, engine and model."""

import hashlib
import re
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.plan.device import DeviceProfile
from edge_tuner.schema.plan.evidence import Evidence
from edge_tuner.schema.plan.speeds import Calibration, Speeds
from edge_tuner.storage.devices import slug
from edge_tuner.storage.files.atomic import write_files
from edge_tuner.storage.files.document import read_document, to_yaml
from edge_tuner.storage.machines import results_folder

_BEFORE_MODE = "-in-"
_DIGEST = re.compile(rf"-[0-9a-f]{{8}}(?=$|{_BEFORE_MODE})")


def hardware_of(device: DeviceProfile) -> tuple[object, ...]:
    """What stays the same when a profile is renamed, or probed on another day."""
    return device.hardware_class, device.cpu_model, device.n_physical, device.gpu_name


def calibrations_folder(address: str = "") -> Path:
    """With an address, here and below, it is the mirror of that far machine's."""
    return results_folder(address) / "calibrations"


def _path_without_mode(
    device: DeviceProfile, engine: str, model: str, model_bytes: int, address: str = ""
) -> Path:
    """A model is known by its name and size, since its path differs between machines."""
    digest = hashlib.blake2b(
        msgspec.json.encode([*hardware_of(device), model_bytes]), digest_size=4
    ).hexdigest()
    return calibrations_folder(address) / f"{calibration_name(engine, model)}-{digest}.yaml"


def calibration_name(engine: str, model: str) -> str:
    """Returns how the file of a calibration of this model begins, on any device."""
    return slug(f"{engine} {model}")


def calibrated_names(address: str = "") -> set[str]:
    """Returns the `calibration_name` of every stored file, without reading any."""
    stems = (path.stem for path in calibrations_folder(address).glob("*.yaml"))
    return {stem[: digest.start()] for stem in stems for digest in _DIGEST.finditer(stem)}


def calibration_paths(
    device: DeviceProfile, engine: str, model: str, model_bytes: int, address: str = ""
) -> list[Path]:
    """Returns the stored files of every power mode."""
    plain = _path_without_mode(device, engine, model, model_bytes, address)
    with_modes = sorted(plain.parent.glob(f"{plain.stem}{_BEFORE_MODE}*.yaml"))
    return [*with_modes, plain] if plain.exists() else with_modes


def probes_folder() -> Path:
    """The runs of the last calibration, with their engines' logs."""
    return calibrations_folder() / "probes"


def read_calibration(path: Path) -> Calibration:
    document = read_document(path)
    calibration = document.convert(Calibration)
    speeds = calibration.speeds
    # Before there were rough costs by chip, every factor was on those of the class.
    if not speeds.by_cores and speeds != Speeds() and "scales_class_costs" not in document.data["speeds"]:
        return replace(calibration, speeds=replace(speeds, scales_class_costs=True))
    return calibration


def write_calibration(calibration: Calibration, path: Path) -> None:
    write_files({path: to_yaml(msgspec.to_builtins(calibration), flow_lists=True)})


def stored_path(calibration: Calibration, address: str = "") -> Path:
    plain = _first_release_path(calibration, address)
    if not calibration.power_mode:
        return plain
    return plain.with_stem(f"{plain.stem}{_BEFORE_MODE}{slug(calibration.power_mode)}")


def _first_release_path(calibration: Calibration, address: str = "") -> Path:
    """Release 0.1.0 kept a calibration here whatever its mode."""
    return _path_without_mode(
        calibration.device, calibration.engine, calibration.model, calibration.model_bytes, address
    )


def keep_calibration(calibration: Calibration, address: str = "") -> Path:
    """Writes it where it is looked for."""
    path = stored_path(calibration, address)
    write_calibration(calibration, path)
    return path


def read_evidence(calibration: Calibration) -> Evidence:
    """Returns what a calibration rests on. Without timings that match, that is only its speeds."""
    bare = Evidence(
        made=calibration.made, speeds=calibration.speeds, settings=calibration.settings, runs=calibration.runs
    )
    with suppress(OSError, msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        stored = msgspec.json.decode(_evidence_path(calibration).read_bytes(), type=Evidence)
        if (stored.format, stored.made, stored.speeds) == (bare.format, bare.made, bare.speeds):
            return stored
    return bare


def keep_with_evidence(calibration: Calibration, evidence: Evidence) -> None:
    write_files({_evidence_path(calibration): msgspec.json.encode(evidence)})
    keep_calibration(calibration)


def _evidence_path(calibration: Calibration) -> Path:
    return calibrations_folder() / "evidence" / stored_path(calibration).with_suffix(".json").name


def stored_calibrations() -> list[Calibration]:
    """Returns those that plans on this machine would use. That leaves out a broken file, or a spare copy."""
    found = []
    for path in sorted(calibrations_folder().glob("*.yaml")):
        with suppress(BadInputError):
            calibration = read_calibration(path)
            usual = stored_path(calibration)
            if path == (usual if usual.exists() else _first_release_path(calibration)):
                found.append(calibration)
    return found
