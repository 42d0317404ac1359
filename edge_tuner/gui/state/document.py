"""The open project: its set-up, its file, and its undo history."""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace
from PySide6.QtCore import QObject, Signal

from edge_tuner.app.machines.pool import address_of, cancel_logins
from edge_tuner.app.project.consent import endpoint_consents
from edge_tuner.app.project.edits import edited
from edge_tuner.app.project.example import example_on_device, example_setup
from edge_tuner.app.project.models.exact_names import with_exact_model_name
from edge_tuner.app.project.services.assistant import assistant_setup, on_engines, simulated
from edge_tuner.app.project.services.edits import edited_services
from edge_tuner.app.project.services.selection import Selection
from edge_tuner.app.project.services.setup import (
    AnySetup,
    ServicesSetup,
    read_and_set_up,
    replanned,
    resolve_service,
)
from edge_tuner.app.project.setup import Setup, with_engine
from edge_tuner.app.project.sources import Host, ResolvedProject
from edge_tuner.app.project.task_defaults import LoadChoices
from edge_tuner.app.project.user_files.project_file import save_project, with_task_defaults
from edge_tuner.gui.state.background import Background
from edge_tuner.gui.state.history import SetupHistory
from edge_tuner.gui.state.host_state import HostState
from edge_tuner.gui.state.mover import ProjectMover
from edge_tuner.gui.state.named_files import NamedFileReader
from edge_tuner.kinds.table import ENGINE_LABELS
from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.schema.plan.model import ModelProfile
from edge_tuner.schema.project.project import AUTO, Project
from edge_tuner.schema.project.tunables import Value
from edge_tuner.schema.run.running import Running
from edge_tuner.storage.projects import read_project
from edge_tuner.storage.window_state import note_recent
from edge_tuner.tasks.table import TASKS
from edge_tuner.tasks.task import Task

T = TypeVar("T")

_READING = "reading"


class ProjectDocument(QObject):
    """Holds the current set-up, and is the only way to change it.

    The main window makes one. Pages and dialogs call its methods, and redraw when it emits `changed`. Its
    methods report an error through `failed`, and do not raise it.

    In a project with several services, `setup` and `project` are those of the selected service, so that a
    page which knows only one model works on that. `whole` is the set-up of them all.
    """

    changed = Signal()
    replaced = Signal()  # by a new project, or by one that was opened
    modified_changed = Signal()
    failed = Signal(str)
    remarked = Signal(str)  # something to know about a change that worked
    reading = Signal(str)  # what is being read; empty when that is over

    def __init__(self, setup: AnySetup, parent: QObject) -> None:
        super().__init__(parent)
        self.selection = Selection.of(setup)
        self.path: Path | None = None
        self.history = SetupHistory(self, self._show, lambda step: self._may_show(step.whole))
        self.history.cleanChanged.connect(self.modified_changed)  # which it also emits as it is destroyed
        self.host_state = HostState(self)
        self.mover = ProjectMover(self)
        self.may_leave_machine: Callable[[], bool] = lambda: True  # The window asks about a job there.
        self._background = Background(self)
        self._replaced_models: dict[str, str] = {}  # the project's own, by the served one that took its place
        self._load_choices = LoadChoices()
        self._named_files = NamedFileReader(self)
        self.changed.connect(self._ask_what_is_unknown)
        self._ask_what_is_unknown()

    @property
    def whole(self) -> AnySetup:
        return self.selection.whole

    @property
    def services(self) -> ServicesSetup | None:
        """The whole set-up if the project has services, and None if it has one model."""
        return self.whole if isinstance(self.whole, ServicesSetup) else None

    @property
    def service(self) -> str:
        """The name of the selected service, which is empty in a project with one model."""
        return self.selection.service

    @property
    def setup(self) -> Setup:
        return self.selection.setup

    @property
    def project(self) -> Project:
        return self.setup.project

    @property
    def task(self) -> Task:
        return TASKS[self.setup.task]

    @property
    def name(self) -> str:
        return self.path.name if self.path else "Untitled project"

    @property
    def modified(self) -> bool:
        return not self.history.isClean()

    def set_dragging(self, dragging: bool) -> None:
        """Marks the start or the end of a drag, whose changes are undone together."""
        self.history.set_dragging(dragging)

    def edit(self, hardware_class: str = "", **values: Value) -> None:
        """Sets tunables by their keys. Class-table constants are set for the device's class by default."""
        self.change(edited(self.project, hardware_class or self.setup.hardware_class, **values))
        if "extra_flags" in values:
            self.host_state.allow_typed_flags(str(values["extra_flags"]))

    def change(self, project: Project) -> None:
        """Replaces the project with one that has the same device and model."""
        if project != self.project:
            self.attempt(lambda: self._push(self.selection.with_project(project)))

    def adopt(self, setup: AnySetup) -> None:
        """Takes another project's settings, as one change that can be undone."""
        self._push(setup)

    def adopt_for_service(self, setup: Setup) -> None:
        """Takes a one-model set-up for the selected service, or for the project if it has one model."""
        if self.services:
            self.attempt(lambda: self._push(self.selection.retargeted(setup.project, setup.resolved)))
        else:
            self._push(setup)

    def select(self, service: str) -> None:
        """Turns the menus and the pages to another service. That is no change to the project."""
        if service != self.service:
            self._show(Selection.of(self.whole, service))

    def select_task(self, tasks: Collection[str]) -> bool:
        """Selects a service with one of these tasks. Returns False if there are services, and none has."""
        if not self.services or self.setup.task in tasks:
            return True
        having = [name for name, setup in self.whole.services.items() if setup.task in tasks]
        if having:
            self.select(having[0])
        return bool(having)

    def change_services(self, change: Callable[[ServicesSetup], Project]) -> None:
        """Changes a project with services in a way that keeps its device and its models."""
        if services := self.services:
            self.attempt(lambda: self._push_retasked(replanned(services, change(services))))

    def edit_services(self, values: Mapping[str, Value]) -> None:
        """Sets tunables of any services, by `NAME.KEY`."""
        self.change_services(lambda services: edited_services(services, values))

    def recompose(self, change: Callable[[AnySetup], tuple[Project, str]]) -> None:
        """Changes which services there are. `change` returns the new project, and the service to select."""
        whole = self.whole

        def work() -> Selection:
            project, service = change(whole)
            return Selection.of(read_and_set_up(project, whole.host), service)

        self.read("the models", work, lambda changed: self._push_retasked(changed.whole, changed.service))

    def simulate(self) -> None:
        """Puts the project on the simulated engine, with all of its services."""
        if self.services:
            self.recompose(lambda whole: (simulated(whole.project), self.service))
        else:
            self.choose_engine(Running.SIMULATED.value)

    def choose_engines(self, engines: Mapping[str, str]) -> None:
        """Changes the engines of several services, as one change."""
        self.recompose(lambda whole: (on_engines(whole.project, engines), self.service))

    def choose(self, what: str, **names: object) -> None:
        """Changes the device, the model or the engine, which may mean reading files or the network."""
        device = str(names.get("device", self.project.device))
        host = self.whole.host
        if "device" in names and (address_of(device) != host.machine.address or host.off_note):
            self.mover.move_to(what, device)
        else:
            self._retarget(what, lambda project: replace(project, **names))

    def choose_model(self, what: str, reference: str, engine: str = "") -> None:
        """Changes the model, and the engine if one is named. A task that was set for another model goes."""

        def change(project: Project) -> Project:
            project = replace(project, model=reference, task=AUTO)
            return with_engine(project, engine) if engine else project

        self._retarget(what, change)

    def choose_engine(self, name: str) -> None:
        """Changes the engine. A server's name for its model gives way to the model that it replaced."""
        model = self.project.model
        if self.setup.attached:
            model = self._replaced_models.get(model, model)
        self.choose_model("the model", model, name)

    def attach(self, urls: tuple[str, ...], model: str, task: str) -> None:
        """Puts the project on running servers, and notes that the user agrees to sending them requests."""
        if self.host_state.allow(endpoint_consents(urls, self.project.device)):
            self._replaced_models[model] = self._replaced_models.get(self.project.model, self.project.model)
            self.choose(model, engine=Running.ATTACHED.value, endpoints=urls, model=model, task=task)

    def open(self, path: Path) -> None:
        def work() -> AnySetup:
            setup = read_and_set_up(read_project(path, ENGINE_LABELS), self.setup.host)
            return with_task_defaults(setup, path)

        self.read(path.name, work, lambda setup: self._start_history(setup, path))

    def recover(self, project: Project, path: Path | None, then: Callable[[], object]) -> None:
        """Takes up changes that were never saved to `path`."""

        def done(setup: AnySetup) -> None:
            if self._start_history(setup, path):
                self.history.resetClean()
                then()

        self.read("the changes", lambda: read_and_set_up(project, self.setup.host), done)

    def new(self) -> None:
        self.read(
            "the example",
            lambda: example_setup(self.setup.host),
            lambda setup: self._start_history(setup, None),
        )

    def new_assistant(self) -> None:
        """Begins a voice assistant on the device that is chosen now."""
        work = partial(assistant_setup, self.setup.host, self.project.device)
        self.read("the voice assistant", work, lambda setup: self._start_history(setup, None))

    def save(self, path: Path) -> bool:
        saved = self.attempt(lambda: save_project(self.whole, path, self.path))
        if saved:
            self.path = path
            note_recent(path)
            self.history.setClean()
            self.changed.emit()
        return saved

    def note_weights_here(self, model: ModelProfile) -> bool:
        """Returns whether that is news: the project has this model, and its weights were missing."""
        setups = self.whole.services.values()
        is_news = any(setup.plan.model == model and not setup.weights_here for setup in setups)
        if is_news:
            self.show_replanned(self.selection.with_weights_here(model))
        return is_news

    def show_replanned(self, whole: AnySetup) -> None:
        """Takes the same project, planned with more knowledge. That is no step of the undo history."""
        self._show(Selection(whole, self.service))

    def allow_remote_code(self) -> None:
        if self.host_state.allow_remote_code():
            self.change(replace(self.project, trust_remote_code=True))

    def read(self, what: str, work: Callable[[], T], on_done: Callable[[T], object]) -> None:
        """Does slow work that the user is waiting for and can cancel. `what` names it in the notice."""

        def done(result: T) -> None:
            self.reading.emit("")
            self.attempt(lambda: on_done(result))

        def failed(problem: str) -> None:
            self.reading.emit("")
            self.failed.emit(problem)

        self.reading.emit(what)
        self._background.start(_READING, work, done, failed)

    def cancel_reading(self) -> None:
        self._background.cancel(_READING)
        cancel_logins()
        self.reading.emit("")

    def attempt(self, action: Callable[[], object]) -> bool:
        """Returns whether the action succeeded, and reports its error if not."""
        try:
            action()
        except EdgeTunerError as error:
            self.failed.emit(str(error))
            self.changed.emit()  # controls go back to what is in force
            return False
        return True

    def replace_host(self, host: Host) -> None:
        """Plans again on a newer reading of a machine, which the project may have left meanwhile."""
        self.host_state.note(host)
        self._show(self.selection)

    def _retarget(self, what: str, change: Callable[[Project], Project]) -> None:
        """Reads the changed project's device and model, and then changes the project as it is by then."""
        service = self.service

        def done(resolved: ResolvedProject) -> None:
            self.select(service)
            if self.service != service:  # It was removed meanwhile.
                return
            project = with_exact_model_name(change(self.project), resolved)
            if resolved.model != self.setup.resolved.model:  # what was allowed was the other model's code
                project = replace(project, trust_remote_code=self.host_state.may_run_code_of(resolved.model))
            changed = self.selection.retargeted(project, resolved, self.setup.kind)
            if isinstance(changed, Setup) and not self.path:
                changed = example_on_device(self.setup, changed)
            self._push_retasked(changed)

        machine = self.setup.host.machine
        self.read(
            what, partial(resolve_service, self.whole.project, service, change(self.project), machine), done
        )

    def _ask_what_is_unknown(self) -> None:
        self.host_state.check_own_engines()
        self._named_files.read_if_needed()

    def _start_history(self, setup: AnySetup, path: Path | None) -> bool:
        if not self._may_show(setup):
            return False
        self.host_state.note_if_newer(setup.host)
        self.path = path
        if path:
            note_recent(path)
        self._replaced_models.clear()
        self._load_choices = LoadChoices()
        self.history.clear()
        self._show(Selection.of(setup))
        self.replaced.emit()
        return True

    def _push_retasked(self, setup: AnySetup, service: str = "") -> None:
        """Takes a change that may have given the workload another task, and with it other defaults."""
        self._push(self._load_choices.carried(self.whole, setup), service)

    def _push(self, whole: AnySetup, service: str = "") -> None:
        if not self._may_show(whole):
            return
        self.host_state.note_if_newer(whole.host)
        after = Selection.of(whole, service or self.service)
        if whole.project != self.whole.project:
            self.history.add(self.selection, after)
        else:
            self._show(after)

    def _may_show(self, setup: AnySetup) -> bool:
        return setup.host.machine.address == self.whole.host.machine.address or self.may_leave_machine()

    def _show(self, selection: Selection) -> None:
        # Settings and probes are not part of the history.
        host = self.host_state.newest(selection.whole.host.machine.address)
        if host and selection.whole.host is not host:
            selection = Selection(selection.on_host(host), selection.service)
        self.selection = selection
        self.changed.emit()
