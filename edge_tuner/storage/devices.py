"""Device profiles: the bundled ones, the user's own, and files."""

import json
import os
import re
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from edge_tuner.schema.errors import BadInputError, suggest
from edge_tuner.schema.plan.device import ACCELERATORS, ACCELERATORS_IN_WORDS, DeviceProfile
from edge_tuner.schema.project.project import SSH, THIS_MACHINE
from edge_tuner.storage.files.atomic import check_target, write_files
from edge_tuner.storage.files.document import (
    Document,
    encoding_warnings,
    parse_document,
    read_bundled_document,
    read_document,
    read_document_text,
    to_yaml,
)
from edge_tuner.storage.files.saving import save_in_place, without_defaults
from edge_tuner.storage.places import bundled, config_folder

_MOST_WARNINGS = 10
_PROBE_PREFIX = "ssh-"  # of the profiles that are the last probes of far machines

# A project may name its device by a part of the name, which a profile that is bundled later may share.
_BUNDLED_IN_FIRST_RELEASE = (
    "dgx-spark",
    "intel-hybrid-laptop",
    "jetson-agx-orin-64gb",
    "jetson-agx-thor-128gb",
    "jetson-orin-nano-8gb",
    "jetson-orin-nx-16gb",
    "nvidia-laptop-6gb",
    "nvidia-laptop-8gb",
    "phone-pixel-8",
    "raspberry-pi-5-8gb",
    "rk3588-16gb",
)


def slug(name: str) -> str:
    return re.sub(r"[\W_]+", "-", name.lower()).strip("-")[:80]


@cache
def bundled_devices() -> dict[str, Path]:
    return {path.stem: path for path in sorted(bundled("profiles/devices").glob("*.yaml"))}


def own_devices() -> dict[str, Path]:
    return {path.stem: path for path in sorted((config_folder() / "devices").glob("*.yaml"))}


def device_titles(paths: dict[str, Path]) -> dict[str, str]:
    """For a menu. A broken profile keeps its place, and says what is wrong when it is chosen."""
    titles = {}
    for name, path in paths.items():
        try:
            titles[name] = _title(path, path.stat().st_mtime_ns)
        except (OSError, BadInputError):
            titles[name] = name
    return titles


@cache
def _title(path: Path, _version: int) -> str:
    return read_device(path).title


def find_device(reference: str) -> Path:
    """The file of a path or a name. The user's own wins, so that no later bundled one replaces it."""
    if Path(reference).is_absolute() and os.path.exists(reference):  # noqa: PTH110
        return Path(reference)
    own = own_devices()
    named = {**bundled_devices(), **own}
    wanted = slug(reference)
    # `orin-nano` is enough for `jetson-orin-nano-8gb`.
    matches = [wanted] if wanted in named else [name for name in named if f"-{wanted}-" in f"-{name}-"]
    # Connecting to a host named orin-nano must not change what that name means in a project.
    matches = [name for name in matches if not name.startswith(_PROBE_PREFIX)] or matches
    earlier = [name for name in matches if name in own or name in _BUNDLED_IN_FIRST_RELEASE]
    if len(preferred := earlier or matches) == 1:
        return named[preferred[0]]
    if matches:
        raise BadInputError(f"The device {reference} could be any of: {', '.join(matches)}.")
    is_a_host = "@" in reference or reference.endswith(".local")
    hint = f"A host is written {SSH}{reference}." if is_a_host else suggest(wanted, [THIS_MACHINE, *named])
    raise BadInputError(f"There is no device profile {reference}. {hint}")


def read_device(path: Path) -> DeviceProfile:
    return read_device_with_warnings(path)[0]


def read_device_with_warnings(path: Path) -> tuple[DeviceProfile, tuple[str, ...]]:
    """An unknown key is only warned of, since other tools write profiles too, with keys of their own."""
    is_bundled = path.parent == bundled("profiles/devices")
    document = read_bundled_document(path) if is_bundled else read_document(path)
    warnings = tuple(islice(document.unknown_keys(DeviceProfile), _MOST_WARNINGS))
    if not is_bundled:
        warnings += tuple(encoding_warnings(path))
    try:
        return _device_in(document), warnings
    except BadInputError as error:  # A misspelt key may be why another is missing.
        near_misses = [warning for warning in warnings if warning.endswith("?")]
        raise BadInputError("\n".join((str(error), *near_misses))) from None


def _device_in(document: Document) -> DeviceProfile:
    path = document.path
    device = document.convert(DeviceProfile, _without_nulls(document.data))
    if not (device.arch or device.ram_total_bytes):
        raise BadInputError(f"{path}: not a device profile. Make one with: edge-tuner probe --json")
    if not re.fullmatch(ACCELERATORS, device.accelerator):
        message = f"accelerator must be {ACCELERATORS_IN_WORDS}, not {device.accelerator!r}."
        raise document.error(("accelerator",), message)
    # What an engine calls a GPU is for a plan to find out.
    gpus = tuple(replace(gpu, listed_as="") for gpu in device.gpus)
    return replace(device, gpus=gpus, gpu_listed_as="")


def _without_nulls(data: object, depth: int = 3) -> object:
    if depth and isinstance(data, dict):
        return {key: _without_nulls(value, depth - 1) for key, value in data.items() if value is not None}
    return [_without_nulls(item, depth - 1) for item in data] if depth and isinstance(data, list) else data


def write_device(device: DeviceProfile, path: Path) -> None:
    """Edits the profile at the path. A new one may be JSON, which vLLM-Omni's edge tools read."""
    check_target(path)
    in_full = msgspec.to_builtins(device)

    def read(text: str) -> Any:
        return without_defaults(_device_in(parse_document(path, text)))

    if _holds_a_profile(path):
        save_in_place(path, read_document_text(path), read, read(to_yaml(in_full)), in_full)
    elif path.suffix == ".json":
        write_files({path: json.dumps(in_full, indent=2) + "\n"})
    else:
        write_files({path: to_yaml(in_full, flow_lists=True)})


def _holds_a_profile(path: Path) -> bool:
    try:
        return os.path.isfile(path) and bool(read_device(path))  # noqa: PTH113 (pathlib may raise)
    except BadInputError:
        return False


def keep_device(device: DeviceProfile, *, replacing: str = "") -> str:
    """Adds a profile to the user's own, and returns its name. No other profile is overwritten or hidden."""
    name = replacing or _free_name(device)
    write_device(device, _own_path(name))
    return name


def probe_name(address: str) -> str:
    """Returns the name of the profile that is a far machine's last probe."""
    return _PROBE_PREFIX + slug(address.removeprefix(SSH))


def keep_probe(device: DeviceProfile, address: str) -> None:
    write_files({_own_path(probe_name(address)): to_yaml(msgspec.to_builtins(device), flow_lists=True)})


def import_device(path: Path) -> str:
    """Copies a profile to the user's own as it is written, and returns its name."""
    name = _free_name(read_device(path))
    write_files({_own_path(name): read_document_text(path)})
    return name


def _own_path(name: str) -> Path:
    return config_folder() / "devices" / f"{name}.yaml"


def _free_name(device: DeviceProfile) -> str:
    taken = {THIS_MACHINE, *bundled_devices(), *own_devices()}
    stem = slug(device.title) or "device"
    names = (stem if number == 1 else f"{stem}-{number}" for number in range(1, len(taken) + 2))
    return next(name for name in names if name not in taken)
