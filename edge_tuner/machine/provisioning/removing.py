"""Takes away what Edge Tuner has put on a device. It needs only the shell, so it works on a broken copy too.

Only names that are listed here are removed, since EDGE_TUNER_HOME may be a folder that holds other things.
A test compares the lists with the names that the rest of the code uses.
"""

import shlex
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import NamedTuple

from edge_tuner.machine.provisioning.survey import DeviceSurvey, busy_message, survey_copies
from edge_tuner.machine.ssh.shell import Shell
from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.schema.units import KIB, format_bytes

# Is given a result's path on the device, such as .../runs/NAME, and says whether the laptop has all of it.
IsMirrored = Callable[[PurePosixPath], bool]

_BUSY = 75  # the exit status of `_link --stop` while a job is open
RESULT_FOLDERS = ("runs", "calibrations", "tunings", "quality")
WORKING_FILES = (
    *("converted", "engines.json", "layers", "memory.yaml", "resident", "session"),
    *("calibrations/evidence", "calibrations/probes"),
)
SETTINGS_FILES = ("settings.yaml",)

# It succeeds if a program from the folders goes on for 3 s, in which the far end of a closed link has gone.
# The paths are put together here, or the shell would find them in its own command line.
_FIND_USERS = r"""
is_used() {
    if [ -d /proc/self ]; then grep -qsF "$data/$1/" /proc/[0-9]*/cmdline
    else case $(ps -Awwo command) in *"$data/$1/"*) ;; *) false ;; esac
    fi
}
for attempt in 1 2 3; do
    is_used app || is_used engines || exit 1
    sleep 1
done
exit 0
"""


class Belongings(NamedTuple):
    """Things of one sort on the device."""

    name: str
    description: str
    paths: tuple[PurePosixPath, ...]
    size_bytes: int = 0


@dataclass(frozen=True)
class RemovalOffer:
    host: str
    survey: DeviceSurvey
    going: tuple[Belongings, ...]
    notes: tuple[str, ...]  # what stays, and why

    @property
    def title(self) -> str:
        return f"Remove Edge Tuner from {self.host}"

    def facts(self) -> list[tuple[str, str]]:
        """Returns rows of a name and a text, for what goes."""
        return [(sort.name, f"{sort.description} ({format_bytes(sort.size_bytes)})") for sort in self.going]


def offer_removal(shell: Shell, is_mirrored: IsMirrored) -> RemovalOffer:
    """Changes nothing. What was there before our copy, or belongs to another Edge Tuner, is left out."""
    host = shell.address.host
    survey = survey_copies(shell)
    sorts = _known_belongings(survey)
    sizes = _sizes(shell, survey, sorts)
    results = [path for path in sizes if path.parent.name in RESULT_FOLDERS]
    mirrored = tuple(path for path in results if is_mirrored(path))
    sorts.append(
        Belongings(
            "Results", "Runs, calibrations, tunings and measured quality that this computer has too", mirrored
        )
    )

    is_ours = _ownership(shell, survey)
    going = []
    for sort in sorts:
        if paths := tuple(path for path in sort.paths if path in sizes and is_ours(path)):
            going.append(sort._replace(paths=paths, size_bytes=sum(sizes[path] for path in paths)))
    staying = set(sizes).difference(*(sort.paths for sort in going))
    notes = list(_notes(survey, staying, is_ours))
    if going:
        notes.append("Models in the device's Hugging Face cache stay, since other programs use it too.")
    return RemovalOffer(host, survey, tuple(going), tuple(notes))


def stop_residents(shell: Shell, offer: RemovalOffer) -> None:
    """Raises EdgeTunerError, and changes nothing, while a job is open."""
    for copy in offer.survey.linking_copies:
        stopped = shell.run(f"{shlex.quote(copy.program)} _link --stop")
        if stopped.status == _BUSY:
            raise EdgeTunerError(busy_message(shell.address, stopped.output.strip(), copy))


def remove(shell: Shell, offer: RemovalOffer) -> None:
    """Changes nothing while a job, an engine or another program from these folders is running."""
    survey = offer.survey
    stop_residents(shell, offer)
    if shell.run(f"data={_words([survey.data_folder])}{_FIND_USERS}").status == 0:
        raise EdgeTunerError(
            f"A program from {survey.data_folder} is still running on {offer.host}, such as a deployment "
            "that is being served. Stop it first."
        )
    paths = [path for sort in offer.going for path in sort.paths]
    if survey.data_folder / "engines" in paths:
        _remove_images(shell, offer)
    paths.sort(key=lambda path: path == survey.app_folder)  # It goes last, as it records what is ours.
    script = "".join(f"rm -rf {_words([path])} || exit\n" for path in paths)
    removed = shell.run(f"{script}rmdir {_words(_emptied_folders(survey))} 2>/dev/null; exit 0")
    if removed.status:
        cause = removed.output.strip().partition("\n")[0]
        raise EdgeTunerError(f"Not everything could be removed from {offer.host}: {cause}")


def _known_belongings(survey: DeviceSurvey) -> list[Belongings]:
    data = survey.data_folder
    files = [data / name for name in WORKING_FILES] + [survey.config_folder / name for name in SETTINGS_FILES]
    locks = [path.with_name(f".{path.name}.lock") for path in files]
    return [
        Belongings("App", f"Edge Tuner and its libraries, in {survey.app_folder}", (survey.app_folder,)),
        Belongings("Engines", "The engines and starter models that it installed", (data / "engines",)),
        Belongings("Sent", "The models and workloads that were sent to the device", (data / "sent",)),
        Belongings(
            "Other",
            "Its settings, logs and caches, and what it has learned about memory",
            (*files, *locks, survey.cache_folder, survey.log_folder),
        ),
    ]


def _sizes(shell: Shell, survey: DeviceSurvey, sorts: list[Belongings]) -> dict[PurePosixPath, int]:
    """Returns the size of each of these paths that exists, and of each result."""
    known = _words(path for sort in sorts for path in sort.paths)
    results = " ".join(f"{_words([survey.data_folder / name])}/*" for name in RESULT_FOLDERS)
    sizes = {}
    for line in shell.run(f"du -sk {known} {results} 2>/dev/null").output.splitlines():
        size_kib, _, path = line.partition("\t")
        if size_kib.isdigit() and PurePosixPath(path).is_absolute():
            sizes[PurePosixPath(path)] = int(size_kib) * KIB
    return sizes


def _ownership(shell: Shell, survey: DeviceSurvey) -> Callable[[PurePosixPath], bool]:
    """Returns a function that says whether a path is there only because of a laptop's Edge Tuner."""
    record = shell.run(f"cat {_words([survey.app_folder / 'found-here'])} 2>/dev/null")
    found_here = {PurePosixPath(line) for line in record.output.splitlines()}
    is_alone = record.status == 0 and all(copy.is_private for copy in survey.copies)

    def is_ours(path: PurePosixPath) -> bool:
        if path == survey.app_folder:
            return record.status == 0
        if path == survey.data_folder / "sent":
            return True
        entry = path.parent if path.parent.name in RESULT_FOLDERS else path
        return is_alone and entry not in found_here

    return is_ours


def _notes(
    survey: DeviceSurvey, staying: set[PurePosixPath], is_ours: Callable[[PurePosixPath], bool]
) -> Iterable[str]:
    if unmirrored := sorted(str(path.relative_to(survey.data_folder)) for path in staying if is_ours(path)):
        names = ", ".join(unmirrored[:3]) + (f" and {len(unmirrored) - 3} more" if unmirrored[3:] else "")
        yield (
            f"These results stay in {survey.data_folder}, because this computer has no copy: {names}. "
            "To fetch new ones, connect before you remove."
        )
    for copy in survey.copies:
        if not copy.is_private:
            yield f"{copy.program} was installed in another way. It stays, with its engines and results."
    if all(copy.is_private for copy in survey.copies) and not all(map(is_ours, staying)):
        yield f"The rest of {survey.data_folder} stays, since it did not come with the private copy."


def _remove_images(shell: Shell, offer: RemovalOffer) -> None:
    """An engine's container image lies with Docker, and only the app knows which ones are its own."""
    receipts = f"{_words([offer.survey.data_folder / 'engines'])}/*.json"
    program = shlex.quote(offer.survey.private_program)
    removed = shell.run(f"""grep -qs '"image":"[^"]' {receipts} || exit 0; {program} setup --remove --yes""")
    if removed.status:
        cause = removed.output.strip().rpartition("\n")[2].removeprefix("Error: ")
        raise EdgeTunerError(f"The engines' container images could not be removed from {offer.host}: {cause}")


def _emptied_folders(survey: DeviceSurvey) -> list[PurePosixPath]:
    """Returns the folders to remove if nothing is left in them, the innermost first."""
    results = (survey.data_folder / name for name in RESULT_FOLDERS)
    tops = (survey.log_folder.parent, survey.config_folder, survey.data_folder)
    return [*results, *(folder for folder in tops if folder.name == "edge-tuner")]


def _words(paths: Iterable[PurePosixPath]) -> str:
    return shlex.join(map(str, paths))
