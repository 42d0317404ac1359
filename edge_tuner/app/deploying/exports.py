"""Every form in which a set-up can be exported. Files are written here, and asking their machine blocks."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec

from edge_tuner.app.deploying.deployments import deployment_hint, export_deployment
from edge_tuner.app.deploying.device_files import engine_files, folder_to_add_to_path
from edge_tuner.app.project.edits import constants_of
from edge_tuner.app.project.services.setup import AnySetup, ServicesSetup
from edge_tuner.app.project.setup import Setup
from edge_tuner.app.project.user_files.protection import Content, protecting
from edge_tuner.app.project.verdict import Blocker, send_blocker
from edge_tuner.deploy.folder import naming_service
from edge_tuner.deploy.native import suffix_of, write_native
from edge_tuner.deploy.overrides import write_overrides
from edge_tuner.deploy.paths import left_over, names_a_file
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.project.class_table import HARDWARE_CLASSES
from edge_tuner.storage.files.atomic import write_files
from edge_tuner.storage.files.document import FORMAT, to_yaml


class Export(NamedTuple):
    """One form of export. `EXPORTS` lists them for the window's menu and for `export --format`."""

    label: str
    writer: Callable[[AnySetup, Path], list[Path]]  # returns the files that it wrote
    suffix: Callable[[Setup], str]  # empty for one that is always a folder
    writes_engine_files: bool  # a file for each engine, and so only of a plan that fits
    hint: Callable[[AnySetup], str]  # what to do with the files
    may_replace: Content | None = None

    def blocker(self, setup: AnySetup) -> Blocker | None:
        """An engine's file is of no use on a far device while it names a path of this computer."""
        services = setup.services.values() if self.writes_engine_files else ()
        return next(filter(None, map(send_blocker, services)), None)

    def write(self, setup: AnySetup, target: Path) -> list[Path]:
        """Writes the export, unless that would replace one of the user's files, and returns its files."""
        if blocked := self.blocker(setup):
            raise BadInputError(f"{blocked.message} Send it first, so that the export can name the copy.")
        with protecting([setup.project], may_replace=self.may_replace):
            return self.writer(setup, target)


def _for_each_service(write: Callable[[Setup, Path], list[Path]]) -> Callable[[AnySetup, Path], list[Path]]:
    """Makes a writer of one model's files take several services too, each in a folder of its name."""

    def write_all(whole: AnySetup, target: Path) -> list[Path]:
        if isinstance(whole, Setup):
            return write(whole, target)
        if names_a_file(target):
            raise BadInputError(f"Each service has files of its own, so name a folder and not {target.name}.")
        paths = []
        for service, setup in whole.services.items():
            with naming_service(service):
                paths += write(setup, target / service)
        return paths

    return write_all


def _hints_of(hint: Callable[[Setup], Iterable[str]]) -> Callable[[AnySetup], str]:
    def join(whole: AnySetup) -> str:
        sentences = (sentence for setup in whole.services.values() for sentence in hint(setup))
        return " ".join(dict.fromkeys(sentences))

    return join


def _write_native(setup: Setup, target: Path) -> list[Path]:
    return write_native(setup.plan, setup.specs(), target, partial(engine_files, setup))


def _write_class_table(setup: AnySetup, target: Path) -> list[Path]:
    """Writes every hardware class with the project's edits, in the form of the bundled table."""
    path = target if names_a_file(target) else target / "class-table.yaml"
    classes = {name: constants_of(setup.project, name) for name in HARDWARE_CLASSES}
    table = msgspec.to_builtins({"format": FORMAT, "classes": classes})
    text = msgspec.json.encode(table).decode() if path.suffix == ".json" else to_yaml(table)
    write_files({path: text})
    return [path]


def _native_hint(setup: Setup) -> Iterator[str]:
    """Says how to start the file. It names the program without a folder, so that it suits other machines."""
    yield "Each header has its launch line."
    machine = setup.host.machine
    if not machine.is_local:
        yield f"Its paths are those of {machine.label}, so start it there."
    if folder := folder_to_add_to_path(setup):
        yield f"It looks for {setup.kind.program} on the PATH, so add {folder} to that first."


EXPORTS = {
    "native": Export(
        label="The engine's own file",
        writer=_for_each_service(_write_native),
        suffix=lambda setup: suffix_of(setup.plan),
        writes_engine_files=True,
        hint=_hints_of(_native_hint),
    ),
    "folder": Export(
        label="A deployment folder",
        writer=export_deployment,
        suffix=lambda _: "",
        writes_engine_files=True,
        hint=deployment_hint,
        may_replace="part of a deployment",
    ),
    "overrides": Export(
        label="Stage overrides as JSON",
        writer=_for_each_service(lambda setup, target: write_overrides(setup.plan, target)),
        suffix=lambda _: ".json",
        writes_engine_files=True,
        hint=_hints_of(lambda setup: [setup.kind.stage_overrides_hint]),
    ),
    "class-table": Export(
        label="The class table alone",
        writer=_write_class_table,
        suffix=lambda _: ".yaml",
        writes_engine_files=False,
        hint=lambda _: "",
    ),
}


def usual_format(setup: AnySetup) -> str:
    """Returns the export that is meant when none is named. Only a folder can start several services."""
    return "folder" if isinstance(setup, ServicesSetup) else "native"


def export_summary(export: Export, setup: AnySetup, target: Path, paths: list[Path]) -> str:
    """Returns what to tell the user after an export: what was written, and what to do with it."""
    folder = Path(os.path.commonpath([path.absolute().parent for path in paths]))
    names = dict.fromkeys(path.absolute().relative_to(folder).parts[0] for path in paths)
    sentences = [f"Wrote {', '.join(names)} in {folder}."]
    if hint := export.hint(setup):
        sentences.append(hint)
    if isinstance(setup, Setup) and export.writes_engine_files and export.suffix(setup):
        stale_names = ", ".join(path.name for path in left_over(target, paths))
        if stale_names:
            sentences.append(f"Also there, from an earlier export: {stale_names}.")
    return " ".join(sentences)
