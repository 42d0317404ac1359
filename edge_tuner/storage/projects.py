"""Project files. Paths are absolute in memory, and relative on disk when they lie beside the file."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from edge_tuner.schema.errors import BadInputError, suggest
from edge_tuner.schema.project.assistant import with_turn_defaults
from edge_tuner.schema.project.class_table import HARDWARE_CLASSES, HEADROOM, ClassConstants
from edge_tuner.schema.project.load import Load
from edge_tuner.schema.project.project import AUTO, SECTIONS, THIS_MACHINE, Project, Service, Targets, is_far
from edge_tuner.schema.project.reserved import parse_reservation
from edge_tuner.schema.project.services import (
    check_service_name,
    merged_tables,
    parse_pipeline,
    service_of,
    with_pipeline,
    with_services,
)
from edge_tuner.schema.project.tunables import Scalar, parse_value
from edge_tuner.schema.run.endpoints import parse_endpoint
from edge_tuner.storage.files.atomic import check_target
from edge_tuner.storage.files.document import (
    FORMAT,
    SERVICES_FORMAT,
    Document,
    as_key,
    parse_document,
    read_bundled_document,
    read_document,
    read_document_text,
)
from edge_tuner.storage.files.saving import UneditableError, save_in_place, without_defaults
from edge_tuner.storage.places import bundled

_OF_ONE_MODEL = ("model", "task", "image", "endpoints")
_PLAIN = ("device", "power_mode", *_OF_ONE_MODEL, "engine", "simulates", "trust_remote_code")
_RESERVED = ("reserved", "reserved_gpu")
_USUAL_LOAD = Load()
_NEW_FILE = f"format: {FORMAT}\n"

_OneModel = TypeVar("_OneModel", Project, Service)

PROJECT_SUFFIXES = (".edgetuner", ".yaml", ".yml")  # a new project gets the first


def read_project(path: Path, engines: Collection[str] = ()) -> Project:
    """`engines` are the kinds that the file may name, if that is to be checked."""
    document = read_document(path, SERVICES_FORMAT)
    for key in _OF_ONE_MODEL:
        if document.data.get("services") and document.data.get(key):
            raise document.error(
                (key,), f"a project with services has no {key} of its own. Put it in a service."
            )
    return project_in(document, engines)


@cache
def named_workloads() -> Mapping[str, Load]:
    paths = sorted(bundled("profiles/workloads").glob("*.yaml"))
    return {path.stem: Load(**read_section(read_bundled_document(path), Load, "workload")) for path in paths}


def project_in(document: Document, engines: Collection[str]) -> Project:
    base = document.path.absolute().parent
    _refuse_unknown_keys(document, (), "a project", ("format", *Project.__struct_fields__))
    project = _read_over(Project(), document, (), engines)
    if name := _named_workload_in(document):
        own = read_section(document, Load, "workload") | {"source": ""}
        project = replace(project, workload=replace(named_workloads()[name], **own))
    project = replace(project, **{key: _reserved_memory(document, key) for key in _RESERVED})
    if services := _services(document, project, engines):
        project = with_services(project, services)
    with _at(document, "pipeline"):
        project = with_pipeline(project, _pipeline(document))
    project = with_absolute_paths(project, base)
    if project.pipeline:
        given = read_section(document, Load, "workload")
        is_a_folder = os.path.isdir(project.workload.source)  # noqa: PTH112 (pathlib may raise)
        project = replace(
            project, workload=with_turn_defaults(project.workload, given, is_a_folder=is_a_folder)
        )
    return project


def _services(document: Document, top: Project, engines: Collection[str]) -> dict[str, Service]:
    """A setting at the top of the file is the default of every service."""
    _mapping(document, ("services",))  # This checks the shape. The names are wanted as they were typed.
    services: dict[str, Service] = {}
    for name in document.data.get("services") or ():
        keys = ("services", as_key(name))
        with _at(document, *keys):
            check_service_name(name, services)
        _refuse_unknown_keys(document, keys, "a service", Service.__struct_fields__)
        if not _mapping(document, keys).get("model"):
            raise document.error(keys, f"the service {name} names no model.")
        own = _read_over(top, document, keys, engines)
        for hardware_class, constants in read_class_table(document, *keys, "class_table").items():
            if HEADROOM in constants:
                message = (
                    f"all services share one {HEADROOM}, so it belongs in the project's own class_table."
                )
                raise document.error((*keys, "class_table", hardware_class, HEADROOM), message)
        services[name] = service_of(own)
    return services


def _read_over(base: Project, document: Document, keys: tuple[str, ...], engines: Collection[str]) -> Project:
    """Returns `base` with the settings that the file has under `keys`: at its top, or in one service."""
    given = _mapping(document, keys)
    plain = {key: given[key] for key in _PLAIN if given.get(key) is not None}
    converted = document.convert(Project, plain, under=keys)
    project = replace(base, **{key: getattr(converted, key) for key in plain})
    project = replace(
        project, engine=project.engine.lower(), task=project.task.lower(), simulates=project.simulates.lower()
    )
    if engines and project.engine not in (AUTO, *engines):
        hint = suggest(project.engine, engines)
        raise document.error((*keys, "engine"), f"there is no engine {project.engine!r}. {hint}")
    with _at(document, *keys, "endpoints"):
        for url in project.endpoints:
            parse_endpoint(url)
    sections = {
        name: replace(getattr(base, name), **read_section(document, section, *keys, name))
        for name, section in SECTIONS.items()
    }
    return replace(
        project,
        class_table=merged_tables(base.class_table, read_class_table(document, *keys, "class_table")),
        engine_settings=base.engine_settings | _engine_settings(document, *keys, "engine_settings"),
        **sections,
    )


@contextmanager
def _at(document: Document, *keys: str) -> Iterator[None]:
    """Adds the file and the line of these keys to any complaint about the input."""
    try:
        yield
    except BadInputError as error:
        raise document.error(keys, error) from None


def _refuse_unknown_keys(document: Document, keys: tuple[str, ...], what: str, known: Sequence[str]) -> None:
    for key in _mapping(document, keys):
        if key not in known:
            hint = "It belongs at the top of the file." if key in Project.__struct_fields__ else ""
            raise document.error(
                (*keys, key), f"{what} has no key {key!r}. {hint or suggest(str(key), known)}"
            )


def _pipeline(document: Document) -> list[str]:
    names = document.data.get("pipeline") or []
    if isinstance(names, str):
        return parse_pipeline(names)
    if not isinstance(names, list):
        raise BadInputError("pipeline must be a list of services, such as [stt, llm, tts].")
    return [str(name) for name in names]


def _reserved_memory(document: Document, key: str) -> dict[str, int]:
    _mapping(document, (key,))
    sizes = {}
    for name, raw in (document.data.get(key) or {}).items():
        with _at(document, key, str(name)):
            sizes[str(name)] = parse_reservation(str(name), document.as_typed((key, str(name)), raw))
    return sizes


def _engine_settings(document: Document, *keys: str) -> dict[str, Scalar]:
    """The kinds declare these, and so they are checked later, when the project is planned."""
    settings = {}
    for key, raw in _mapping(document, keys).items():
        value = document.as_typed((*keys, key), raw)
        if not isinstance(value, Scalar):
            raise document.error((*keys, key), f"{key} must have one plain value.")
        settings[key] = value
    return settings


def read_class_table(document: Document, *keys: str) -> dict[str, dict[str, float]]:
    table = {}
    for name in _mapping(document, keys):
        if name not in HARDWARE_CLASSES:
            hint = suggest(str(name), HARDWARE_CLASSES)
            raise document.error((*keys, name), f"there is no hardware class {name!r}. {hint}")
        table[name] = read_section(document, ClassConstants, *keys, name)
    return table


def read_section(document: Document, section: type, *keys: str) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, raw in _mapping(document, keys).items():
        with _at(document, *keys, key):
            values[key] = parse_value(section, key, document.as_typed((*keys, key), raw))
    return values


def _mapping(document: Document, keys: tuple[str, ...]) -> dict[Any, Any]:
    found = document.data
    for key in keys:
        found = {} if found.get(key) is None else found[key]
        if not isinstance(found, dict):
            raise document.error(keys, f"{key} must hold lines of the form key: value.")
        found = {as_key(name): value for name, value in found.items()}
    return found


def with_absolute_paths(project: Project, base: Path) -> Project:
    def absolute(reference: str, bundled_in: str) -> str:
        path = base / os.path.expanduser(reference)  # noqa: PTH111 (pathlib raises for an unknown user)
        # A folder that only shares a bundled name, such as an export's, does not hide that profile.
        names = {each.stem for each in bundled(f"profiles/{bundled_in}").iterdir()}
        marker = path / "config.json" if reference.lower() in names else path
        is_path = not bundled_in or reference.startswith((".", "~")) or os.path.exists(marker)  # noqa: PTH110
        if _is_left_to_device(project, bundled_in, reference, path):
            return reference
        return os.path.normpath(path) if reference and is_path else reference

    return _with_paths(project, absolute)


def _is_left_to_device(project: Project, bundled_in: str, reference: str, path_here: Path) -> bool:
    """A far device reads a model's path in its own way, unless that plainly means a file of this computer."""
    is_far_model = is_far(project.device) and bundled_in == "models"
    return is_far_model and (reference.startswith("~") or not os.path.exists(path_here))  # noqa: PTH110


def _with_paths(project: Project, changed: Callable[[str, str], str]) -> Project:
    """`changed` is given each name of a file, and the bundled profiles that it may name instead."""

    def with_model_paths(owner: _OneModel) -> _OneModel:
        speech = replace(owner.speech, ref_audio=changed(owner.speech.ref_audio, ""))
        tuning = replace(owner.tuning, draft_model=changed(owner.tuning.draft_model, "models"))
        return replace(owner, model=changed(owner.model, "models"), speech=speech, tuning=tuning)

    is_a_machine = project.device == THIS_MACHINE or is_far(project.device)
    return replace(
        project if project.services else with_model_paths(project),
        device=project.device if is_a_machine else changed(project.device, "devices"),
        workload=replace(project.workload, source=changed(project.workload.source, "")),
        services={name: with_model_paths(service) for name, service in project.services.items()},
    )


def with_usual_load(load: Load, usual: Load, path: Path) -> Load:
    """Returns a load that was read from a project, with `usual` for the settings that the file leaves out."""
    # A pipe cannot be read again.
    return _over_usual(load, usual, read_document(path, SERVICES_FORMAT)) if path.is_file() else load


def _over_usual(load: Load, usual: Load, document: Document) -> Load:
    own = read_section(document, Load, "workload")
    if load.source or own.get("source"):
        return load
    return replace(usual, **{key: getattr(load, key) for key in (*own, *without_defaults(load))})


def write_project(
    project: Project, path: Path, *, opened_from: Path | None = None, usual: Load = _USUAL_LOAD
) -> None:
    """Saves what differs from the defaults, by editing the project that is at the path.

    A new file starts as a copy of `opened_from`, and so has its comments. `usual` has the defaults of the
    workload, which depend on the task.
    """
    check_target(path)
    text = _text_to_edit(path) or _text_to_copy(opened_from, path) or _NEW_FILE
    before = parse_document(path, text, SERVICES_FORMAT)
    stored = _with_relative_paths(project, path)
    # The file goes on naming a bundled workload for as long as that is the shorter way to say it.
    names = ("", "" if stored.workload.source else _named_workload_in(before))
    wanted = min((_choices(stored, name, usual) for name in names), key=lambda way: len(way["workload"]))
    in_full = msgspec.to_builtins(stored)
    cleared = _keys_to_clear(before, project)
    for key in cleared - {"class_table"}:
        del in_full[key]

    def read(changed: str) -> dict[str, Any]:
        document = parse_document(path, changed, SERVICES_FORMAT)
        meant = _with_relative_paths(project_in(document, ()), path)
        meant = replace(meant, workload=_over_usual(meant.workload, usual, document))
        found = _choices(meant, _named_workload_in(document), usual)
        if project.pipeline and not meant.pipeline:  # It brings defaults of its own, so it is written first.
            found["workload"] = wanted["workload"]
        found["format"] = int(float(document.data.get("format") or FORMAT))
        at_top = {key: document.data[key] for key in cleared if key in document.data}
        if "class_table" in at_top:
            at_top["class_table"] = read_class_table(document, "class_table")
        return found | {key: value for key, value in at_top.items() if value}

    try:
        save_in_place(path, text, read, wanted, in_full)
    except UneditableError:
        if path.exists() or not opened_from:
            raise
        write_project(project, path, usual=usual)  # A copy can do without the original's layout.


def _text_to_edit(path: Path) -> str:
    """Returns the text of the project at a path. One with a mistake is refused, so as not to lose it."""
    exists = os.path.isfile(path)  # noqa: PTH113 (pathlib raises for a long name)
    text = read_document_text(path) if exists else ""
    if all(line.lstrip().startswith("#") for line in text.splitlines() if line.strip()):
        return f"{text.rstrip()}\n{_NEW_FILE}" if text.strip() else ""
    try:
        project_in(parse_document(path, text, SERVICES_FORMAT), ())
    except BadInputError as error:
        raise BadInputError(f"{error} The file was left as it is: mend it, or save to another.") from None
    return text


def _text_to_copy(source: Path | None, path: Path) -> str:
    with suppress(BadInputError):  # It may have been changed or removed since it was opened.
        if source and source.is_file():
            text = read_document_text(source)
            project_in(parse_document(path, text, SERVICES_FORMAT), ())
            return text
    return ""


def _with_relative_paths(project: Project, path: Path) -> Project:
    base = Path(os.path.normpath(path.absolute().parent))

    def relative(reference: str, bundled_in: str) -> str:
        if _is_left_to_device(project, bundled_in, reference, Path(reference)):
            return reference
        inside = Path(reference).is_relative_to(base)
        return f"./{Path(reference).relative_to(base).as_posix()}" if inside else reference

    return _with_paths(project, relative)


def _choices(project: Project, workload_name: str, usual: Load) -> dict[str, Any]:
    """Returns what a file must say of a project, if its workload starts from the bundled one of this name.

    It has the oldest format that can hold that.
    """
    if not project.services:
        targets = replace(project.targets, voice_to_voice_ms=Targets().voice_to_voice_ms)
        project = replace(project, sharing=Project().sharing, assistant=Project().assistant, targets=targets)
    is_newer = project.services or project.reserved or project.reserved_gpu or project.power_mode
    choices = {"format": SERVICES_FORMAT if is_newer else FORMAT, **without_defaults(project)}
    if workload_name:
        own = without_defaults(project.workload, named_workloads()[workload_name])
        choices["workload"] = {"source": workload_name, **own}
    else:
        choices["workload"] = without_defaults(project.workload, None if project.workload.source else usual)
    return choices


def _keys_to_clear(before: Document, project: Project) -> set[str]:
    """Returns the keys that must go from the top of a file, where every service would inherit them.

    Those of a file that had services stay, unless a service has dropped one that it cannot override.
    """
    if not project.services:
        return set()
    if not before.data.get("services"):
        return set(Service.__struct_fields__) - {"targets"}
    top = _read_over(Project(), before, (), ())
    cleared = set(_OF_ONE_MODEL)
    for service in project.services.values():
        if not top.engine_settings.keys() <= service.engine_settings.keys():
            cleared.add("engine_settings")
        for name, constants in top.class_table.items():
            if not constants.keys() <= {HEADROOM, *service.class_table.get(name, {})}:
                cleared.add("class_table")
    return cleared


def _named_workload_in(document: Document) -> str:
    """Returns the bundled workload that a project names, or an empty string. A file of that name wins."""
    name: str = read_section(document, Load, "workload").get("source", "")
    is_named = name and name in named_workloads() and not (document.path.parent / name).is_file()
    return name if is_named else ""
