"""A project of either form with one of its services selected, which is what the window has open."""

import dataclasses
from dataclasses import dataclass

from edge_tuner.app.project.edits import edited, with_default
from edge_tuner.app.project.services.setup import AnySetup, ServicesSetup, set_up_services
from edge_tuner.app.project.setup import Setup, project_after_change, set_up, set_up_after_change
from edge_tuner.app.project.sources import Host, ResolvedProject
from edge_tuner.kinds.kind import Kind
from edge_tuner.schema.plan.model import CHAT, ModelProfile
from edge_tuner.schema.project.class_table import HEADROOM
from edge_tuner.schema.project.project import Project
from edge_tuner.schema.project.services import service_project, with_service_project
from edge_tuner.sizing.pool import has_own_gpu_memory


@dataclass(frozen=True)
class Selection:
    """Lets code that knows only one model work on a service. Each change plans all the services again."""

    whole: AnySetup
    service: str  # empty in a project with one model

    @classmethod
    def of(cls, whole: AnySetup, wanted: str = "") -> "Selection":
        """Selects the wanted service if there is one, and otherwise the language model or the first."""
        if wanted in whole.services:
            return cls(whole, wanted)
        return cls(whole, min(whole.services, key=lambda name: whole.services[name].task != CHAT))

    @property
    def setup(self) -> Setup:
        return self.whole.services[self.service]

    def with_project(self, project: Project) -> AnySetup:
        """Takes the selected project after an edit that kept its device and its model."""
        if isinstance(self.whole, Setup):
            return set_up(project, self.whole.host, self.whole.resolved)
        whole = with_service_project(self.whole.project, self.service, self._with_headroom_for_all(project))
        return set_up_services(whole, self.whole.host, self.whole.resolved)

    def retargeted(
        self, project: Project, resolved: ResolvedProject, earlier_kind: Kind | None = None
    ) -> AnySetup:
        """Takes the selected project with another device, model or engine. Stale settings are reset."""
        host = self.whole.host
        if isinstance(self.whole, Setup):
            return set_up_after_change(project, host, resolved, earlier_kind)
        on_device = {
            name: dataclasses.replace(
                earlier, other_device=resolved.other_device, device_warnings=resolved.device_warnings
            )
            for name, earlier in self.whole.resolved.items()
        }
        project = project_after_change(project, host, resolved, earlier_kind)
        whole = with_service_project(self.whole.project, self.service, project)
        return services_after_change(whole, host, on_device | {self.service: resolved})

    def on_host(self, host: Host) -> AnySetup:
        """Plans again after this machine, its engines or the user's settings have changed."""
        if isinstance(self.whole, Setup):
            return set_up_after_change(self.whole.project, host, self.whole.resolved)
        return services_after_change(self.whole.project, host, self.whole.resolved)

    def with_weights_here(self, model: ModelProfile) -> AnySetup:
        """Notes that a model has been downloaded."""

        def noted(setup: Setup) -> Setup:
            if setup.plan.model != model:
                return setup
            return dataclasses.replace(setup, resolved=setup.resolved.with_weights_of(model))

        if isinstance(self.whole, Setup):
            return noted(self.whole)
        services = {name: noted(setup) for name, setup in self.whole.services.items()}
        return dataclasses.replace(self.whole, services=services)

    def _with_headroom_for_all(self, project: Project) -> Project:
        """Services in one memory have one headroom, so an edit of it goes to the class of each of them."""
        own = self.setup
        headroom = project.class_table.get(own.hardware_class, {}).get(HEADROOM)
        if headroom == own.project.class_table.get(own.hardware_class, {}).get(HEADROOM):
            return project
        for other in self.whole.services.values():
            if has_own_gpu_memory(other.plan.device) != has_own_gpu_memory(own.plan.device):
                continue
            if headroom is None:
                project = with_default(project, other.hardware_class, HEADROOM)
            else:
                project = edited(project, other.hardware_class, **{HEADROOM: headroom})
        return project


def services_after_change(
    project: Project, host: Host, resolved: dict[str, ResolvedProject]
) -> ServicesSetup:
    """Plans the services, once each has lost the settings that its device or model cannot have."""
    for name in project.services:
        alone = project_after_change(service_project(project, name), host, resolved[name])
        project = with_service_project(project, name, alone)
    return set_up_services(project, host, resolved)
