"""Works a project out into its engine kind and its plan. This is quick enough for every step of a slider."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from edge_tuner.app.device.doctor import inspect_engines
from edge_tuner.app.project.consent import Consent, project_consents
from edge_tuner.app.project.edits import constants_of, is_edited
from edge_tuner.app.project.kind_choice import (
    choose_kind,
    project_installation,
    serving_kinds,
    without_foreign_image,
)
from edge_tuner.app.project.models.extra_files import UNREAD, read_named_files, with_known_files
from edge_tuner.app.project.models.learned_memory import measurement_key
from edge_tuner.app.project.power_modes import device_in_mode, mode_warnings, without_foreign_mode
from edge_tuner.app.project.sources import Host, ResolvedProject
from edge_tuner.app.project.speculation import speculation_flags, with_speculation_checked
from edge_tuner.deploy.native import native_file
from edge_tuner.kinds.extra_flags import parse_extra_flags
from edge_tuner.kinds.installation import Installation
from edge_tuner.kinds.kind import Kind
from edge_tuner.kinds.settings import engine_settings, own_tunables
from edge_tuner.kinds.table import (
    ENGINE_LABELS,
    KINDS,
    image_problem,
)
from edge_tuner.planning.cores import choose_cores, usable_cores
from edge_tuner.planning.engine_gpus import possible_backends
from edge_tuner.planning.gpu_warnings import gpu_warnings
from edge_tuner.planning.gpus import planned_device, reachable_device
from edge_tuner.planning.planner import make_plan
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.plan.device import DeviceProfile
from edge_tuner.schema.plan.extra_file import NamedFiles
from edge_tuner.schema.plan.gpu_backends import BACKENDS
from edge_tuner.schema.plan.plan import LaunchSpec, Plan
from edge_tuner.schema.project.class_table import HEADROOM
from edge_tuner.schema.project.project import AUTO, Project
from edge_tuner.schema.run.running import Running, engine_name
from edge_tuner.schema.worker_messages import ONLY_SERVICE
from edge_tuner.sizing.inputs import PlanInputs
from edge_tuner.sizing.memory_use import MemoryUse, reserved_use
from edge_tuner.storage.migrations import upgraded_runtime_keys


@dataclasses.dataclass(frozen=True)
class Setup:
    """A project with all that follows from it: the kind of engine, how that is run, and the plan.

    `set_up` makes a new one after every edit. The window and the commands show it, and turn it into an
    order for the worker or into an export. It holds no process and no open file.
    """

    project: Project
    host: Host
    resolved: ResolvedProject
    kind: Kind  # what is planned for and exported, however it is run
    running: Running
    installation: Installation  # of the kind that is planned for
    missing_consents: tuple[Consent, ...]  # what the project asks for and the user has not agreed to
    inputs: PlanInputs
    plan: Plan

    @property
    def services(self) -> Mapping[str, "Setup"]:
        """One model is the case of one service, whose name is empty."""
        return {ONLY_SERVICE: self}

    @property
    def whole_device(self) -> DeviceProfile:
        """The device in its power mode, with GPUs that the plan does not use."""
        return device_in_mode(self.project, self.host, self.resolved)

    @property
    def hardware_class(self) -> str:
        return self.plan.device.hardware_class

    @property
    def fits(self) -> bool:
        return self.plan.fits

    @property
    def simulated(self) -> bool:
        return self.running is Running.SIMULATED

    @property
    def attached(self) -> bool:
        return self.running is Running.ATTACHED

    @property
    def engine_name(self) -> str:
        return engine_name(self.kind.name, self.running)

    @property
    def engine_label(self) -> str:
        return ENGINE_LABELS[self.engine_name]

    @property
    def task(self) -> str:
        return self.plan.model.task

    @property
    def starts_real_engines(self) -> bool:
        """Whether a run would start engines on the host's machine."""
        return self.running is Running.STARTED and not self.resolved.other_device

    @property
    def needs_inspection(self) -> bool:
        """Whether a run would start an engine that has not yet been asked what it can do."""
        if self.missing_consents or self.host.off_note or self.installation.key in self.host.reports:
            return False
        return self.starts_real_engines and bool(self.installation.program)

    @property
    def has_unread_files(self) -> bool:
        """Whether the extra flags name a file that the plan cannot count until `with_read_files`."""
        return UNREAD in self.inputs.extra_files.values()

    @property
    def lacks_named_files(self) -> bool:
        """Whether a file that the extra flags name is unread, missing or damaged, which reading may mend."""
        return any(file.problem for file in self.inputs.extra_files.values())

    @property
    def weights_here(self) -> bool:
        return self.resolved.has_weights_of(self.plan.model)

    @property
    def download_bytes(self) -> int:
        """The size of the weights that a run would first have to fetch."""
        must_download = self.starts_real_engines and not (self.weights_here or self.resolved.unsent_model)
        return self.plan.model.file_bytes if must_download else 0

    def spec(self, index: int) -> LaunchSpec:
        return self.kind.render(self.plan, self.plan.engines[index])

    def specs(self) -> tuple[LaunchSpec, ...]:
        return tuple(self.spec(engine.index) for engine in self.plan.engines)

    def native_file(self, index: int) -> str:
        """Asks no machine, so a far container's mounts may lack links that an export follows."""
        return native_file(self.plan, index, self.spec(index), read_disk=self.host.machine.is_local)


class Draft(NamedTuple):
    """A set-up that lacks only its plan. With several services, the allocator narrows its inputs first."""

    project: Project
    host: Host
    resolved: ResolvedProject
    kind: Kind
    running: Running
    installation: Installation
    missing_consents: tuple[Consent, ...]
    inputs: PlanInputs


def set_up(project: Project, host: Host, resolved: ResolvedProject, *, brief: bool = False) -> Setup:
    """Plans a project, and asks nothing of the machine. It raises BadInputError for a contradiction."""
    return planned_setup(draft_setup(project, host, resolved), brief=brief)


def draft_setup(project: Project, host: Host, resolved: ResolvedProject) -> Draft:
    if project.services:
        raise BadInputError("This takes a project with one model, and not one with several services.")
    kind, running = choose_kind(project, host, resolved)
    if project.image and (problem := image_problem(kind, project.image)):
        raise BadInputError(problem)
    installation = project_installation(project, host, kind)
    # A file can only ask for these. The user's own settings grant them.
    consents = project_consents(project, resolved.model)
    missing_consents = tuple(consent for consent in consents if not consent.given_in(host.settings))
    inputs = _plan_inputs(project, host, resolved, installation, missing_consents)
    choose_cores(inputs.device, inputs.tuning, len(inputs.model.stages))  # This refuses CPUs that it lacks.
    return Draft(project, host, resolved, kind, running, installation, missing_consents, inputs)


def planned_setup(draft: Draft, *, brief: bool = False) -> Setup:
    """`brief` is as for `make_plan`."""
    kind = draft.kind
    inputs = draft.inputs
    plan = make_plan(kind, inputs, brief=brief)
    why_no_flags = kind.why_unused("extra_flags", inputs.device)
    if why_no_flags and inputs.tuning.extra_flags:
        plan = replace(plan, warnings=(*plan.warnings, f"The extra flags are left out. {why_no_flags}"))
    plan = with_speculation_checked(plan, kind, inputs, is_for_a_profile=bool(draft.resolved.other_device))
    if brief:
        return Setup(*draft, plan)
    whole_device = device_in_mode(draft.project, draft.host, draft.resolved)
    about_mode = mode_warnings(draft.project, whole_device, is_profile=bool(draft.resolved.other_device))
    about_gpus = gpu_warnings(whole_device, kind, inputs.report, inputs.tuning, inputs.image)
    plan = replace(plan, warnings=(*draft.resolved.device_warnings, *about_mode, *about_gpus, *plan.warnings))
    return Setup(*draft, plan)


def reserved_memory(project: Project, whole_device: DeviceProfile) -> MemoryUse:
    return reserved_use(whole_device, sum(project.reserved.values()), sum(project.reserved_gpu.values()))


def _plan_inputs(
    project: Project,
    host: Host,
    resolved: ResolvedProject,
    installation: Installation,
    missing_consents: Sequence[Consent],
) -> PlanInputs:
    """Returns what the planner is given. Whatever the user has not agreed to is left out."""
    kind = installation.kind
    if resolved.other_device:  # What is installed and measured here says nothing about another device.
        image = project.image
        report = kind.assumed_report(resolved.other_device, image)
        measurements = {}
    else:
        image = installation.image
        report = host.reports.get(installation.key) or kind.assumed_report(host.device, image)
        measurements = host.measurements
    withheld = {consent.topic for consent in missing_consents}
    allowed_image = "" if "images" in withheld else image
    reachable = reachable_device(device_in_mode(project, host, resolved), allowed_image)
    device = planned_device(reachable, kind, report, project.tuning)
    model = kind.as_loaded(resolved.model)
    users_flags = _allowed_flags(project, kind, device, missing_consents)
    own_flags = speculation_flags(project, kind, model, report, users_flags)
    settings = engine_settings(project)
    extra = with_known_files(kind, (*own_flags, *users_flags), resolved, host.machine)
    is_always_fitted = bool(kind.why_unused_with("rules", device, model))
    learned = measurements.get(measurement_key(device, kind.name, report.version, image, model), {})
    return PlanInputs(
        device=device,
        model=model,
        constants=constants_of(project, device.hardware_class),
        tuning=replace(project.tuning, rules="fit") if is_always_fitted else project.tuning,
        engine_settings={key: settings[key] for key in own_tunables(kind)},
        set_aside=reserved_memory(project, resolved.other_device or host.device),
        headroom_is_binding=is_edited(project, device.hardware_class, HEADROOM),
        guardian_floor_bytes=0 if resolved.other_device else host.settings.memory_floor_bytes,
        report=report,
        learned=upgraded_runtime_keys(learned, resolved.model),
        trust_remote_code=project.trust_remote_code and "models" not in withheld,
        image=allowed_image,
        extra_flags=extra.flags,
        speculation_words=len(own_flags),
        extra_files=extra.files,
    )


def _allowed_flags(
    project: Project, kind: Kind, device: DeviceProfile, missing_consents: Sequence[Consent]
) -> tuple[str, ...]:
    """Flags that lack consent are still checked, and then left out."""
    if kind.why_unused("extra_flags", device):
        return ()
    flags = parse_extra_flags(project.tuning.extra_flags, kind, device.host_os)
    return () if any(consent.topic == "flags" for consent in missing_consents) else flags


def read_files_of(setup: Setup) -> NamedFiles:
    """Reads a set-up's draft model, and the files of its extra flags. With none, it asks no machine."""
    inputs = setup.inputs
    users_flags = _allowed_flags(setup.project, setup.kind, inputs.device, setup.missing_consents)
    own_flags = speculation_flags(setup.project, setup.kind, inputs.model, inputs.report, users_flags)
    flags = (*own_flags, *users_flags)
    return read_named_files(setup.kind, flags, setup.project.model, setup.resolved.model, setup.host.machine)


def with_inspected_engine(setup: Setup) -> Setup:
    """Asks the engine what it can do, unless that is known, and returns the set-up planned with the answer.

    An engine that was found broken is asked again. Asking takes seconds.
    """
    was_broken = (
        setup.starts_real_engines and bool(setup.inputs.report.problem) and not setup.missing_consents
    )
    if setup.host.off_note or not (setup.needs_inspection or was_broken):
        return setup
    host = inspect_engines(setup.host, [setup.installation], again=was_broken)
    return set_up(setup.project, host, setup.resolved)


def with_listed_gpus(setup: Setup) -> Setup:
    """Returns the set-up planned with its engine's own list of GPUs, where asking takes only a moment."""
    is_quick = setup.kind.lists_gpus and not setup.installation.image
    return with_inspected_engine(setup) if is_quick and setup.needs_inspection else setup


def set_up_after_change(
    project: Project, host: Host, resolved: ResolvedProject, earlier_kind: Kind | None = None
) -> Setup:
    """Plans a project after a change of device, model or engine. Settings that no longer apply are reset."""
    return set_up(project_after_change(project, host, resolved, earlier_kind), host, resolved)


def project_after_change(
    project: Project, host: Host, resolved: ResolvedProject, earlier_kind: Kind | None = None
) -> Project:
    best_kind = serving_kinds(resolved.model)[0]
    if project.engine in KINDS and not KINDS[project.engine].serves(resolved.model):
        project = replace(project, engine=best_kind.name)
    project = without_foreign_image(project, host, resolved, earlier_kind)

    project = without_foreign_mode(project, resolved.other_device)
    device = device_in_mode(project, host, resolved)
    tuning = project.tuning
    usable_cpus = {cpu for core in usable_cores(device) for cpu in core}
    if not usable_cpus.issuperset(tuning.cpus):
        tuning = replace(tuning, cpus=())
    gpu_indexes = {gpu.index for gpu in device.every_gpu}
    if not gpu_indexes.issuperset(tuning.gpus):
        tuning = replace(tuning, gpus=())
    if tuning.gpu_backend not in possible_backends(device, tuple(BACKENDS)):
        tuning = replace(tuning, gpu_backend=AUTO)
    return replace(project, tuning=tuning)


def with_engine(project: Project, engine: str) -> Project:
    """Returns the project on another engine. The simulated one imitates the kind that the project named."""
    if engine != Running.SIMULATED.value:
        return replace(project, engine=engine, simulates="")
    imitated = project.engine if project.engine in KINDS else project.simulates
    return replace(project, engine=engine, simulates=imitated)
