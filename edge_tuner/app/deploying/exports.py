"""Every form in which a set-up can be exported. Files are written here, and asking their machine blocks."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec

from edge_tuner.app.deploying.checks import checks_hint
from edge_tuner.app.deploying.deployments import deployment_steps, export_deployment
from edge_tuner.app.deploying.device_files import engine_files, folder_to_add_to_path
from edge_tuner.app.deploying.shipments import shipment_of, useful_options
from edge_tuner.app.project.edits import constants_of
from edge_tuner.app.project.services.setup import AnySetup, ServicesSetup
from edge_tuner.app.project.setup import Setup
from edge_tuner.app.project.user_files.protection import Content, protecting
from edge_tuner.app.project.verdict import Blocker, send_blocker
from edge_tuner.deploy.description.shipment import DEPLOYMENT_FOLDER, ExportOptions, Step
from edge_tuner.deploy.folder import DEPLOYMENT_FILE, naming_service
from edge_tuner.deploy.native import suffix_of, write_native
from edge_tuner.deploy.overrides import write_overrides
from edge_tuner.deploy.paths import left_over, names_a_file
from edge_tuner.deploy.targets.table import TARGETS
from edge_tuner.deploy.targets.target import Reach, Target
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.project.class_table import HARDWARE_CLASSES
from edge_tuner.storage.files.atomic import write_files
from edge_tuner.storage.files.document import FORMAT, to_yaml

NO_OPTIONS = ExportOptions()


class Exported(NamedTuple):
    """What an export wrote, and what the user does next."""

    paths: list[Path]
    steps: tuple[Step, ...]


_Writer = Callable[[AnySetup, Path, ExportOptions], Exported]


class Export(NamedTuple):
    """One form of export. `EXPORTS` lists them for the window's menu and for `export --format`."""

    label: str
    writer: _Writer
    suffix: Callable[[Setup], str]  # empty for one that is always a folder
    writes_engine_files: bool  # a file for each engine, and so only of a plan that fits
    starts_engines: bool = False  # it holds the image and the extra flags, which need the user's consent
    covers_all_services: bool = False  # as one whole. The others have separate files for each service
    purpose: str = ""  # one sentence on when to choose it
    reach: Reach = Reach.ONE_DEVICE
    gist: str = ""  # a few words beside its label in the menu
    options: Collection[str] = ()  # the fields of `ExportOptions` that it takes
    may_replace: Content | None = None

    def blocker(self, setup: AnySetup) -> Blocker | None:
        """An engine's file is of no use on a far device while it names a path of this computer."""
        services = setup.services.values() if self.writes_engine_files else ()
        return next(filter(None, map(send_blocker, services)), None)

    def write(self, setup: AnySetup, target: Path, options: ExportOptions = NO_OPTIONS) -> Exported:
        """Writes the export, unless that would replace one of the user's files."""
        if blocked := self.blocker(setup):
            raise BadInputError(f"{blocked.message} Send it first, so that the export can name the copy.")
        with protecting([setup.project], may_replace=self.may_replace):
            return self.writer(setup, target, options)


def _with_hint(write: Callable[[AnySetup, Path], list[Path]], hint: Callable[[AnySetup], str]) -> _Writer:
    """Makes the writer of an export that has no options, and whose next step is all in one text."""

    def writer(whole: AnySetup, target: Path, _: ExportOptions) -> Exported:
        paths = write(whole, target)
        return Exported(paths, (Step(text),) if (text := hint(whole)) else ())

    return writer


def _export_to(target: Target) -> Export:
    def writer(whole: AnySetup, folder: Path, options: ExportOptions) -> Exported:
        written = target.write(shipment_of(whole, options, target.provided_folder))
        contents = {folder / name: content for name, content in written.files.items()}
        _require_own_folder(folder, contents)
        write_files(contents)
        return Exported(list(contents), (*written.steps, Step(checks_hint(whole))))

    return Export(
        label=target.label,
        writer=writer,
        suffix=lambda _: "",
        writes_engine_files=True,
        starts_engines=True,
        covers_all_services=True,
        purpose=target.purpose,
        reach=target.reach,
        gist=target.gist,
        options=target.options,
        may_replace="part of a deployment",
    )


def _require_own_folder(folder: Path, paths: Iterable[Path]) -> None:
    """A tool's files have fixed names, so one that no export wrote is the user's own for that tool."""
    if os.path.isfile(folder / DEPLOYMENT_FOLDER / DEPLOYMENT_FILE):  # noqa: PTH113 (pathlib may raise)
        return
    if taken := next(filter(os.path.lexists, paths), None):
        raise BadInputError(
            f"{taken} is not from an earlier export, and was left as it is. Choose another folder."
        )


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
        writer=_with_hint(_for_each_service(_write_native), _hints_of(_native_hint)),
        suffix=lambda setup: suffix_of(setup.plan),
        writes_engine_files=True,
        starts_engines=True,
        purpose="For starting the engine yourself, with the plan's settings and without Edge Tuner.",
        gist="to start it yourself",
    ),
    "folder": Export(
        label="A deployment folder",
        writer=lambda whole, folder, _: Exported(export_deployment(whole, folder), deployment_steps(whole)),
        suffix=lambda _: "",
        writes_engine_files=True,
        starts_engines=True,
        covers_all_services=True,
        purpose="For a device with Edge Tuner on it, which starts the engines and serves them from boot.",
        gist="served by Edge Tuner, from boot",
        may_replace="part of a deployment",
    ),
    **{name: _export_to(target) for name, target in TARGETS.items()},
    "overrides": Export(
        label="Stage overrides as JSON",
        writer=_with_hint(
            _for_each_service(lambda setup, target: write_overrides(setup.plan, target)),
            _hints_of(lambda setup: [setup.kind.stage_overrides_hint]),
        ),
        suffix=lambda _: ".json",
        writes_engine_files=True,
        purpose="For adding the plan's values to a configuration that you keep yourself.",
        reach=Reach.PART,
        gist="only the derived values",
    ),
    "class-table": Export(
        label="The class table alone",
        writer=_with_hint(_write_class_table, lambda _: ""),
        suffix=lambda _: ".yaml",
        writes_engine_files=False,
        purpose="For reusing the constants of every hardware class, with this project's edits.",
        reach=Reach.PART,
        gist="each hardware class's constants",
    ),
}


def usual_format(setup: AnySetup) -> str:
    """Returns the export that is meant when none is named. Only a folder can start several services."""
    return "folder" if isinstance(setup, ServicesSetup) else "native"


def usual_export_label(whole: AnySetup) -> str:
    return "Export deployment" if isinstance(whole, ServicesSetup) else whole.kind.export_label


def options_to_ask(export: Export, setup: AnySetup, chosen: ExportOptions = NO_OPTIONS) -> set[str]:
    """Returns the fields of `ExportOptions` that matter for this set-up, given those chosen so far."""
    return useful_options(setup, chosen).intersection(export.options)


def written_sentence(exported: Exported) -> str:
    paths = [path.absolute() for path in exported.paths]
    folder = Path(os.path.commonpath([path.parent for path in paths]))
    names = dict.fromkeys(path.relative_to(folder).parts[0] for path in paths)
    return f"Wrote {', '.join(names)} in {folder}."


def export_summary(export: Export, setup: AnySetup, target: Path, exported: Exported) -> str:
    """Returns what to tell the user after an export: what was written, and what to do with it."""
    paths = exported.paths
    sentences = [written_sentence(exported)]
    if any(step.command for step in exported.steps):
        lines = (line for step in exported.steps for line in (step.text, f"  {step.command}"))
        return "\n".join([*sentences, *filter(str.strip, lines)])
    sentences += (step.text for step in exported.steps)
    if isinstance(setup, Setup) and export.writes_engine_files and export.suffix(setup):
        stale_names = ", ".join(path.name for path in left_over(target, paths))
        if stale_names:
            sentences.append(f"Also there, from an earlier export: {stale_names}.")
    return " ".join(sentences)
