"""Lays out the Run page, and redraws it from one timer."""

import time

from PySide6.QtCore import Qt, QTimer, QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QSplitter

from edge_tuner.app.live import LiveRun
from edge_tuner.gui.document import Document
from edge_tuner.gui.pages.page import Page
from edge_tuner.gui.pages.run.charts import Charts
from edge_tuner.gui.pages.run.controls import WorkloadCard, routing_card
from edge_tuner.gui.pages.run.details import Details
from edge_tuner.gui.pages.run.figures import Figures
from edge_tuner.gui.pages.run.session import SessionCard
from edge_tuner.gui.runner import Runner
from edge_tuner.gui.widgets.basics import GAP, column, row, scrolling
from edge_tuner.gui.widgets.fields import FORM_WIDTH
from edge_tuner.gui.widgets.notices import Message, Notices, Offer

_REDRAW_MS = 150
_REST_PER_REDRAW = 15  # a long run is redrawn less often, to leave the CPU to the engines


class RunPage(Page):
    title = "Run"

    def __init__(self, document: Document, runner: Runner) -> None:
        super().__init__(document)
        self._runner = runner
        self._stage: object = None
        self.workload, self.routing, self.session = (
            WorkloadCard(document),
            routing_card(document),
            SessionCard(runner),
        )
        self.notices, self.figures, self.charts, self.details = Notices(), Figures(), Charts(), Details()
        splitter = QSplitter(Qt.Orientation.Vertical)
        splitter.setHandleWidth(GAP)
        splitter.setChildrenCollapsible(False)
        splitter.addWidget(self.charts)
        splitter.addWidget(self.details)
        splitter.setStretchFactor(0, 1)
        splitter.setSizes([1000, 140])
        results = column(self.figures, self.notices, splitter)
        results.setStretch(2, 1)
        settings = scrolling(column(self.workload, self.routing, None), FORM_WIDTH)
        self.session.setFixedWidth(FORM_WIDTH)
        self.setLayout(row(column(settings, self.session), results, spacing=0))
        self._timer = QTimer(self)
        self._timer.setSingleShot(True)
        self._timer.timeout.connect(self._redraw)
        runner.changed.connect(self._redraw_soon)

    def refresh(self) -> None:
        self.workload.refresh()
        self.routing.refresh()
        self._redraw()

    def restyle(self) -> None:
        self.charts.restyle()
        self._redraw()

    def release(self) -> None:
        self._timer.stop()
        self._runner.changed.disconnect(self._redraw_soon)
        self.charts.release()

    def _redraw_soon(self) -> None:
        if self.isVisible() and not self._timer.isActive():
            self._timer.start()

    def _redraw(self) -> None:
        began, live = time.perf_counter(), self._runner.live
        self.session.refresh()
        self.figures.show_run(live)
        self.charts.show_run(live, self.document.project.targets.ttfb_ms)
        self.details.show_run(live)
        self.notices.show_messages(self._messages(live))
        if live:
            self._follow_stage(live)
        self._timer.setInterval(
            max(_REDRAW_MS, round((time.perf_counter() - began) * 1000 * _REST_PER_REDRAW))
        )

    def _follow_stage(self, live: LiveRun) -> None:
        """Shows the log of the engine that is starting or has failed, and then the requests."""
        notable = [
            status.engine for status in live.engines.values() if status.state in ("starting", "failed")
        ]
        stage = (live, "replay") if live.replay else (live, *notable)
        if stage != self._stage:
            self._stage = stage
            if live.replay:
                self.details.show_requests()
            elif notable:
                self.details.show_log(notable[0])

    def _messages(self, live: LiveRun | None) -> list[Message]:
        if live is None:
            return [Message("plain", "Press Run to start the engines and replay this workload on them.")]
        notes = (
            [f"Reshaped: {'; '.join(live.replay.reshaping)}."]
            if live.replay and live.replay.reshaping
            else []
        )
        if live.simulated:
            notes.insert(0, "Simulated at assumed speeds: these figures are not measurements.")
        if live.ended and live.ended.run and live.ended.run.state == "stopped":
            notes.append("Stopped early, and stored as a partial run.")
        if live.project != self.document.project:
            notes.append("The settings have changed since this run began.")
        warnings = list(live.summary().warnings) if live.ended else []
        messages = (
            [Message("caution" if live.simulated or warnings else "plain", " ".join(notes + warnings))]
            if notes or warnings
            else []
        )
        if live.ended and live.ended.error:
            folder = QUrl.fromLocalFile(live.ended.folder)
            offers = (
                [Offer("Open its folder", lambda: QDesktopServices.openUrl(folder))]
                if live.ended.folder
                else []
            )
            messages.insert(0, Message("bad", live.ended.error, offers))
        return messages
