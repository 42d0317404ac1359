"""Turns a command's options into the set-up that they describe."""

import dataclasses
import os
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from edge_tuner.app.machines.hosts import host_for
from edge_tuner.app.machines.pool import allow_host
from edge_tuner.app.project.consent import Consent, allow, endpoint_consents, project_endpoints
from edge_tuner.app.project.edits import edited
from edge_tuner.app.project.example import on_installed_model
from edge_tuner.app.project.kind_choice import kind_of_image, without_foreign_image
from edge_tuner.app.project.models.exact_names import with_exact_model_name
from edge_tuner.app.project.power_modes import why_not_in_mode, without_foreign_mode
from edge_tuner.app.project.services.setup import AnySetup, about_service, set_up_services, with_read_files
from edge_tuner.app.project.setup import Setup, set_up, with_engine, with_listed_gpus
from edge_tuner.app.project.sources import Host, is_attached, read_other_device, resolve_project
from edge_tuner.app.project.task_defaults import usual_load
from edge_tuner.app.runs.repeats import restored_project
from edge_tuner.app.runs.served_models import with_served_task
from edge_tuner.app.runs.workloads import load_workload, require_source_here, with_named
from edge_tuner.cli.options import LoadOptions, PlanOptions, field_name, tunable_key
from edge_tuner.cli.output import reading_progress, tell
from edge_tuner.cli.sending import send_if_wanted
from edge_tuner.cli.service_options import (
    names_a_service,
    typed_by_service,
    with_typed_reservations,
    with_typed_services,
)
from edge_tuner.kinds.settings import find_tunable
from edge_tuner.kinds.table import ENGINE_LABELS, check_image, require_engine_name
from edge_tuner.results.folder import runs_folder
from edge_tuner.results.stored import find_run, is_run, runs_named
from edge_tuner.schema.errors import BadInputError, suggest
from edge_tuner.schema.plan.model import CHAT, ModelProfile
from edge_tuner.schema.project.assistant import with_turn_defaults
from edge_tuner.schema.project.load import Load
from edge_tuner.schema.project.project import AUTO, CONSTANTS, Project, Targets
from edge_tuner.schema.project.services import service_project, with_service_project
from edge_tuner.schema.project.tunables import PATH, Value, tunables_of
from edge_tuner.schema.run.endpoints import parse_endpoint
from edge_tuner.schema.run.running import Running
from edge_tuner.storage.chips import in_power_mode
from edge_tuner.storage.files.document import encoding_warnings
from edge_tuner.storage.projects import named_workloads, read_project, with_absolute_paths, with_usual_load
from edge_tuner.tasks.table import TASKS


def build_setup(
    plan: PlanOptions,
    load: LoadOptions | None = None,
    *,
    saving: bool = False,
    allow_off: bool = False,
    prepare: Callable[[Setup], Setup] = lambda setup: setup,
) -> AnySetup:
    """Returns the set-up that the options describe, on top of their project if they name one.

    `prepare` may ask an engine what it can do, before the class constants are applied. It is called for each
    service. `saving` says that the project will be stored, so the consents that were typed are stored too.
    With `allow_off`, a far device that cannot be reached is planned for as it was last read.
    """
    project = _starting_project(plan)
    project = replace(project, device=_with_plan_options(project, PlanOptions(device=plan.device)).device)
    _check_shared_options(project, plan, load)
    allow_host(plan.device or "")
    host = host_for(project.device, allow_off=allow_off)
    if host.off_note:
        tell(f"Note: {host.off_note}")
    project = _with_power_mode(project, plan, host)
    describe = partial(_described_setup, project, plan, load, saving=saving, prepare=prepare)
    setup = describe(host)
    # What works on a device that is off needs no model there, and so asks about none.
    was_sent = send_if_wanted(setup, was_told_to=plan.send, may_ask=not allow_off)
    return describe(setup.host) if was_sent else setup


def _with_power_mode(project: Project, plan: PlanOptions, host: Host) -> Project:
    """Returns the project in the typed mode. Its own mode stays, unless a typed device lacks that."""
    profile, _ = read_other_device(project.device)
    if plan.power_mode is not None:
        project = replace(project, power_mode=plan.power_mode.strip())
    elif plan.device is not None:
        project = without_foreign_mode(project, profile)
    if profile and project.power_mode:
        return replace(project, power_mode=in_power_mode(profile, project.power_mode).power_mode)
    if plan.power_mode and (reason := why_not_in_mode(host.device_now, project.power_mode)):
        raise BadInputError(reason)
    return project


def _described_setup(
    project: Project,
    plan: PlanOptions,
    load: LoadOptions | None,
    host: Host,
    *,
    saving: bool,
    prepare: Callable[[Setup], Setup],
) -> AnySetup:
    if not project.services:
        return _one_model_setup(project, plan, load, host, saving=saving, prepare=prepare)
    resolved = {}
    workloads = {}
    for name, options in _options_by_service(project, plan).items():
        alone = service_project(project, name)
        with about_service(name):
            setup = _one_model_setup(
                alone, options, load, host, saving=saving, prepare=prepare, in_pipeline=bool(project.pipeline)
            )
        host = setup.host
        resolved[name] = setup.resolved
        workloads[setup.task] = setup.project.workload
        project = with_service_project(project, name, replace(setup.project, workload=alone.workload))
    # Each task has defaults of its own for the load. A turn begins with the pipeline's first service.
    leading_task = resolved[project.pipeline[0]].model.task if project.pipeline else CHAT
    workload = workloads.get(leading_task) or next(iter(workloads.values()))
    return set_up_services(replace(project, workload=workload), host, resolved)


def _check_shared_options(project: Project, plan: PlanOptions, load: LoadOptions | None) -> None:
    """Reads the device and any workload file, and says how that was read.

    This comes before the services, so that none is blamed for a mistake and no engine is waited for in vain.
    """
    read_other_device(project.device)
    for_all = typed_values("--set", (text for text in plan.settings or () if not names_a_service(text)))
    if not load:
        return
    project, values = _with_load(project, load, from_file=plan.project is not None)
    require_source_here(project)
    if project.workload.source:
        of_load = {key: value for key, value in (values | for_all).items() if key in tunables_of(Load)}
        workload = load_workload(edited(project, "", **of_load).workload, on_progress=reading_progress())
        for remark in workload.remarks:
            tell(f"Note: {remark}.")


def _starting_project(plan: PlanOptions) -> Project:
    """Returns the project that was named, or a new one, with the typed services and reservations."""
    project = _read_project_or_run(plan.project) if plan.project else Project()
    project = with_typed_services(project, plan.service or (), plan.pipeline)
    return replace(
        project,
        reserved=with_typed_reservations(project.reserved, "--reserve", plan.reserve or ()),
        reserved_gpu=with_typed_reservations(project.reserved_gpu, "--reserve-gpu", plan.reserve_gpu or ()),
    )


def _options_by_service(project: Project, plan: PlanOptions) -> dict[str, PlanOptions]:
    """Returns the options as they would be typed for each service alone."""
    for key in ("model", "endpoint", "task", "image"):
        if getattr(plan, key) is not None:
            raise BadInputError(
                f"--{key} is for one model. For one of several services, use --set NAME.{key}=..."
            )
    by_service = typed_by_service(project, plan.service or (), plan.settings or ())
    return {name: dataclasses.replace(plan, **options) for name, options in by_service.items()}


def _one_model_setup(
    stored: Project,
    plan: PlanOptions,
    load: LoadOptions | None,
    host: Host,
    *,
    saving: bool,
    prepare: Callable[[Setup], Setup],
    in_pipeline: bool = False,
) -> Setup:
    has_project = plan.project is not None
    project = _with_plan_options(stored, plan)
    values = _flag_values(plan, "--engines", "--rules")
    if load:
        project, load_values = _with_load(project, load, from_file=has_project)
        values |= load_values
    values |= typed_values("--set", plan.settings or ())

    if project.task == AUTO and is_attached(project) and project.endpoints:
        project = _with_served_task(project, plan, host, is_run=load is not None)
    if not (has_project or plan.service) and plan.model is None:
        serves_speech = is_attached(project) and project.task not in (AUTO, CHAT)
        project = replace(project, model="") if serves_speech else on_installed_model(project, host)
    resolved = resolve_project(project, host.machine)
    if plan.model:
        project = with_exact_model_name(project, resolved)
    if stored.image and plan.image is None and (plan.model or plan.engine):
        project = without_foreign_image(project, host, resolved, kind_of_image(stored, host))
    model = resolved.model
    if plan.task and project.task not in (AUTO, model.task):
        raise BadInputError(f"The task of {model.name} is {model.task}. --task is for attached engines.")
    has_new_workload = bool(load and load.workload)
    workload = project.workload
    if not has_project:
        workload = TASKS[model.task].default_load(workload)
    elif (file := project_file(plan)) and not has_new_workload:
        workload = with_usual_load(workload, usual_load(model.task), file)
    if in_pipeline and (has_new_workload or not has_project):
        given = [*values, "concurrency"] if has_project else values  # A project keeps its number of users.
        workload = with_turn_defaults(workload, given, is_a_folder=os.path.isdir(workload.source))  # noqa: PTH112
    project = replace(project, workload=workload)
    host = allow(host, _typed_consents(plan, project, model, values), for_good=saving or has_project)

    # The engine and the tuning decide whether the GPU is used, and so whose constants are meant.
    constants = {key: values.pop(key) for key in CONSTANTS if key in values}
    setup = with_listed_gpus(with_read_files(prepare(set_up(edited(project, "", **values), host, resolved))))
    return set_up(edited(setup.project, setup.hardware_class, **constants), setup.host, setup.resolved)


def _with_served_task(project: Project, options: PlanOptions, host: Host, *, is_run: bool) -> Project:
    """Asks a server for its task only if requests are about to be made, and the user has agreed to it."""
    endpoint = project_endpoints(project, host.settings)[0]
    (consent,) = endpoint_consents([endpoint.url], project.device)
    is_allowed = options.endpoint or consent.given_in(host.settings)
    return with_served_task(project, host.machine, endpoint) if is_run and is_allowed else project


def _typed_consents(
    options: PlanOptions, project: Project, model: ModelProfile, values: dict[str, Value]
) -> list[Consent]:
    """Returns what the user has agreed to by typing it as an option."""
    consents = []
    if options.endpoint:
        consents += endpoint_consents(project.endpoints, project.device)
    if options.trust_remote_code:
        consents.append(Consent("models", model.location))
    consents.append(Consent("images", options.image or ""))
    consents.append(Consent("flags", str(values.get("extra_flags", ""))))
    return [consent for consent in consents if consent.value]


def project_file(options: PlanOptions) -> Path | None:
    """Returns the project file that was given, or None if there was none or it was a stored run."""
    return options.project if options.project and not _names_a_run(options.project) else None


def _names_a_run(path: Path) -> bool:
    if os.path.lexists(path):
        return is_run(path)
    return is_run(path) or is_run(runs_folder() / path.name) or bool(runs_named(str(path)))


def _read_project_or_run(path: Path) -> Project:
    if _names_a_run(path):
        return restored_project(find_run(str(path)))
    for warning in encoding_warnings(path):
        tell(f"Warning: {warning}")
    return read_project(path, ENGINE_LABELS)


def with_workload(project: Project, source: str) -> Project:
    """Returns the project with a bundled workload or a file. A file wins where both have the name."""
    if source in named_workloads() and not Path(source).is_file():
        return replace(project, workload=with_named(project.workload, source))
    return replace(project, workload=replace(project.workload, source=str(Path(source).absolute())))


def column_values(columns: Iterable[str] | None) -> dict[str, Value]:
    return {"columns": ", ".join(columns)} if columns else {}


def _with_plan_options(project: Project, options: PlanOptions) -> Project:
    """Returns the project with the options applied that are not tunables."""
    names = {"device": options.device, "model": options.model}
    typed = {field: name for field, name in names.items() if name is not None}
    # Only what was typed is relative to the current folder. The project's own names are relative to its file.
    absolute = with_absolute_paths(replace(Project(device=project.device), **typed), Path.cwd())
    project = replace(project, **{field: getattr(absolute, field) for field in typed})
    if options.engine is not None:
        engine = AUTO if options.engine == AUTO else require_engine_name(options.engine)
        project = with_engine(project, engine)
    if options.task is not None:
        project = replace(project, task=options.task.lower())
    if options.image is not None:
        project = replace(project, image=check_image(options.image) if options.image else "")
    if options.endpoint and options.engine == Running.SIMULATED.value:
        raise BadInputError("Give --engine simulated or --endpoint, not both.")
    if options.endpoint:
        project = replace(
            project, engine=Running.ATTACHED.value, endpoints=tuple(map(parse_endpoint, options.endpoint))
        )
    return replace(project, trust_remote_code=project.trust_remote_code or options.trust_remote_code)


def _with_load(
    project: Project, options: LoadOptions, *, from_file: bool
) -> tuple[Project, dict[str, Value]]:
    """Returns the project with the workload that the options choose, and the tunables that they set."""
    synthetic = _flag_values(options, "--requests", "--input-tokens", "--output-tokens", "--arrival")
    values = synthetic | _flag_values(
        options, "--rate", "--concurrency", "--speed", "--warmup", "--seed", "--duration", "--max-requests"
    )
    if "rate" in values and "concurrency" in values:
        raise BadInputError("Give --rate or --concurrency, not both.")
    if options.workload is not None:
        project = with_workload(project, options.workload)
        if project.workload.source:
            _refuse_synthetic_flags(options)
    elif synthetic:
        project = replace(project, workload=replace(project.workload, source=""))
    values |= column_values(options.column)
    if "concurrency" in values:
        values["mode"] = "concurrency"
    elif "rate" in values:
        values["mode"] = "trace"
        if project.workload.source:
            values["trace_rate"] = values.pop("rate")
    if not from_file and (values.get("duration_s") or values.get("max_requests")):
        values.setdefault("requests", 0)  # The default count would end the run before that limit.
    return project, values | _target_values(options.target or ())


def _refuse_synthetic_flags(options: LoadOptions) -> None:
    """--arrival and --output-tokens are let through, since a file may lack times and reply lengths."""
    for flag in ("--requests", "--input-tokens"):
        if getattr(options, field_name(flag)) is not None:
            raise BadInputError(
                f"{flag} is for synthetic load, not for a file. --max-requests limits a trace."
            )


def _target_values(texts: Sequence[str]) -> dict[str, Value]:
    targets = tunables_of(Targets)
    for text in texts:
        key = text.partition("=")[0].strip()
        if key not in targets:
            raise BadInputError(f"--target {text}: there is no target {key!r}. {suggest(key, targets)}")
    return typed_values("--target", texts)


def _flag_values(options: PlanOptions | LoadOptions, *flags: str) -> dict[str, Value]:
    """Returns the parsed value of each of these flags that was given, by the key of its tunable."""
    values = {}
    for flag in flags:
        text = getattr(options, field_name(flag))
        if text is not None:
            key = tunable_key(flag)
            values[key] = _parse(flag, key, text)
    return values


def typed_values(flag: str, texts: Iterable[str]) -> dict[str, Value]:
    """Returns the tunables of KEY=VALUE texts. `flag` is the option that an error names."""
    values = {}
    for text in texts:
        key, equals, value = text.partition("=")
        if not equals:
            raise BadInputError(f"{flag} takes KEY=VALUE, not {text!r}.")
        values[key.strip()] = _parse(flag, key.strip(), value)
    return values


def _parse(flag: str, key: str, text: str) -> Value:
    if "." in key:
        raise BadInputError(f"{flag} {key}: NAME.KEY is for a project with services, and this has one model.")
    try:
        tunable = find_tunable(key)
        value = tunable.parse(text)
    except BadInputError as error:
        raise BadInputError(f"{flag}: {error}") from None
    if value and tunable.unit == PATH:
        return str(Path(str(value)).absolute())
    return value
