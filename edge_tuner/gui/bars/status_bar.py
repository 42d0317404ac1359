"""The project's file on the left, what became of the run on the right, and between them a lost link."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QStatusBar

from edge_tuner.app.machines.links import link_news
from edge_tuner.gui.state.document import ProjectDocument
from edge_tuner.gui.state.machine_link import MachineLink
from edge_tuner.gui.state.runner import Runner
from edge_tuner.gui.widgets.building_blocks import GAP, ElidedLabel, button, set_tip, set_tone
from edge_tuner.gui.widgets.notices import SIGNS

_HEIGHT = 26


class StatusBar(QStatusBar):
    """Its height is fixed, so that a link which comes and goes moves nothing under the pointer."""

    def __init__(self, document: ProjectDocument, runner: Runner, link: MachineLink) -> None:
        super().__init__()
        self._document = document
        self._runner = runner
        self._link = link
        self.link_news = ElidedLabel("status")
        self.reconnect = button("Reconnect", "Log in again now.", document.mover.reconnect, "status")
        self._file = ElidedLabel("small")
        self._run = ElidedLabel("small", Qt.AlignmentFlag.AlignRight)
        self.setSizeGripEnabled(False)
        self.setContentsMargins(GAP - 2, 0, GAP - 2, 0)
        self.setFixedHeight(_HEIGHT)
        set_tone(self.link_news, "caution")
        for widget in (self._file, self.reconnect, self.link_news):
            self.addWidget(widget)
        self.addPermanentWidget(self._run, 1)
        document.changed.connect(self._show_file)
        document.modified_changed.connect(self._show_file)
        runner.changed.connect(self._show_run)
        for source in (runner, link):
            source.changed.connect(self._show_link)
        self._show_file()
        self._show_link()

    def _show_file(self) -> None:
        name = self._document.name
        self._file.setText(f"{name} · edited" if self._document.modified else name)

    def _show_link(self) -> None:
        state = self._link.state
        runner = self._runner
        job = runner.job if runner.machine is self._link.machine else None
        news = link_news(self._link.machine.label, state, job, stop_is_unsent=runner.stop_is_unsent)
        self.link_news.setText(news and f"{SIGNS['caution']} {news}")
        set_tip(self.link_news, str(state.error or ""))
        self.link_news.setVisible(bool(news))
        self.reconnect.setVisible(bool(news))
        self._run.setVisible(not news)  # It would tell of the moment at which the link dropped.

    def _show_run(self) -> None:
        live = self._runner.live
        self._run.setText(live.status_line() if live else "")
        set_tip(self._run, live.ended.folder if live and live.ended else "")
