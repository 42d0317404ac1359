"""Works a project with several services out into a set-up for each. It is as pure as `set_up` is."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import TypeVar, cast

from msgspec.structs import replace

from edge_tuner.app.machines.hosts import host_for
from edge_tuner.app.project.consent import Consent
from edge_tuner.app.project.setup import (
    Setup,
    draft_setup,
    planned_setup,
    read_files_of,
    reserved_memory,
    set_up,
)
from edge_tuner.app.project.sources import (
    Host,
    ResolvedProject,
    is_attached,
    read_other_device,
    resolve_project,
)
from edge_tuner.machine.machine import Machine
from edge_tuner.pipeline.sentences import LONGEST_SENTENCE_CHARS
from edge_tuner.planning.sharing.allocator import Applicant, Share, allocate
from edge_tuner.planning.sharing.cores import core_sharing
from edge_tuner.planning.sharing.pools import SharedPool, shared_pools
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.plan.device import DeviceProfile
from edge_tuner.schema.plan.extra_file import NamedFiles
from edge_tuner.schema.plan.model import CHAT, SPEAK, TRANSCRIBE
from edge_tuner.schema.project.project import AUTO, Project
from edge_tuner.schema.project.services import service_project
from edge_tuner.schema.run.running import Running
from edge_tuner.schema.worker_messages import ONLY_SERVICE

TURN_TASKS = (TRANSCRIBE, CHAT, SPEAK)  # A pipeline has two or three of these, in this order.


@dataclasses.dataclass(frozen=True)
class ServicesSetup:
    """A project with several services, each planned inside the share of the device that it was given.

    `set_up_services` makes a new one after every edit. A service's `Setup` is an ordinary one, whose project
    is that of `service_project`. Planning that project again by itself would give it the whole device.
    """

    project: Project
    host: Host
    services: Mapping[str, Setup]
    shares: Mapping[str, Share]  # An attached service has none, since it is running already.

    @property
    def resolved(self) -> dict[str, ResolvedProject]:
        return {name: setup.resolved for name, setup in self.services.items()}

    @property
    def device(self) -> DeviceProfile:
        """The whole device, with GPUs that no service uses."""
        return next(iter(self.services.values())).whole_device

    @cached_property
    def pools(self) -> list[SharedPool]:
        """The memories that the services draw on. The first is the fullest, and decides the verdict."""
        plans = {name: self.services[name].plan for name in self.shares}
        return shared_pools(plans, reserved_memory(self.project, self.device))

    @property
    def fits(self) -> bool:
        return all(pool.fits for pool in self.pools)

    @property
    def tight(self) -> bool:
        return self.fits and any(pool.tightness for pool in self.pools)

    @property
    def predicted_bytes(self) -> int:
        """What all the services take of their pools."""
        return sum(self.services[name].plan.predicted_bytes for name in self.shares)

    @property
    def missing_consents(self) -> tuple[Consent, ...]:
        consents = (consent for setup in self.services.values() for consent in setup.missing_consents)
        return tuple(dict.fromkeys(consents))


AnySetup = Setup | ServicesSetup
_Form = TypeVar("_Form", bound=AnySetup)


def set_up_services(
    project: Project, host: Host, resolved: Mapping[str, ResolvedProject], *, brief: bool = False
) -> ServicesSetup:
    """Plans every service. It raises BadInputError if the project contradicts itself or its models."""
    _check_pipeline(project, resolved)
    drafts = {}
    for name in project.services:
        with about_service(name):
            drafts[name] = draft_setup(service_project(project, name), host, resolved[name])
    for name in project.pipeline:
        inputs = dataclasses.replace(drafts[name].inputs, longest_sentence_chars=LONGEST_SENTENCE_CHARS)
        drafts[name] = drafts[name]._replace(inputs=inputs)
    applicants = {
        name: Applicant(draft.kind, draft.inputs)
        for name, draft in drafts.items()
        if draft.running is not Running.ATTACHED
    }
    shares = allocate(applicants, core_sharing(project).value)
    services = {
        name: planned_setup(
            draft._replace(inputs=shares[name].inputs) if name in shares else draft, brief=brief
        )
        for name, draft in drafts.items()
    }
    return ServicesSetup(project, host, services, shares)


def resolve_services(project: Project, machine: Machine) -> dict[str, ResolvedProject]:
    """Reads the device and every service's model."""
    read_other_device(project.device)  # Otherwise the first service would take the blame for a bad device.
    resolved = {}
    for name in project.services:
        with about_service(name):
            resolved[name] = resolve_service(project, name, service_project(project, name), machine)
    return resolved


def resolve_service(project: Project, name: str, alone: Project, machine: Machine) -> ResolvedProject:
    """Reads what a service's own project names. An attached server may have its task from its place."""
    if is_attached(alone) and alone.task == AUTO:
        alone = replace(alone, task=task_by_place(project, name))
    return resolve_project(alone, machine)


def task_by_place(project: Project, name: str) -> str:
    """Returns the task that a service must have for its place in the pipeline, or `AUTO` if that is open."""
    is_whole = len(project.pipeline) == len(TURN_TASKS)
    return TURN_TASKS[project.pipeline.index(name)] if is_whole and name in project.pipeline else AUTO


def read_and_set_up(project: Project, host: Host) -> AnySetup:
    """Reads the device and the models of a project of either form, which may be slow, and plans it.

    `host` is the one at hand. A project that is for another machine gets that machine's.
    """
    host = host_for(project.device, host)
    if project.services:
        return with_read_files(set_up_services(project, host, resolve_services(project, host.machine)))
    return with_read_files(set_up(project, host, resolve_project(project, host.machine)))


def with_read_files(setup: _Form) -> _Form:
    """Returns the set-up planned with the files that its extra flags name, as the machine has them now."""
    return with_files(setup, read_files_by_service(setup))


def read_files_by_service(setup: AnySetup) -> dict[str, NamedFiles]:
    return {name: read_files_of(service) for name, service in setup.services.items()}


def with_files(setup: _Form, files: Mapping[str, NamedFiles]) -> _Form:
    """Returns the set-up planned with what `read_files_by_service` has read, or itself if nothing is new."""
    before = {name: service.resolved for name, service in setup.services.items()}
    after = {
        name: dataclasses.replace(resolved, named_files=files.get(name, resolved.named_files))
        for name, resolved in before.items()
    }
    if after == before:
        return setup
    if isinstance(setup, ServicesSetup):
        return cast(_Form, set_up_services(setup.project, setup.host, after))
    return cast(_Form, set_up(setup.project, setup.host, after[ONLY_SERVICE]))


def replanned(setup: ServicesSetup, project: Project) -> ServicesSetup:
    """Plans an edited project that still has the same device and models."""
    return set_up_services(project, setup.host, setup.resolved)


def planned_with(setup: AnySetup, project: Project) -> AnySetup:
    """Does what `replanned` does, for a project of either form."""
    if isinstance(setup, ServicesSetup):
        return replanned(setup, project)
    return set_up(project, setup.host, setup.resolved)


def with_each_engine_asked(setup: AnySetup, ask: Callable[[Setup], Setup]) -> AnySetup:
    """Returns the set-up planned with what `ask`, such as `with_inspected_engine`, learns of each engine."""
    if isinstance(setup, Setup):
        return ask(setup)
    for name in setup.services:
        host = ask(setup.services[name]).host
        if host is not setup.host:
            setup = set_up_services(setup.project, host, setup.resolved)
    return setup


@contextmanager
def about_service(name: str) -> Iterator[None]:
    """Names the service in any complaint about the input."""
    try:
        yield
    except BadInputError as error:
        raise BadInputError(f"Service {name}: {error}") from None


def _check_pipeline(project: Project, resolved: Mapping[str, ResolvedProject]) -> None:
    tasks = [resolved[name].model.task for name in project.pipeline]
    if tasks != [task for task in TURN_TASKS if task in tasks]:
        given = ", ".join(f"{name} ({task})" for name, task in zip(project.pipeline, tasks, strict=True))
        raise BadInputError(
            f"The pipeline is {given}. A turn can only pass through the tasks {', '.join(TURN_TASKS)}, "
            "in that order and once each."
        )
