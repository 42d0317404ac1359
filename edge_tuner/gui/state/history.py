"""The undo history of a project."""

from collections.abc import Callable
from typing import cast

from PySide6.QtCore import QObject
from PySide6.QtGui import QUndoCommand, QUndoStack

from edge_tuner.app.project.services.selection import Selection


class _SetupChange(QUndoCommand):
    """One step of the undo history. Steps that share a gesture are merged into one."""

    def __init__(
        self, show: Callable[[Selection], None], before: Selection, after: Selection, gesture: object
    ) -> None:
        super().__init__()
        self._show = show
        self.before = before
        self.after = after
        self.gesture = gesture

    def redo(self) -> None:
        self._show(self.after)

    def undo(self) -> None:
        self._show(self.before)

    def id(self) -> int:
        return -1 if self.gesture is None else 1

    def mergeWith(self, other: QUndoCommand) -> bool:
        if isinstance(other, _SetupChange) and other.gesture is self.gesture:
            self.after = other.after
            return True
        return False


class SetupHistory(QUndoStack):
    """The document makes it. `may_show` is asked before each step, which may lead to another machine."""

    def __init__(
        self, parent: QObject, show: Callable[[Selection], None], may_show: Callable[[Selection], bool]
    ) -> None:
        super().__init__(parent)
        self._show = show
        self._may_show = may_show
        self._gesture: object = None

    @property
    def is_dragging(self) -> bool:
        return self._gesture is not None

    def set_dragging(self, dragging: bool) -> None:
        self._gesture = object() if dragging else None

    def add(self, before: Selection, after: Selection) -> None:
        self.push(_SetupChange(self._show, before, after, self._gesture))

    def undo(self) -> None:
        if self.canUndo() and self._may_show(self._step(self.index() - 1).before):
            super().undo()

    def redo(self) -> None:
        if self.canRedo() and self._may_show(self._step(self.index()).after):
            super().redo()

    def _step(self, index: int) -> _SetupChange:
        return cast(_SetupChange, self.command(index))
