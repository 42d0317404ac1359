"""A project, worked out: its engine kind, its plan and its files. Quick enough for every slider step."""

from dataclasses import dataclass

from msgspec.structs import replace

from edge_tuner.app.edits import constants_of
from edge_tuner.app.sources import Host, Subject, is_attached
from edge_tuner.deploy.native import native_file
from edge_tuner.kinds.kind import EngineKind
from edge_tuner.kinds.stand_ins import Attached, Simulated
from edge_tuner.kinds.table import kind_named, planned_kind, real_kinds
from edge_tuner.planning.cores import usable_tiers
from edge_tuner.planning.inputs import PlanInputs
from edge_tuner.planning.planner import make_plan
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.plan import LaunchSpec, Plan
from edge_tuner.schema.project import AUTO, Project


@dataclass(frozen=True)
class Setup:
    project: Project
    host: Host
    subject: Subject
    kind: EngineKind  # what a run sends its requests to
    inputs: PlanInputs
    plan: Plan

    @property
    def hardware_class(self) -> str:
        return self.plan.device.hardware_class

    @property
    def download_bytes(self) -> int:
        """What a run would first have to fetch."""
        return (
            self.plan.model.file_bytes
            if self.kind is self.inputs.kind and not self.subject.weights_here
            else 0
        )

    def spec(self, index: int) -> LaunchSpec:
        return self.inputs.kind.render(self.plan, self.plan.engines[index])

    def specs(self) -> tuple[LaunchSpec, ...]:
        return tuple(self.spec(engine.index) for engine in self.plan.engines)

    def native_file(self, index: int) -> str:
        return native_file(self.plan, index, self.spec(index))


def set_up(project: Project, host: Host, subject: Subject) -> Setup:
    model, device = subject.model, subject.other_device or host.device
    kind = _choose_kind(project, host, subject)
    inputs = PlanInputs(
        device=device,
        model=model,
        kind=planned_kind(kind, model),
        constants=constants_of(project, device.hardware_class),
        tuning=project.tuning,
        # A file can ask for remote code. Only the user's own settings can grant it.
        trust_remote_code=project.trust_remote_code and model.location in host.settings.trusted_models,
    )
    return Setup(project, host, subject, kind, inputs, make_plan(inputs))


def retargeted(project: Project, host: Host, subject: Subject) -> Setup:
    """As `set_up`, after a change of device or model: what no longer applies gives way instead of failing."""
    if project.engine != AUTO and not kind_named(project.engine).serves(subject.model):
        project = replace(project, engine=real_kinds(subject.model)[0].name)
    tiers = usable_tiers(subject.other_device or host.device)
    if not {cpu for tier in tiers for core in tier.cores for cpu in core}.issuperset(project.tuning.cpus):
        project = replace(project, tuning=replace(project.tuning, cpus=()))
    return set_up(project, host, subject)


def _choose_kind(project: Project, host: Host, subject: Subject) -> EngineKind:
    model = subject.model
    if is_attached(project):
        return kind_named(Attached.name)
    if project.engine != AUTO:
        kind = kind_named(project.engine)
        if not kind.serves(model):
            raise BadInputError(
                f"{kind.label} does not serve {model.name}. Use the engine {real_kinds(model)[0].name}."
            )
        return kind
    usable = (
        kind for kind in real_kinds(model) if host.programs[kind.name].path and not kind.obstacle(host.device)
    )
    return (None if subject.other_device else next(usable, None)) or kind_named(Simulated.name)
