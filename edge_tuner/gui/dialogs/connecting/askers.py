"""Lets a thread that is connecting put its questions to the user."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from threading import Event
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject
from PySide6.QtWidgets import QApplication, QDialog, QWidget
from shiboken6 import isValid

from edge_tuner.app.machines.askers import Askers, ask_with
from edge_tuner.gui.dialogs import questions
from edge_tuner.gui.dialogs.connecting.offer import OfferDialog
from edge_tuner.gui.dialogs.connecting.prompt import PromptDialog
from edge_tuner.gui.state.background import Background
from edge_tuner.machine.ssh.prompts import Prompt
from edge_tuner.machine.ssh.shell import Shell
from edge_tuner.schema.child_messages import Progress

if TYPE_CHECKING:
    from edge_tuner.machine.provisioning.offers import CopyOffer


def _front_window(window: QWidget) -> QWidget:
    return QApplication.activeModalWidget() or window


def _open(dialog: QDialog, answer: Future[str | None]) -> None:
    """Shows the dialog. If it goes without having given the answer, the answer is None."""

    def give_up() -> None:
        if not answer.done():
            answer.set_result(None)

    dialog.finished.connect(dialog.deleteLater)
    dialog.destroyed.connect(give_up)
    dialog.open()


class WindowAskers(QObject):
    """Opens a dialog for each question, and has the asking thread wait for the answer.

    The main window makes it. Its methods are for any thread but the GUI's.
    """

    def __init__(self, window: QWidget) -> None:
        super().__init__(window)
        self._window = window
        self._background = Background(self)
        ask_with(Askers(self._may_connect, self._answer_prompt, self._find_program))

    def release(self) -> None:
        ask_with(Askers())

    def offer(self) -> "ShownOffer":
        return ShownOffer(self._window, self._background)

    def _may_connect(self, address: str) -> bool:
        answer: Future[str | None] = Future()
        question = (
            f"The project would connect to {address} with your SSH keys, and work on that machine. "
            "Allow that only if you trust the machine. You are asked once."
        )
        self._background.post(
            lambda: answer.set_result(questions.ask(_front_window(self._window), question, "Allow"))
        )
        return answer.result() is not None

    def _answer_prompt(self, prompt: Prompt) -> str | None:
        answer: Future[str | None] = Future()

        def show() -> None:
            dialog = PromptDialog(_front_window(self._window), prompt)
            dialog.accepted.connect(lambda: answer.set_result(dialog.answer))
            _open(dialog, answer)

        self._background.post(show)
        return answer.result()

    def _find_program(self, shell: Shell, attended: bool) -> Sequence[str]:
        # A window that stays on this machine never loads the installer.
        from edge_tuner.machine.provisioning.finding import program_finder
        from edge_tuner.machine.provisioning.offers import InstallDialogue

        def confirm(offer: "CopyOffer") -> bool:
            return shown.confirm(offer.title, offer.reason, offer.facts(), offer.action)

        with self.offer() as shown:
            dialogue = InstallDialogue(confirm, shown.show_progress, shown.cancelled.is_set)
            return program_finder(dialogue)(shell, attended)


class ShownOffer:
    """Another thread's hold on an `OfferDialog`, which closes at the end of the `with` block."""

    def __init__(self, window: QWidget, background: Background) -> None:
        self.cancelled = Event()
        self._window = window
        self._background = background
        self._dialog: OfferDialog | None = None

    def __enter__(self) -> "ShownOffer":
        return self

    def __exit__(self, *_: object) -> None:
        self._if_open(OfferDialog.accept)

    def confirm(
        self, title: str, about: str, facts: Sequence[tuple[str, str]], action: str, *, can_stop: bool = True
    ) -> bool:
        """`can_stop` says whether the work looks at `cancelled` once it has begun."""
        answer: Future[str | None] = Future()

        def show() -> None:
            self._dialog = OfferDialog(_front_window(self._window), title, about, facts, action)
            self._dialog.can_stop = can_stop
            self._dialog.agreed.connect(lambda: answer.set_result(action))
            self._dialog.rejected.connect(self.cancelled.set)
            _open(self._dialog, answer)

        self._background.post(show)
        return answer.result() is not None

    def show_progress(self, progress: Progress) -> None:
        self._if_open(lambda dialog: dialog.show_progress(progress))

    def _if_open(self, act: Callable[[OfferDialog], object]) -> None:
        self._background.post(lambda: self._dialog and isValid(self._dialog) and act(self._dialog))
