"""The dialog that installs and removes an engine and its starter model, on the project's machine."""

from collections.abc import Callable
from functools import partial

from PySide6.QtWidgets import QComboBox, QWidget

from edge_tuner.app.installing.changes import install, keep_own_model, make_offer
from edge_tuner.app.installing.facts import contact_facts, installed_facts, offer_facts, starter_copy_advice
from edge_tuner.app.installing.routes import next_best_route, proposed_routes, read_catalogue
from edge_tuner.app.machines.hosts import with_fresh_engines
from edge_tuner.app.project.example import after_removal, on_installed_engine
from edge_tuner.app.project.setup import Setup
from edge_tuner.app.project.sources import Host
from edge_tuner.gui.dialogs import questions
from edge_tuner.gui.dialogs.browsing.choosing import choose_model_on
from edge_tuner.gui.dialogs.stepwise import StepwiseDialog
from edge_tuner.gui.state.document import ProjectDocument
from edge_tuner.gui.widgets.building_blocks import button, set_tip
from edge_tuner.gui.widgets.notices import Notice, NoticeAction
from edge_tuner.kinds.kind import Kind
from edge_tuner.kinds.table import KINDS, model_form
from edge_tuner.schema.installs.offers import Catalogue, InstallOffer, RouteStatus
from edge_tuner.schema.plan.model import GGUF, PIPER_VOICE

_ABOUT = (
    "A real engine measures {machine}; the simulated one only assumes its speed. The engine and a small "
    "model go into a folder of Edge Tuner's own, with no administrator's rights. Every download is checked "
    "against its published hash."
)


def open_installer(parent: QWidget, document: ProjectDocument) -> None:
    InstallDialog(parent.window(), document).open()


class InstallDialog(StepwiseDialog):
    """Leads through looking up, installing, using and removing an engine. `open_installer` makes it."""

    _catalogue: Catalogue  # once the machine has answered

    def __init__(self, parent: QWidget, document: ProjectDocument) -> None:
        machine = document.setup.host.machine
        super().__init__(parent, "Install an engine" + ("" if machine.is_local else f" on {machine.label}"))
        self._document = document
        self._machine = machine
        self.routes = QComboBox()
        self.routes.setAccessibleName("Engine to install")
        self.routes.setMinimumHeight(30)
        set_tip(self.routes, f"The ways to get an engine, best first for {machine.label}.")
        self.routes.activated.connect(lambda: self._show_first_of([self._route]))
        self.remove = button("Remove", "Delete this engine and its starter model.", self._remove, "large")
        self.lay_out(_ABOUT.format(machine=machine.label), self.routes, self.remove)
        self._begin()

    @property
    def _host(self) -> Host:
        return self._document.setup.host

    @property
    def _route(self) -> RouteStatus:
        return self._catalogue.routes[self.routes.currentIndex()]

    @property
    def _kind(self) -> Kind:
        return KINDS[self._route.kind]

    def _begin(self) -> None:
        def done(catalogue: Catalogue) -> None:
            self._list_routes(catalogue)
            self._show_first_of(proposed_routes(catalogue.routes, self._document.setup))

        self.routes.clear()
        self.remove.hide()
        self.show_step([], [], "Look up sizes")
        host = self._host
        self.start_work(
            f"Asking {self._machine.label} what it has…",
            lambda *_: read_catalogue(host),
            done,
            self._offer_to_begin_again,
            changing_files=False,
        )

    def _offer_to_begin_again(self, problem: str) -> None:
        self.show_step([], [Notice("bad", problem)], "Try again", self._begin)

    def _list_routes(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        selected = self.routes.currentIndex()
        self.routes.clear()
        self.routes.addItems([self._title_of(route) for route in catalogue.routes])
        self.routes.setCurrentIndex(max(0, selected))
        self._select(self._route)

    def _title_of(self, route: RouteStatus) -> str:
        if route.installed:
            return f"{route.label} (installed)"
        return f"{route.label} (not for {self._machine.label})" if route.obstacle else route.label

    def _select(self, route: RouteStatus) -> None:
        self.routes.setCurrentIndex([listed.name for listed in self._catalogue.routes].index(route.name))
        self.remove.setVisible(bool(self._route.installed))

    def _show_first_of(self, among: list[RouteStatus]) -> None:
        """Shows the first of the routes. No host is asked until the user has seen which ones will be."""
        self.drop_work()
        first = among[0] if among else self._catalogue.routes[0]
        self._select(first)
        if first.installed:
            self._show_installed()
        elif first.obstacle:
            unsuited = Notice("caution", f"This is not for {self._machine.label}. {first.obstacle}")
            self.show_step([], [unsuited], "Install")
        else:
            routes = [route for route in among or [first] if not (route.installed or route.obstacle)]
            facts = contact_facts(self._catalogue, routes)
            self.show_step(facts, [], "Look up sizes", partial(self._look_up, routes, engine=True))
            self.status.setText("Looking up asks these hosts. Nothing is downloaded until you agree.")

    def _look_up(self, routes: list[RouteStatus], *, engine: bool) -> None:
        def failed(problem: str) -> None:
            again = partial(self._look_up, routes, engine=engine)
            self.show_step([], [Notice("bad", problem)], "Try again", again)

        self.show_step([], [], "Look up sizes")
        work = partial(make_offer, self._host, routes, engine=engine)
        self.start_work("Looking up sources and sizes…", work, self._show_offer, failed, changing_files=False)

    def _show_offer(self, offer: InstallOffer) -> None:
        self._select(offer.route)
        if not (offer.engine or offer.model):
            self._show_installed(offer.model_problem)
            return
        facts = offer_facts(offer)
        notices = [Notice("plain", note) for note in (*offer.passed_over, *offer.notes)]
        if offer.model_problem:
            advice = "You can choose a model of your own afterwards."
            notices.append(Notice("caution", f"{offer.model_problem} {advice}"))
        if offer.shortage:
            again = partial(self._look_up, [offer.route], engine=bool(offer.engine))
            self.show_step(facts, [*notices, Notice("bad", offer.shortage)], "Check again", again)
        else:
            self.show_step(facts, notices, "Install", partial(self._install, offer))

    def _install(self, offer: InstallOffer) -> None:
        def failed(problem: str) -> None:
            notice = Notice("plain", problem)
            if not self.was_cancelled:
                notice = Notice("bad", problem, self._other_route_actions(offer))
            self.show_step(offer_facts(offer), [notice], "Install", partial(self._install, offer))

        self.notice_area.show_notices([])
        self.start_work("Starting…", partial(install, self._host, offer), self._use_engine, failed)

    def _other_route_actions(self, failed: InstallOffer) -> list[NoticeAction]:
        other = next_best_route(self._catalogue.routes, failed.route) if failed.engine else None
        return [NoticeAction(f"Try {other.label}", partial(self._show_first_of, [other]))] if other else []

    def _replan(self, change: Callable[[Setup], Setup | None], then: Callable[[], object]) -> None:
        """Reads the machine again, and changes the service that the engine which is shown can serve."""

        def read() -> tuple[Host, Catalogue]:
            return with_fresh_engines(host), read_catalogue(host)

        def plan(fresh: tuple[Host, Catalogue]) -> None:
            document.attempt(lambda: document.replace_host(fresh[0]))
            self._list_routes(fresh[1])
            if document.select_task(self._kind.tasks):
                setup = document.setup
                self.start_work("Planning…", lambda *_: change(setup), adopt, self._offer_to_begin_again)
            else:
                then()

        def adopt(setup: Setup | None) -> None:
            if setup:
                document.adopt_for_service(setup)
            then()

        document = self._document
        host = self._host
        self.start_work("Looking for engines…", lambda *_: read(), plan, self._offer_to_begin_again)

    def _use_engine(self, model_problem: str = "", *, then_close: bool = False) -> None:
        """Puts the project on the engine that is shown, if there is a model for it."""
        kind = self._kind
        then = self.accept if then_close else partial(self._show_installed, model_problem)
        self._replan(lambda setup: on_installed_engine(setup, kind), then)

    def _show_installed(self, problem: str = "") -> None:
        setup = self._document.setup
        kind = self._kind
        catalogue = self._catalogue
        facts = installed_facts(catalogue.receipts, kind.name)
        overruled = catalogue.overruled[kind.name]
        notices = [Notice("caution", overruled)] if overruled else []
        is_file = GGUF in kind.formats or PIPER_VOICE in kind.formats
        choose_own = NoticeAction(f"Choose a model {'file' if is_file else 'folder'}…", self._choose_model)
        fetch = NoticeAction("Get the starter model", partial(self._look_up, [self._route], engine=False))
        if setup.starts_real_engines and setup.engine_name == kind.name and setup.weights_here:
            ready = f"{kind.label} is installed, and ready with {setup.plan.model.name}."
            problems = [Notice("caution", problem)] if problem else []
            good = Notice("good", f"{ready} Press Run to measure.")
            self.show_step(facts, [good, *problems, *notices], "Done", self.accept)
        elif kind.name in catalogue.receipts.models:
            problems = [Notice("bad", problem, [choose_own])] if problem else []
            self.show_step(facts, [*problems, *notices], "Use it", partial(self._use_engine, then_close=True))
        else:
            needs = f"{kind.label} is installed, and needs a model: {model_form(kind)}."
            advice = starter_copy_advice(catalogue, kind.name)
            problems = [Notice("plain", f"{problem} {advice}")] if problem else []
            self.show_step(facts, [Notice("caution", needs, [fetch]), *problems, *notices], *choose_own)

    def _choose_model(self) -> None:
        route = self._route
        if path := choose_model_on(self, self._machine, self._kind.formats):
            self.start_work(
                "Reading the model…",
                lambda *_: keep_own_model(self._machine, route, path),
                lambda _: self._use_engine(),
                self._show_installed,
            )

    def _remove(self) -> None:
        def show_removed() -> None:
            again = partial(self._show_first_of, [self._route])
            self.show_step([], [Notice("good", f"{kind.label} was removed.")], "Install again…", again)

        def failed(problem: str) -> None:
            self.show_step(
                installed_facts(receipts, kind.name), [Notice("bad", problem)], "Done", self.accept
            )

        kind = self._kind
        receipts = self._catalogue.receipts
        titles = " and ".join(installed.title for installed in receipts.removable(kind.name))
        if questions.ask(self, f"Remove {titles or kind.label}?", "Remove"):
            self.notice_area.show_notices([])
            self.start_work(
                "Removing…",
                lambda *_: self._machine.installs.remove(kind),
                lambda _: self._replan(after_removal, show_removed),
                failed,
            )
