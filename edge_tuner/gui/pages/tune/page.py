"""Lays out the Tune page, and shows a tuning and a capacity sweep as they go."""

from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QProgressBar

from edge_tuner.app.tuning import readiness, tuning
from edge_tuner.gui.pages.page import Page, PageContext
from edge_tuner.gui.pages.tune.calibration_card import CalibrationCard
from edge_tuner.gui.pages.tune.charts import CandidatesChart, CapacityChart
from edge_tuner.gui.pages.tune.controls import GoalCard, HoldCard
from edge_tuner.gui.pages.tune.search_runner import SearchRunner
from edge_tuner.gui.state.background import Background
from edge_tuner.gui.widgets.building_blocks import (
    GAP,
    Card,
    ElidedLabel,
    button,
    column,
    label,
    row,
    scrolling,
)
from edge_tuner.gui.widgets.disabling import enable_unless
from edge_tuner.gui.widgets.notices import Notice, NoticeArea
from edge_tuner.gui.widgets.tables import TextTable
from edge_tuner.gui.widgets.tunable_form import FORM_WIDTH
from edge_tuner.results.wording import SIMULATED
from edge_tuner.schema.run.trials import TuningRecord
from edge_tuner.schema.search_messages import TUNING
from edge_tuner.schema.units import format_seconds
from edge_tuner.search import wording

_INVITATION = (
    "Press Tune. It simulates many set-ups, measures the few that can win against the current one, "
    "and tells you whether a change is worth making."
)
_CAPACITY_INVITATION = "How many users at once can the current settings hold within the targets?"
_TONES = {"gain": "good", "keep": "plain", "none": "caution"}
_BAR_STEPS = 1000
_TICK_MS = 500


class TunePage(Page):
    """Answers which set-up is best, and how many users the current one holds."""

    title = "Tune"

    def __init__(self, context: PageContext) -> None:
        super().__init__(context.document)
        self._context = context
        self._background = Background(self)
        self._drawn: list[object] = []
        self.searches = SearchRunner(context.runner, self)
        self.goal = GoalCard(self.document)
        self.hold = HoldCard(self.document)
        self.calibration = CalibrationCard(context, self.searches)

        self.tune = button(
            "Tune",
            "Search for the best set-up, and confirm it by measurement.",
            lambda: self._tune(resume=False),
        )
        self.resume = button(
            "Resume", "Go on with the tuning that was left unfinished.", lambda: self._tune(resume=True)
        )
        self.apply = button(
            "Apply", "Take the selected set-up's settings into the project. It can be undone.", self._apply
        )
        self.sweep = button(
            "Find capacity",
            "Find how many users at once the current settings hold within the targets.",
            self._sweep,
        )
        self.status = ElidedLabel()
        self.time_left = label(role="muted")
        self._bar = QProgressBar()
        self._bar.setTextVisible(False)
        self._bar.setAccessibleName("Progress")
        self.stop = button("Stop", "Stop this. A tuning can be resumed.", self.searches.stop)
        self._progress = Card()
        self._progress.body.addLayout(row(self.status, None, self.time_left, self.stop, spacing=10))
        self._progress.add(self._bar)

        self.verdict = NoticeArea()
        self.chart = CandidatesChart()
        self.table = TextTable("Finalists", wide_column=1)
        self.table.setTextElideMode(Qt.TextElideMode.ElideMiddle)  # set-ups differ most at their ends
        self.chosen_title = label(wrap=True)
        self.chosen_title.hide()
        self.table.itemSelectionChanged.connect(self._show_buttons)
        self.table.itemSelectionChanged.connect(self._show_chosen)
        self.method = label(role="small", wrap=True)
        best = Card("Best set-up", self.resume, self.apply, self.tune)
        best.add(self.verdict, self.chart, self.table, self.chosen_title, self.method)
        best.body.setSpacing(8)
        self.chart.setFixedHeight(220)
        self.capacity_text = label(wrap=True)
        self.capacity_chart = CapacityChart()
        capacity = Card("Capacity", self.sweep)
        capacity.add(self.capacity_text, self.capacity_chart)
        capacity.body.setSpacing(8)
        self.capacity_chart.setFixedHeight(190)
        self._results = scrolling(column(best, capacity, None))
        pinned = column(self._progress)
        pinned.setContentsMargins(0, 0, GAP, 0)
        controls = scrolling(column(self.goal, self.hold, self.calibration, None), FORM_WIDTH)
        self.setLayout(row(controls, column(self._results, pinned), spacing=0))

        self._clock = QTimer(self)
        self._clock.timeout.connect(self._show_progress)
        self.searches.changed.connect(self._show)
        self.searches.ended.connect(self.calibration.refresh)
        self.searches.failed.connect(lambda text: context.report(Notice("bad", text)))
        self.searches.ended.connect(self.calibration.check_power_mode)
        self.document.replaced.connect(self.searches.forget)
        self.document.replaced.connect(self._refresh_if_shown)  # It may have a stored tuning of its own.
        context.runner.searches_mirrored.connect(self._refresh_if_shown)
        context.runner.changed.connect(self._show_buttons)
        self.restyle()

    @property
    def record(self) -> TuningRecord | None:
        return self.searches.tuning.record if self.searches.tuning else None

    def refresh(self) -> None:
        setup = self.document.whole
        for card in (self.goal, self.hold, self.calibration):
            card.refresh()
        if not (self.record and self.record.finding and tuning.is_about(self.record, setup)):
            self._background.start(
                "finding", lambda: tuning.last_tuning(setup), self._take_stored, self.searches.failed.emit
            )
        self._show()

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self.calibration.check_power_mode()

    def restyle(self) -> None:
        self.chart.restyle()
        self.capacity_chart.restyle()
        self._drawn = []
        self._show()

    def release(self) -> None:
        self._clock.stop()
        self.searches.blockSignals(True)
        self._background.cancel("finding")
        self.chart.release()
        self.capacity_chart.release()

    def _take_stored(self, stored: tuning.StoredTuning | None) -> None:
        if stored and not self.searches.activity:
            self.searches.tuning = stored
            self._show()

    def _tune(self, *, resume: bool) -> None:
        if self._context.may_start():
            self.searches.tune(self.document.whole, resume=resume)

    def _sweep(self) -> None:
        if readiness.is_for_another_device(self.document.whole) or self._context.may_start():
            self.searches.sweep(self.document.whole)

    def _apply(self) -> None:
        number = self._chosen_number()
        assert self.record
        assert number is not None
        whole = self.document.whole
        self.document.adopt(tuning.applied_setup(self.record, whole, number))

    def _chosen_number(self) -> int | None:
        """Returns the set-up that is selected in the table, or else the winner if there is one."""
        if rows := self.table.selectionModel().selectedRows():
            return rows[0].row()
        return tuning.winner_number(self.record) if self.record else None

    def _why_not_applied(self, record: TuningRecord) -> str:
        setup = self.document.whole
        number = self._chosen_number()
        if number is None:
            return "Select a measured set-up in the table."
        if number not in tuning.measured_numbers(record):
            return "This set-up has not been measured."
        if tuning.applied(record, setup, number) == setup.project:
            return "The project has these settings."
        return ""

    def _show(self) -> None:
        record = self.record
        capacity = self.searches.capacity_of(self.document.whole.project)
        self._show_progress()
        self._show_buttons()
        self.verdict.show_notices(self._verdict(record))
        if self._drawn == [record, capacity]:
            return
        before = self._drawn or [capacity]
        self._drawn = [record, capacity]
        searched = bool(record and record.candidates)
        for widget in (self.chart, self.table, self.method):
            widget.setVisible(searched)
        self.table.clearSelection()
        if record and searched:
            self.chart.show_tuning(record)
            self.table.show_rows(wording.finalist_header(record), wording.finalist_rows(record))
            self.table.fit_height()
            self.method.setText(wording.method(record))
        self.capacity_text.setText((capacity and capacity.text) or _CAPACITY_INVITATION)
        self.capacity_chart.setVisible(capacity is not None)
        if capacity:
            self.capacity_chart.show_capacity(capacity, self.document.whole.project)
        if capacity and capacity is not before[-1]:
            QTimer.singleShot(0, self, lambda: self._results.ensureWidgetVisible(self.capacity_chart))

    def _verdict(self, record: TuningRecord | None) -> list[Notice]:
        setup = self.document.whole
        if self.searches.activity == TUNING:
            if record and record.simulated:
                return [Notice("plain", SIMULATED)]
            return [Notice("caution", line) for line in wording.disagreement_lines(record)] if record else []
        if not record:
            simulated = (
                " The simulated engine only shows how it works." if readiness.is_simulated(setup) else ""
            )
            return [Notice("plain", readiness.why_not_tuned(setup) or _INVITATION + simulated)]
        lines = wording.verdict_lines(record)
        if not tuning.is_about(record, setup):
            lines.append(_what_changed(record, tuning.number_in_use(record, setup)))
        tone = (
            _TONES[record.finding.outcome]
            if record.finding and not wording.falls_short(record)
            else "caution"
        )
        return [Notice(tone, "\n".join(lines))]

    def _show_progress(self) -> None:
        self._progress.setVisible(bool(self.searches.activity))
        if not self.searches.activity:
            self._clock.stop()
            return
        self._clock.start(_TICK_MS)
        text, left_s, share = self.searches.progress()
        self.status.setText(text)
        self.time_left.setText(f"about {format_seconds(left_s)} left" if left_s else "")
        self._bar.setRange(0, 0 if share is None else _BAR_STEPS)
        self._bar.setValue(round((share or 0) * _BAR_STEPS))

    def _show_buttons(self) -> None:
        setup = self.document.whole
        record = self.record
        busy = self._context.runner.why_busy if self._context.runner.running else ""
        current = record if record and tuning.is_about(record, setup) else None
        self.resume.setVisible(bool(current and not current.finding and not self.searches.activity))
        can_choose = record and not self.searches.activity and tuning.measured_numbers(record)
        if record and can_choose and tuning.number_in_use(record, setup) is not None:
            self.apply.show()
            enable_unless(self.apply, self._why_not_applied(record))
        else:
            self.apply.hide()
        for start_button in (self.tune, self.resume):
            enable_unless(start_button, busy or readiness.why_not_tuned(setup))
        enable_unless(self.sweep, busy or readiness.why_not_swept(setup))
        self.calibration.refresh_buttons()

    def _show_chosen(self) -> None:
        """Spells out the selected set-up, which its row may have to shorten."""
        cells = [item.text() for item in self.table.selectedItems()]
        self.chosen_title.setText(f"Set-up {cells[0]}: {cells[1]}. {cells[-1]}".strip() if cells else "")
        self.chosen_title.setVisible(bool(cells))


def _what_changed(record: TuningRecord, number_in_use: int | None) -> str:
    if number_in_use is None:
        return "The project has changed since."
    if number_in_use == tuning.winner_number(record):
        return "Applied."
    return " ".join((f"Set-up {number_in_use} is applied.", *wording.caveat_lines(record, number_in_use)))
