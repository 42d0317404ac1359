"""The slow inputs of a plan, which are read once and then kept: the machine, the device and the model."""

import dataclasses
from contextlib import suppress
from dataclasses import dataclass

from msgspec.structs import asdict, replace

from edge_tuner.app.machines.memory import asked_or_recalled
from edge_tuner.app.project.models.far_models import find_far_model
from edge_tuner.kinds.installation import Installation
from edge_tuner.machine.local import LOCAL
from edge_tuner.machine.machine import Machine
from edge_tuner.machine.parts.engines import Survey
from edge_tuner.machine.parts.models import FoundModel
from edge_tuner.schema.errors import BadInputError, UnreachableError, suggest
from edge_tuner.schema.installs.receipts import Receipts
from edge_tuner.schema.plan.device import DeviceProfile
from edge_tuner.schema.plan.engine_report import EngineReport
from edge_tuner.schema.plan.extra_file import NamedFiles
from edge_tuner.schema.plan.model import ModelProfile
from edge_tuner.schema.plan.unsent import Unsent
from edge_tuner.schema.project.project import AUTO, THIS_MACHINE, Project, is_far
from edge_tuner.schema.run.running import Running
from edge_tuner.storage.devices import find_device, read_device_with_warnings
from edge_tuner.storage.learned import Measurements
from edge_tuner.storage.settings import MachineSettings, Settings, read_settings
from edge_tuner.tasks.table import TASKS


@dataclass(frozen=True)
class Host:
    """A machine as it was last read: its hardware, the user's settings, and its engines.

    `host_for` gets a project's, and every `Setup` is planned against one. It is a snapshot, because a live
    figure for free memory would flicker, and would count our own running engines against the plan.
    """

    machine: Machine
    device: DeviceProfile
    settings: Settings
    installations: dict[str, Installation]  # by engine kind
    reports: dict[str, EngineReport]  # by `Installation.key`
    measurements: Measurements  # the engines' own memory, as earlier runs showed it
    docker: tuple[str, str]  # its path, and where it was found or what is wrong
    receipts: Receipts  # what Edge Tuner has installed there
    variables: dict[str, str]  # by engine kind: the environment variable that names its program, if one does
    power_mode: str | None
    off_note: str = ""  # why all this is only the last reading of a far machine that cannot be reached

    @classmethod
    def of(cls, machine: Machine, survey: Survey, settings: Settings) -> "Host":
        """`settings` are the user's. The machine's own take the place of some of them."""
        facts = asdict(survey)
        facts["settings"] = survey.settings.applied_to(settings)
        return cls(machine, **facts)

    @property
    def survey(self) -> Survey:
        """All of it that is the machine's, which leaves out the user's keys and consents."""
        facts = {name: getattr(self, name) for name in Survey.__struct_fields__}
        facts["settings"] = MachineSettings.of(self.settings)
        return Survey(**facts)

    @property
    def device_now(self) -> DeviceProfile:
        """Its device in the power mode that was last read, which may be newer than the probe."""
        return replace(self.device, power_mode=self.power_mode) if self.power_mode else self.device

    @property
    def device_name(self) -> str:
        """The `device` of a project that is for this host's machine."""
        return self.machine.address or THIS_MACHINE

    def with_user_settings(self, settings: Settings) -> "Host":
        return dataclasses.replace(self, settings=MachineSettings.of(self.settings).applied_to(settings))


@dataclass(frozen=True)
class ResolvedProject:
    """What a project's names for a device and a model stand for.

    `resolve_project` reads it, which may ask Hugging Face or an engine. `set_up` reuses it until either
    name changes.
    """

    other_device: DeviceProfile | None  # None where the project is for its host's machine
    model: ModelProfile
    weights_here: bool
    device_warnings: tuple[str, ...] = ()  # about the file of the other device, or a far machine's model
    original_here: bool = False  # the weights of the model's `original_id`, which some kinds load instead
    stored_instead: tuple[str, ...] = ()  # what the named engine has in its store, if it cannot serve this
    named_files: NamedFiles = dataclasses.field(default_factory=NamedFiles)  # see `with_read_files`
    unsent_model: Unsent | None = None

    @property
    def unsent(self) -> tuple[Unsent, ...]:
        """What the plan has read on this computer, and a far machine must be sent before it can run."""
        return (*filter(None, [self.unsent_model]), *self.named_files.unsent)

    def has_weights_of(self, loaded: ModelProfile) -> bool:
        """Whether the model is on the machine in the form in which a kind loads it."""
        return self.weights_here if loaded.location == self.model.location else self.original_here

    def with_weights_of(self, loaded: ModelProfile) -> "ResolvedProject":
        if loaded.location == self.model.location:
            return dataclasses.replace(self, weights_here=True)
        return dataclasses.replace(self, original_here=True)


def read_host(
    machine: Machine, device: DeviceProfile | None = None, settings: Settings | None = None
) -> Host:
    """Probes a machine and finds its engines, in one call. What is given is not read again.

    `settings` are the user's, on this machine. A far machine's own take the place of some of them.
    """
    settings = settings or read_settings()
    survey = machine.engines.survey(device, MachineSettings.of(settings) if machine.is_local else None)
    return Host.of(machine, survey, settings)


def is_attached(project: Project) -> bool:
    return project.engine == Running.ATTACHED.value or (project.engine == AUTO and bool(project.endpoints))


def resolve_project(project: Project, machine: Machine) -> ResolvedProject:
    """`machine` is that of the project's host."""
    found = find_model(project, machine)
    device, warnings = read_other_device(project.device)
    return ResolvedProject(
        device,
        found.model,
        found.weights_here,
        (found.warning,) if found.warning else warnings,
        found.original_here,
        found.stored_instead,
        unsent_model=found.unsent,
    )


def read_other_device(device: str) -> tuple[DeviceProfile | None, tuple[str, ...]]:
    """Returns the profile that a project's `device` names, with its warnings. A machine has none."""
    if device == THIS_MACHINE or is_far(device):
        return None, ()
    return read_device_with_warnings(find_device(device))


def find_model(project: Project, machine: Machine) -> FoundModel:
    """Reads the project's model. A far machine that is off gives its last answer."""
    if project.task not in (AUTO, *TASKS):
        raise BadInputError(f"There is no task {project.task!r}. {suggest(project.task, TASKS)}")
    if not (is_attached(project) or project.model.strip()):
        raise BadInputError(f"No model is named. `edge-tuner models` lists those on {machine.label}.")
    question = f"model {project.model} {project.task if is_attached(project) else ''}"
    try:
        return asked_or_recalled(machine, question, FoundModel, lambda: _ask_for_model(project, machine))
    except UnreachableError as error:
        with suppress(BadInputError):  # A bundled model, or one of Hugging Face, is the same everywhere.
            return FoundModel(_ask_for_model(project, LOCAL).model)
        raise UnreachableError(
            f"{project.model} has not been read from {machine.label} yet. {error}"
        ) from None


def _ask_for_model(project: Project, machine: Machine) -> FoundModel:
    if is_attached(project):
        return machine.models.find_attached(project.model, project.task)
    if machine.is_local:
        return machine.models.find(project.model, project.engine)
    return find_far_model(machine, project.model, project.engine)
