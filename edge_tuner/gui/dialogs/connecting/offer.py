"""The dialog that shows what would be put on a machine, or taken off it, and asks."""

from collections.abc import Sequence

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QDialog, QFormLayout, QProgressBar, QWidget

from edge_tuner.gui.widgets.building_blocks import Card, button, column, grow_to_fit, label, row
from edge_tuner.gui.widgets.disabling import enable_unless
from edge_tuner.schema.child_messages import Progress

_BAR_STEPS = 1000


class OfferDialog(QDialog):
    """Once the user has agreed, it stays to show the progress until its maker closes it.

    `ShownOffer` opens it, for installing, updating and removing Edge Tuner.
    """

    agreed = Signal()

    def __init__(
        self, parent: QWidget, title: str, about: str, facts: Sequence[tuple[str, str]], action: str
    ) -> None:
        super().__init__(parent)
        self.setWindowTitle(title)
        self.about = label(about, "muted", wrap=True)
        self.facts = facts
        self.can_stop = True  # whether Cancel still works once the user has agreed
        form = QFormLayout()
        form.setHorizontalSpacing(16)
        for name, fact in facts:
            form.addRow(label(name, "muted"), label(fact, wrap=True))
        card = Card()
        card.body.addLayout(form)
        self.status = label(role="muted", wrap=True)
        self._bar = QProgressBar()
        self._bar.setTextVisible(False)
        self._bar.setAccessibleName("Progress")
        self.proceed = button(action, "", self._agree, "primary")
        self.cancel = button("Cancel", "", self.reject, "large")
        layout = column(
            label(title, "title", wrap=True),
            self.about,
            card,
            None,
            column(self.status, self._bar, spacing=6),
            row(None, self.cancel, self.proceed),
        )
        layout.setContentsMargins(18, 16, 18, 16)
        self.setLayout(layout)
        self.cancel.setDefault(True)  # The Return that was meant for a password must not agree.
        self.cancel.setFocus()
        self.about.setVisible(bool(about))
        self._bar.hide()
        self.resize(620, 1)
        grow_to_fit(self)

    def show_progress(self, progress: Progress) -> None:
        self.status.setText(str(progress))
        self._bar.setRange(0, _BAR_STEPS if progress.total_bytes else 0)
        self._bar.setValue(_BAR_STEPS * progress.done_bytes // max(1, progress.total_bytes))
        self._bar.show()
        grow_to_fit(self)

    def _agree(self) -> None:
        enable_unless(self.proceed, "It is being done.")
        enable_unless(self.cancel, "" if self.can_stop else "This cannot be stopped halfway.")
        self.show_progress(Progress("Working…"))
        self.agreed.emit()
