"""The dialog that installs and removes an engine and its starter model."""

from collections.abc import Callable
from functools import partial
from threading import Event
from typing import TypeVar

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QComboBox, QDialog, QFormLayout, QProgressBar, QWidget

from edge_tuner.app.installing.changes import install, keep_own_model, remove_installation
from edge_tuner.app.installing.installed import (
    installed_facts,
    installed_model,
    other_engine_warning,
    removable_receipts,
    starter_copy_advice,
)
from edge_tuner.app.installing.offers import InstallOffer, contact_facts, make_offer
from edge_tuner.app.installing.routes import RouteStatus, next_best_route, proposed_routes, route_statuses
from edge_tuner.app.project.example import after_removal, on_installed_engine
from edge_tuner.app.project.setup import Setup
from edge_tuner.gui.dialogs import questions
from edge_tuner.gui.state.background import Background
from edge_tuner.gui.state.document import ProjectDocument
from edge_tuner.gui.widgets.building_blocks import Card, button, column, grow_to_fit, label, row, set_tip
from edge_tuner.gui.widgets.notices import Notice, NoticeAction, NoticeArea
from edge_tuner.kinds.route import Route
from edge_tuner.kinds.table import model_form
from edge_tuner.schema.child_messages import OnProgress, Progress
from edge_tuner.schema.plan.model import GGUF, PIPER_VOICE

T = TypeVar("T")

_WIDTH = 620
_BAR_STEPS = 1000
_ABOUT = (
    "A real engine measures this machine; the simulated one only assumes its speed. The engine and a small "
    "model go into a folder of Edge Tuner's own, with no administrator's rights. Every download is checked "
    "against its published hash."
)


def _title_of(choice: RouteStatus) -> str:
    if choice.installed:
        return f"{choice.route.label} (installed)"
    if choice.obstacle:
        return f"{choice.route.label} (not for this machine)"
    return choice.route.label


def open_installer(parent: QWidget, document: ProjectDocument) -> None:
    InstallDialog(parent.window(), document).open()


class InstallDialog(QDialog):
    """Leads through looking up, installing, using and removing an engine. `open_installer` makes it.

    Each step ends in `_show`, which also sets what the main button does next.
    """

    def __init__(self, parent: QWidget, document: ProjectDocument) -> None:
        super().__init__(parent)
        self.setWindowTitle("Install an engine")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._document = document
        self._background = Background(self)
        self._cancelled = Event()
        self._changing_files = False
        self._choices = route_statuses(document.setup.host)
        self._on_proceed: Callable[[], object] = self.accept
        self.routes = QComboBox()
        self.notice_area = NoticeArea()
        self.status = label(role="muted", wrap=True)
        self._facts = QFormLayout()
        self._card = Card()
        self._bar = QProgressBar()
        self.proceed = button("Install", "", lambda: self._on_proceed(), "primary")
        self.cancel = button("Close", "", self.reject, "large")
        self.remove = button("Remove", "Delete this engine and its starter model.", self._remove, "large")
        self._lay_out()
        self.routes.activated.connect(lambda: self._show_first_of([self._choice]))
        self._show_first_of(proposed_routes(self._choices, document.setup))

    def reject(self) -> None:
        """Closes the dialog. During an installation it cancels that, and stays to say how it ended."""
        self._cancelled.set()
        if self._changing_files:
            self.status.setText("Cancelling…")
        else:
            self._background.cancel("work")
            super().reject()

    @property
    def _choice(self) -> RouteStatus:
        return self._choices[self.routes.currentIndex()]

    def _lay_out(self) -> None:
        self.routes.addItems([choice.route.label for choice in self._choices])
        self.routes.setAccessibleName("Engine to install")
        self.routes.setMinimumHeight(30)
        set_tip(self.routes, "The ways to get an engine, best first for this machine.")
        self._bar.setTextVisible(False)
        self._bar.setAccessibleName("Progress")
        self._facts.setHorizontalSpacing(16)
        self._card.body.addLayout(self._facts)
        self.cancel.setAutoDefault(False)
        self.remove.setAutoDefault(False)
        self.proceed.setDefault(True)
        layout = column(
            label(_ABOUT, "muted", wrap=True),
            self.routes,
            self._card,
            self.notice_area,
            None,
            column(self.status, self._bar, spacing=6),
            row(self.remove, None, self.cancel, self.proceed),
        )
        layout.setContentsMargins(18, 16, 18, 16)
        self.setLayout(layout)
        self.resize(_WIDTH, 380)

    def _show_first_of(self, among: list[RouteStatus]) -> None:
        """Shows the first of the choices. No host is asked until the user has seen which ones will be."""
        self._cancelled.set()
        self._background.cancel("work")
        first = among[0] if among else self._choices[0]
        self._select(first.route)
        if first.installed:
            self._show_installed()
        elif first.obstacle:
            self._show([], [Notice("caution", f"This is not for this machine. {first.obstacle}")])
        else:
            routes = [choice.route for choice in among if not (choice.installed or choice.obstacle)]
            facts = contact_facts(self._document.setup.host, routes)
            self._show(facts, [], "Look up sizes", partial(self._look_up, routes, engine=True))
            self.status.setText("Looking up asks these hosts. Nothing is downloaded until you agree.")

    def _select(self, route: Route) -> None:
        self._choices = route_statuses(self._document.setup.host)
        for index, choice in enumerate(self._choices):
            self.routes.setItemText(index, _title_of(choice))
            if choice.route is route:
                self.routes.setCurrentIndex(index)

    def _look_up(self, routes: list[Route], *, engine: bool) -> None:
        def failed(problem: str) -> None:
            self._show(
                [], [Notice("bad", problem)], "Try again", partial(self._look_up, routes, engine=engine)
            )

        self._show([], [], "Look up sizes")
        work = partial(make_offer, self._document.setup.host, routes, engine=engine)
        self._start("Looking up sources and sizes…", work, self._show_quote, failed, changing_files=False)

    def _show_quote(self, quote: InstallOffer) -> None:
        self._select(quote.route)
        if not (quote.engine or quote.model):
            self._show_installed(quote.model_problem)
            return
        notices = [Notice("plain", note) for note in (*quote.passed_over, *quote.notes)]
        if quote.model_problem:
            notices.append(
                Notice("caution", f"{quote.model_problem} You can choose a model of your own afterwards.")
            )
        if quote.shortage:
            again = partial(self._look_up, [quote.route], engine=bool(quote.engine))
            self._show(quote.facts(), [*notices, Notice("bad", quote.shortage)], "Check again", again)
        else:
            self._show(quote.facts(), notices, "Install", partial(self._install, quote))

    def _install(self, quote: InstallOffer) -> None:
        def failed(problem: str) -> None:
            notice = Notice("plain", f"{problem} Nothing was changed.")
            if not self._cancelled.is_set():
                notice = Notice("bad", notice.text, self._other_route_actions(quote))
            self._show(quote.facts(), [notice], "Install", partial(self._install, quote))

        self.notice_area.show_notices([])
        work = partial(install, self._document.setup.host, quote)
        self._start("Starting…", work, self._use_engine, failed)

    def _other_route_actions(self, failed: InstallOffer) -> list[NoticeAction]:
        other = failed.engine and next_best_route(self._document.setup.host, failed.route)
        among = [choice for choice in self._choices if choice.route is other]
        return [NoticeAction(f"Try {other.label}", partial(self._show_first_of, among))] if other else []

    def _use_engine(self, model_problem: str = "", *, then_close: bool = False) -> None:
        """Puts the project on the engine that is shown, if there is a model for it."""

        def done(setup: Setup | None) -> None:
            if setup:
                self._document.adopt_for_service(setup)
            self._show_installed(model_problem)
            if then_close:
                self.accept()

        self._document.host_state.change_settings()
        self._select(self._choice.route)
        kind = self._choice.route.kind
        if not self._document.select_task(kind.tasks):
            done(None)
            return
        setup = self._document.setup
        self._start("Planning…", lambda *_: on_installed_engine(setup, kind), done, self._show_installed)

    def _show_installed(self, problem: str = "") -> None:
        route = self._choice.route
        setup = self._document.setup
        kind = route.kind
        facts = installed_facts(route.kind)
        overruled = other_engine_warning(setup.host, kind)
        notices = [Notice("caution", overruled)] if overruled else []
        is_file = GGUF in kind.formats or PIPER_VOICE in kind.formats
        choose_own = NoticeAction(f"Choose a model {'file' if is_file else 'folder'}…", self._choose_model)
        fetch = NoticeAction("Get the starter model", partial(self._look_up, [route], engine=False))
        if setup.starts_real_engines and setup.engine_name == kind.name and setup.weights_here:
            ready = (
                f"{kind.label} is installed, and ready with {setup.plan.model.name}. Press Run to measure."
            )
            problems = [Notice("caution", problem)] if problem else []
            self._show(facts, [Notice("good", ready), *problems, *notices], "Done", self.accept)
        elif installed_model(kind):
            problems = [Notice("bad", problem, [choose_own])] if problem else []
            self._show(facts, [*problems, *notices], "Use it", partial(self._use_engine, then_close=True))
        else:
            needs = f"{kind.label} is installed, and needs a model: {model_form(kind)}."
            problems = [Notice("plain", f"{problem} {starter_copy_advice(kind)}")] if problem else []
            self._show(facts, [Notice("caution", needs, [fetch]), *problems, *notices], *choose_own)

    def _choose_model(self) -> None:
        kind = self._choice.route.kind
        if GGUF in kind.formats:
            path = questions.choose_gguf_file(self)
        elif PIPER_VOICE in kind.formats:
            path = questions.choose_voice_file(self)
        else:
            path = questions.choose_folder(self, "Choose the folder with the model's config.json")
        if path:
            self._start(
                f"Reading {path.name}…",
                lambda *_: keep_own_model(kind, path),
                lambda _: self._use_engine(),
                self._show_installed,
            )

    def _remove(self) -> None:
        def removed(_: object) -> None:
            self._document.host_state.change_settings()
            self._document.select_task(route.kind.tasks)
            setup = self._document.setup
            self._start("Planning…", lambda *_: after_removal(setup), done, self._document.failed.emit)

        def done(setup: Setup) -> None:
            self._document.adopt_for_service(setup)
            self._select(route)
            again = partial(self._show_first_of, [self._choice])
            self._show([], [Notice("good", f"{route.kind.label} was removed.")], "Install again…", again)

        def failed(problem: str) -> None:
            facts = installed_facts(route.kind)
            self._show(facts, [Notice("bad", problem)], "Done", self.accept)

        route = self._choice.route
        titles = " and ".join(installed.title for installed in removable_receipts(route.kind))
        if questions.ask(self, f"Remove {titles or route.kind.label}?", "Remove"):
            self.notice_area.show_notices([])
            self._start("Removing…", lambda *_: remove_installation(route.kind), removed, failed)

    def _start(
        self,
        status: str,
        work: Callable[[OnProgress, Event], T],
        on_done: Callable[[T], object],
        on_error: Callable[[str], object],
        *,
        changing_files: bool = True,
    ) -> None:
        def show(progress: Progress) -> None:
            if not cancel.is_set():
                self._show_progress(progress)

        def on_progress(progress: Progress) -> None:
            self._background.post(partial(show, progress))

        cancel = self._cancelled = Event()
        self._set_changing_files(changing_files)
        self.proceed.setEnabled(False)
        self.cancel.show()
        self._show_progress(Progress(status))
        self._background.start("work", partial(work, on_progress, cancel), on_done, on_error)

    def _set_changing_files(self, changing_files: bool) -> None:
        self._changing_files = changing_files
        self.cancel.setText("Cancel" if changing_files else "Close")
        if changing_files:
            self.setFocus()  # or it would pass to Cancel, where a stray Space ends the installation
        for part in (self.routes, self.remove, self.notice_area):
            part.setEnabled(not changing_files)

    def _show_progress(self, progress: Progress) -> None:
        self.status.setText(str(progress))
        self._bar.setRange(0, _BAR_STEPS if progress.total_bytes else 0)
        self._bar.setValue(_BAR_STEPS * progress.done_bytes // max(1, progress.total_bytes))
        self._bar.show()
        grow_to_fit(self)

    def _show(
        self,
        facts: list[tuple[str, str]],
        notices: list[Notice],
        action: str = "Install",
        on_proceed: Callable[[], object] | None = None,
    ) -> None:
        while self._facts.rowCount():
            self._facts.removeRow(0)
        for name, fact in facts:
            self._facts.addRow(label(name, "muted"), label(fact, wrap=True))
        self._card.setVisible(bool(facts))
        self.notice_area.show_notices(notices)
        self._set_changing_files(False)
        self.status.clear()
        self._bar.hide()
        self.remove.setVisible(bool(self._choice.installed))
        self._on_proceed = on_proceed or self._on_proceed
        self.cancel.setVisible(on_proceed != self.accept)
        self.proceed.setText(action)
        self.proceed.setEnabled(bool(on_proceed))
        if on_proceed:
            self.proceed.setFocus()
        grow_to_fit(self)
