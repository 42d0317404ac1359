"""Works out what would be installed on a device, or says why nothing can be."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass

from edge_tuner import __version__
from edge_tuner.deploy.private_copy.wheels import DevicePython, NoWheelsError, Wheel, wheels_for
from edge_tuner.machine.provisioning.fetching import missing_wheels
from edge_tuner.machine.provisioning.survey import DeviceSurvey, FoundCopy
from edge_tuner.schema.child_messages import OnProgress
from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.schema.units import MIB, format_bytes
from edge_tuner.storage.fingerprint import fingerprint

# Unpacked and compiled, the wheels were measured to take 3.8 times their size, and the app 11 MiB.
_DISK_PER_WHEEL_BYTE = 4.2
_APP_DISK_BYTES = 16 * MIB
_APP_ARCHIVE_BYTES = 3 * MIB // 2

ANOTHER_FOLDER = "set EDGE_TUNER_HOME there to another folder, on the first line of ~/.bashrc"


@dataclass(frozen=True, kw_only=True)
class CopyOffer:
    """What installing this version on a device would do. A face shows it, and the user agrees or not."""

    host: str
    survey: DeviceSurvey
    python: DevicePython
    wheels: tuple[Wheel, ...]  # to send. Empty if the copy that is there has the same libraries
    download_bytes: int  # of those that the laptop has yet to fetch
    libraries_key: str  # begins the name of any folder that holds these libraries

    @property
    def is_update(self) -> bool:
        return any(copy.is_private for copy in self.survey.copies)

    @property
    def action(self) -> str:
        return "Update" if self.is_update else "Install"

    @property
    def title(self) -> str:
        return f"{self.action} Edge Tuner on {self.host}"

    @property
    def reason(self) -> str:
        return why_not_usable(self.survey, self.host)

    @property
    def send_bytes(self) -> int:
        return _size_of(self.wheels) + _APP_ARCHIVE_BYTES

    @property
    def disk_bytes(self) -> int:
        return round(_size_of(self.wheels) * _DISK_PER_WHEEL_BYTE) + _APP_DISK_BYTES

    def facts(self) -> list[tuple[str, str]]:
        """Returns rows of a name and a text."""
        what = f"Edge Tuner {version_name(__version__, fingerprint())} without its window"
        sending = f"About {format_bytes(self.send_bytes)} from this computer"
        if self.download_bytes:
            sending += f", which first downloads {format_bytes(self.download_bytes)} from the package index"
        return [
            ("What", f"{what}, and {len(self.wheels)} libraries" if self.wheels else what),
            ("Where", f"{self.survey.app_folder}. Nothing else is changed, and root is not needed"),
            ("Python", f"{self.python.path} ({self.python.version_text}, {self.python.machine})"),
            ("Sends", sending),
            ("Disk", f"About {format_bytes(self.disk_bytes)}"),
        ]


@dataclass(frozen=True)
class InstallDialogue:
    """How a face takes part in an installation. All three are called on the thread that connects."""

    confirm: Callable[[CopyOffer], bool]
    on_progress: OnProgress
    cancelled: Callable[[], bool]


def version_name(release: str, its_fingerprint: str) -> str:
    """A build's fingerprint tells it from others of the same release."""
    return f"{release} (build {its_fingerprint[:8]})" if its_fingerprint else release


def why_not_usable(survey: DeviceSurvey, host: str) -> str:
    """Returns sentences that name each other version on the device, or say that it has none."""
    if not survey.copies:
        return f"Edge Tuner is not installed on {host}."
    others = ", and ".join(map(_describe_copy, survey.copies))
    ours = version_name(__version__, fingerprint())
    return f"{host} has {others}. This computer needs its own version there, {ours}."


def make_offer(survey: DeviceSurvey, host: str) -> CopyOffer:
    """Raises EdgeTunerError, with the remedy, for a device on which the installation would fail."""
    python, wheels = _choose_python(survey, host)
    digest = hashlib.sha256("".join(wheel.sha256 for wheel in wheels).encode()).hexdigest()
    libraries_key = f"libraries-{digest[:12]}"
    private_copy_starts = any(copy.is_private and copy.release for copy in survey.copies)
    if private_copy_starts and survey.libraries.startswith(libraries_key):
        wheels = ()
    offer = CopyOffer(
        host=host,
        survey=survey,
        python=python,
        wheels=wheels,
        download_bytes=_size_of(tuple(missing_wheels(wheels))),
        libraries_key=libraries_key,
    )
    _check_disk(offer)
    return offer


def _size_of(wheels: tuple[Wheel, ...]) -> int:
    return sum(wheel.size_bytes for wheel in wheels)


def _describe_copy(copy: FoundCopy) -> str:
    where = "in the private folder" if copy.is_private else f"at {copy.program}"
    if not copy.release:
        return f"an Edge Tuner {where} that does not start"
    name = f"Edge Tuner {version_name(copy.release, copy.fingerprint)} {where}"
    return name if copy.fingerprint else f"{name}, which cannot be driven over SSH"


def _choose_python(survey: DeviceSurvey, host: str) -> tuple[DevicePython, tuple[Wheel, ...]]:
    """Returns the first Python for which every library has a wheel, with those wheels."""
    obstacles = []
    for python in survey.pythons:
        try:
            return python, wheels_for(python)
        except NoWheelsError as obstacle:
            obstacles.append(str(obstacle))
    if obstacles and survey.pythons[0].machine.startswith("32-bit"):
        raise EdgeTunerError(
            f"{host} has a 32-bit system, for which Edge Tuner's libraries have no wheels. "
            "Install a 64-bit system, such as the 64-bit Raspberry Pi OS."
        )
    if obstacles:
        raise EdgeTunerError(
            f"Edge Tuner cannot be installed on {host}, because its libraries have no wheels for "
            f"{obstacles[0]}. They are built for Python 3.10 to 3.14, on aarch64 and x86-64, "
            "with glibc 2.28 or later or with macOS."
        )
    if survey.partial_pythons:
        raise EdgeTunerError(
            f"{survey.partial_pythons[0]} on {host} lacks part of its standard library. "
            "Install all of it there, for example with: sudo apt install python3"
        )
    if survey.old_pythons:
        raise EdgeTunerError(
            f"{host} has {survey.old_pythons[0]}, which is too old. Edge Tuner needs Python 3.10 or later. "
            "One that is installed beside it will be found, for example as python3.10 or in ~/miniforge3."
        )
    raise EdgeTunerError(
        f"{host} has no Python 3. Install 3.10 or later there, for example with: sudo apt install python3"
    )


def _check_disk(offer: CopyOffer) -> None:
    disk = offer.survey.disk
    place = f"{offer.survey.data_folder} on {offer.host}"
    if disk is None:
        return
    if not disk.is_writable:
        raise EdgeTunerError(f"{place} is read-only to this user. Make it writable, or {ANOTHER_FOLDER}.")
    if not disk.runs_programs:
        raise EdgeTunerError(
            f"{place} is on a disk that is mounted noexec, so no program can run from it. "
            f"Mount it with exec, or {ANOTHER_FOLDER}."
        )
    if disk.free_bytes < offer.disk_bytes:
        raise EdgeTunerError(
            f"The disk of {offer.host} is too full. Edge Tuner needs {format_bytes(offer.disk_bytes)} in "
            f"{offer.survey.data_folder}, which has {format_bytes(disk.free_bytes)} free. "
            f"Make room, or {ANOTHER_FOLDER}."
        )
