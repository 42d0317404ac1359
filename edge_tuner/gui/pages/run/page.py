"""Lays out the Run page, and redraws it from one timer."""

import time
from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt, QTimer, QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QApplication, QStackedWidget, QWidget

from edge_tuner.app.runs.live import LiveRun
from edge_tuner.gui.commands.fixes import real_engine_actions
from edge_tuner.gui.pages.page import Page, PageContext
from edge_tuner.gui.pages.run.charts import RunCharts
from edge_tuner.gui.pages.run.controls import AssistantCard, RoutingCard, SpeechCard, WorkloadCard
from edge_tuner.gui.pages.run.details import RunDetails
from edge_tuner.gui.pages.run.figures import HeadlineFigures
from edge_tuner.gui.pages.run.inflight import InflightByService
from edge_tuner.gui.pages.run.preview import Previewer, PreviewView
from edge_tuner.gui.pages.run.splitter import ResultsSplitter
from edge_tuner.gui.widgets.banners import NoticeLine, with_floating
from edge_tuner.gui.widgets.building_blocks import button, column, row, scrolling
from edge_tuner.gui.widgets.notices import Notice, NoticeAction
from edge_tuner.gui.widgets.service_tabs import WHOLE, ServiceTabs
from edge_tuner.gui.widgets.session_card import SessionCard
from edge_tuner.gui.widgets.stored_run_buttons import ReportButton, repeat_buttons
from edge_tuner.gui.widgets.tunable_form import FORM_WIDTH
from edge_tuner.results.labels import RunLabel
from edge_tuner.results.wording import run_heading
from edge_tuner.schema.worker_messages import ReplayStarted, with_service_name

_REDRAW_MS = 250
_STEP_MS = 30
_RECORDED = "Its requests were recorded: Run again replays them."
_RECORDED_BY_SERVICE = "Each service's requests were recorded, and its tab can save them."
_NO_NOTICE = "These figures come from real engines, and there is no warning about them."
_NOTABLE = ("starting", "failed")
_REST_PER_REDRAW = 40  # a long run is redrawn less often, to leave the CPU to the engines


def _where_it_serves(started: ReplayStarted) -> str:
    wyoming = (with_service_name(name, f"Wyoming at {url}.") for name, url in started.wyoming_urls.items())
    sentences = f"Serving at {started.url}, until you press Stop.", started.about_reach, *wyoming
    return " ".join(filter(None, sentences))


class RunPage(Page):
    """Answers how the set-up behaves. It shows the workload's preview, the live run or a stored one."""

    title = "Run"

    def __init__(self, context: PageContext) -> None:
        document = context.document
        runner = context.runner
        stored = context.stored
        super().__init__(document)
        self._runner = runner
        self._stored = stored
        self._opened: LiveRun | None = None  # a stored run, shown in place of the last one
        self._phase: object = None
        self._previewer = Previewer(document, self)
        self.workload = WorkloadCard(document, self._previewer, self._redraw)
        self.assistant = AssistantCard(document)
        self.speech = SpeechCard(document)
        self.routing = RoutingCard(document)
        self.session = SessionCard(document, runner, context.serve)
        self.preview = PreviewView(
            lambda: self.workload.choose_source(""),
            self.workload.choose_columns,
            self.workload.read_as_prompts,
        )
        self.notice_area = NoticeLine()
        self.tabs = ServiceTabs()
        self.inflight = InflightByService()
        self.figures = HeadlineFigures()
        self.charts = RunCharts()
        self.report = ReportButton(stored, self._folders, self._chart_titles, "quiet")
        name = button(
            "Name…", "Give this run a name and a note.", lambda: stored.edit_label(*self._folders()), "quiet"
        )
        self._stored_run_buttons = [name, *repeat_buttons(stored, self._folders, "quiet"), self.report]
        self.details = RunDetails(*self._stored_run_buttons)
        self._results = QWidget()
        self._stack = QStackedWidget()
        self._lay_out()
        self._timer = QTimer(self)
        self._second_step = QTimer(self)
        self._second_step.setInterval(_STEP_MS)
        for timer, step in ((self._timer, self._redraw), (self._second_step, self._redraw_text)):
            timer.setSingleShot(True)
            timer.timeout.connect(step)
        runner.changed.connect(self._redraw_soon)
        runner.began.connect(lambda: self.show_run(None))
        document.replaced.connect(self._leave_stored_run)
        stored.labelled.connect(self._note_label)
        stored.deleted.connect(self._note_deletion)
        self._previewer.changed.connect(self._show_preview)
        self.charts.picked.connect(self._select)
        self.details.requests.selected.connect(self.charts.mark_request)
        self.tabs.changed.connect(self._turn_to)

    @property
    def shown(self) -> LiveRun | None:
        return self._opened or self._runner.live

    def show_run(self, stored: LiveRun | None) -> None:
        """Shows a stored run, or the window's own latest run for None."""
        self._opened = stored
        self.tabs.show_chosen(WHOLE)
        self.workload.preview.setChecked(False)
        self._timer.start(_STEP_MS)

    def refresh(self) -> None:
        self._previewer.refresh()
        self.speech.setVisible("speech" in self.document.task.sections)
        self.assistant.setVisible(bool(self.document.whole.project.pipeline))
        for card in (self.workload, self.assistant, self.speech, self.routing):
            card.refresh()
        self.session.refresh()
        self._redraw()

    def restyle(self) -> None:
        self.charts.restyle()
        self.inflight.chart.restyle()
        self.preview.restyle()
        self._show_preview()
        self._redraw()

    def release(self) -> None:
        self._timer.stop()
        self._second_step.stop()
        self._runner.changed.disconnect(self._redraw_soon)
        self._previewer.changed.disconnect(self._show_preview)
        self.charts.release()
        self.inflight.chart.release()
        self.preview.release()

    def _lay_out(self) -> None:
        drawn = QWidget()
        drawn_layout = column(ResultsSplitter(self.charts, self.details), self.inflight)
        drawn_layout.setStretch(0, 1)
        drawn.setLayout(drawn_layout)
        results = column(self.tabs, self.figures, self.notice_area, spacing=8)
        results.addLayout(with_floating(drawn, [self.notice_area.unfolded], Qt.AlignmentFlag.AlignTop), 1)
        self._results.setLayout(results)
        self._stack.addWidget(self.preview)
        self._stack.addWidget(self._results)
        settings = scrolling(
            column(self.workload, self.assistant, self.speech, self.routing, None), FORM_WIDTH
        )
        self.session.setFixedWidth(FORM_WIDTH)
        self.setLayout(row(column(settings, self.session), self._stack, spacing=0))

    def _leave_stored_run(self) -> None:
        self.show_run(None)
        self._redraw()

    def _note_label(self, folder: Path, label: RunLabel) -> None:
        if self._opened and self._opened.is_stored_in(folder):
            self._opened.label = label
        self._redraw_text()

    def _note_deletion(self, folder: Path) -> None:
        if self._opened and self._opened.is_stored_in(folder):
            self._leave_stored_run()

    def _folders(self) -> list[Path]:
        ended = self.shown and self.shown.ended
        return [Path(ended.folder)] if ended and ended.folder else []

    def _chart_titles(self) -> dict[str, str]:
        if self.shown and self.shown.services:
            turns = {"voice-to-voice": "Voice to voice"} if self.shown.about.project.pipeline else {}
            return {**turns, "inflight": "Inflight requests"}
        third = self.charts.third_name
        return {
            "inflight": "Inflight requests",
            "ttfb": self.charts.ttfb_title.text().removesuffix(" (ms)"),
            third: self.charts.choice.currentText(),
        }

    def _chosen_part(self, live: LiveRun) -> LiveRun:
        """Returns the service whose tab is chosen, or else the whole run."""
        return live.services.get(self.tabs.chosen, live)

    def _turn_to(self, service: str) -> None:
        if service in self.document.whole.project.services:
            self.document.select(service)  # so that the cards beside its figures are its own
        self._redraw()
        self._redraw_text()

    def _select(self, request_id: int) -> None:
        self._redraw_text()  # the table may be a step behind the charts
        self.details.select(request_id)

    def _show_preview(self) -> None:
        self.workload.refresh()
        self.preview.show_preview(self._previewer)

    def _redraw_soon(self) -> None:
        if self.isVisible() and not self._timer.isActive():
            self._timer.start()

    def _redraw(self) -> None:
        """Redraws the charts now and the text a moment later, so that the window takes input in between."""
        began = time.thread_time()
        live = self.shown
        self.workload.preview.setVisible(live is not None)
        showing_run = live and not self.workload.preview.isChecked()
        self._stack.setCurrentWidget(self._results if showing_run else self.preview)
        if live and showing_run:
            self._redraw_charts(live)
        self._second_step.start()
        self._timer.setInterval(
            max(_REDRAW_MS, round((time.thread_time() - began) * 1000 * _REST_PER_REDRAW))
        )

    def _redraw_charts(self, live: LiveRun) -> None:
        self.tabs.show_services(list(live.services), "Pipeline" if live.about.project.pipeline else "All")
        part = self._chosen_part(live)
        self.charts.setVisible(not part.services)
        self.inflight.setVisible(bool(part.services))
        if part.services:
            self.inflight.show_run(part)
        else:
            self.charts.show_run(part)

    def _redraw_text(self) -> None:
        self.session.refresh()
        if (live := self.shown) and self._stack.currentWidget() is self._results:
            self.figures.show_run(self._chosen_part(live))
            self.details.show_run(self._chosen_part(live))
            self.notice_area.show_notices(self._notices(live), otherwise=_NO_NOTICE)
            for run_button in self._stored_run_buttons:
                run_button.setVisible(bool(self._folders()) and not self._runner.running)
            self._follow_phase(live)

    def _follow_phase(self, live: LiveRun) -> None:
        """Shows the log of the engine that is starting or has failed, and then the requests."""
        statuses = self._chosen_part(live).statuses
        notable = [(status.service, status.engine) for status in statuses if status.state in _NOTABLE]
        phase = (live, "replay") if live.replay else (live, *notable)
        if phase != self._phase:
            self._phase = phase
            if live.replay:
                self.details.show_requests()
            elif notable:
                self.details.show_log(*notable[0])

    def _notices(self, live: LiveRun) -> list[Notice]:
        notes = live.notes()
        ended = live.ended
        actions: list[NoticeAction] = []
        if live.label.name and not self._opened:
            notes.insert(0, f"This run is named {live.label.name}.")
        if self._opened:
            notes.insert(0, f"This is the stored run {run_heading(self._folders()[0], live.label)}.")
            actions = [NoticeAction("Close", lambda: self.show_run(None))]
        elif live.replay and live.replay.url:
            if not ended:
                notes.insert(0, _where_it_serves(live.replay))
                actions = [NoticeAction("Copy", partial(QApplication.clipboard().setText, live.replay.url))]
            elif live.done and ended.folder:
                notes.insert(0, _RECORDED_BY_SERVICE if live.services else _RECORDED)
                part = self._chosen_part(live)
                if part.done and part.ended and not part.services:
                    save = partial(self._stored.save_workload, Path(part.ended.folder))
                    actions = [NoticeAction("Save as a workload…", save)]
        elif live.about.project != self.document.whole.project and not self._runner.repeating:
            notes.append("The settings have changed since this run began.")
        if live.about.simulated and not actions:
            actions += real_engine_actions(self, self.document)
        warnings = list(live.summary().warnings) if ended else []
        if ended and ended.error:  # It has a notice of its own.
            warnings = [warning for warning in warnings if ended.error not in warning]
        if live.about.project == self.document.whole.project:
            for setup in self.document.whole.services.values():
                if setup.starts_real_engines:
                    warnings += setup.kind.warnings(setup.plan.device, setup.inputs.report)  # a slow build
        tone = "caution" if live.about.simulated or warnings else "plain"
        own_note = ["Your note:", *live.label.note.split()] if live.label.note else []
        text = " ".join(notes + warnings + own_note)
        notices = [Notice(tone, text, actions)] if text else []
        if ended and ended.error:
            folder = QUrl.fromLocalFile(ended.folder)
            show = (
                [NoticeAction("Open its folder", lambda: QDesktopServices.openUrl(folder))]
                if ended.folder
                else []
            )
            notices.insert(0, Notice("bad", ended.error, show))
        return notices
