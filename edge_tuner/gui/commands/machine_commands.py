"""Keeps the runner on the project's machine, and asks what is to become of a job that would be left."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject
from PySide6.QtWidgets import QWidget

from edge_tuner.app.machines.pool import close_machines, disconnect
from edge_tuner.gui.dialogs import questions
from edge_tuner.gui.dialogs.connecting.askers import WindowAskers
from edge_tuner.gui.state.document import ProjectDocument
from edge_tuner.gui.state.runner import Runner
from edge_tuner.gui.widgets.notices import Notice, NoticeAction, NoticeArea
from edge_tuner.machine.local import LOCAL
from edge_tuner.machine.machine import Machine
from edge_tuner.schema.project.project import SSH
from edge_tuner.schema.search_messages import QUALITY

if TYPE_CHECKING:
    from edge_tuner.machine.provisioning.removing import RemovalOffer

_LEAVE = "Leave it going"
_STOP = "Stop it"

_Settle = Callable[[], None]  # carries out an answer


def _do_nothing() -> None:
    pass


class MachineCommands(QObject):
    """The main window makes it, for the Device menu and for closing.

    Its `notice_area` offers to follow or stop a job that another client started.
    """

    def __init__(
        self,
        window: QWidget,
        document: ProjectDocument,
        runner: Runner,
        report: Callable[[Notice], None],
        go_to: Callable[[str], None],
    ) -> None:
        super().__init__(window)
        self.notice_area = NoticeArea()
        self._window = window
        self._document = document
        self._runner = runner
        self._report = report
        self._go_to = go_to
        self._machine: Machine = runner.machine  # that the runner is to use
        self._is_behind = False  # whether the runner has yet to turn to it
        self._askers = WindowAskers(window)
        document.may_leave_machine = self._may_leave_machine
        document.changed.connect(self._follow_document)
        runner.changed.connect(self._turn_runner)
        runner.changed.connect(self._offer_found_job)

    def ask_before_closing(self) -> _Settle | None:
        """Returns what carries out the user's answer about any job, or None if the window is to stay."""
        if self._runner.running and not self._runner.outlives_window:
            stops = questions.ask(self._window, "A run is going on. Closing stops it.", "Stop and close")
            return _do_nothing if stops else None
        return self._ask_about_far_job(may_stop=True)

    def disconnect_from(self, address: str) -> None:
        """A job there goes on. A stop would be lost with the link, so none is offered."""
        is_watched = self._runner.machine.address == address
        if settle := (self._ask_about_far_job(may_stop=False) if is_watched else _do_nothing):
            settle()
            disconnect(address)
            self._document.host_state.note_disconnected(address)

    def remove_from(self, address: str) -> None:
        """Takes Edge Tuner off a machine, once the user has seen what would go."""
        from edge_tuner.app.machines.removing import remove_from_device  # which loads the installer

        name = address.removeprefix(SSH)
        shown = self._askers.offer()

        def confirm(offer: "RemovalOffer") -> bool:
            return shown.confirm(offer.title, " ".join(offer.notes), offer.facts(), "Remove", can_stop=False)

        def work() -> "RemovalOffer | None":
            with shown:
                return remove_from_device(address, confirm)

        def done(removed: "RemovalOffer | None") -> None:
            if removed and removed.going:
                self._document.host_state.note_disconnected(address)
                self._report(Notice("good", f"Edge Tuner was removed from {name}."))
            elif removed:
                self._report(Notice("plain", " ".join((f"{name} has nothing to remove.", *removed.notes))))

        self._document.read(f"what is installed on {name}", work, done)

    def release(self) -> None:
        """Ends the worker and the links. A far job goes on, unless the user has stopped it."""
        self._document.changed.disconnect(self._follow_document)
        self._is_behind = False
        if not self._runner.stopping:
            self._runner.leave()
        self._runner.shut_down()
        close_machines()
        self._askers.release()

    def _ask_about_far_job(self, *, may_stop: bool) -> _Settle | None:
        runner = self._runner
        if not runner.job or not runner.outlives_window or (runner.stopping and not runner.link_down):
            return _do_nothing
        label = runner.machine.label
        question = f"{label} is busy with {runner.job.description}. That can go on without this window."
        if runner.link_down:
            question += " It cannot be stopped while the link is down."
        answers = [_LEAVE, _STOP] if may_stop and not runner.link_down else [_LEAVE]
        answer = questions.ask(self._window, question, *answers)
        if answer is None:
            return None
        return runner.stop if answer == _STOP else runner.leave

    def _may_leave_machine(self) -> bool:
        is_watched = self._runner.machine is self._document.whole.host.machine
        settle = self._ask_about_far_job(may_stop=True) if is_watched else _do_nothing
        if settle:
            settle()
        return settle is not None

    def _follow_document(self) -> None:
        host = self._document.whole.host
        machine = LOCAL if host.off_note else host.machine
        if machine is not self._machine:
            self._machine = machine
            self._is_behind = True
            self._turn_runner()

    def _turn_runner(self) -> None:
        """A runner that still has a job on the last machine stays there until that has ended."""
        if self._is_behind and not self._runner.job:
            self._is_behind = False
            self._runner.use(self._machine)

    def _offer_found_job(self) -> None:
        runner = self._runner
        if job := runner.found:
            text = f"{runner.machine.label} is busy with {job.description}."
            actions = [NoticeAction("Follow", self._follow_found), NoticeAction(_STOP, runner.stop_found)]
            self.notice_area.show_notices([Notice("caution", text, actions)])
        elif self.notice_area.notices:
            self.notice_area.show_notices([])

    def _follow_found(self) -> None:
        self._runner.follow()
        if search := self._runner.search:
            self._go_to("Models" if search.kind == QUALITY else "Tune")
        else:
            self._go_to("Run")
