"""Lays out the Compare page, and compares the ticked runs off the GUI thread."""

from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QSizePolicy

from edge_tuner.gui.pages.compare.contrast import ContrastView
from edge_tuner.gui.pages.compare.run_list import RunList
from edge_tuner.gui.pages.page import Page, PageContext
from edge_tuner.gui.state.background import Background
from edge_tuner.gui.widgets.building_blocks import GAP, button, column, label, row, set_tip
from edge_tuner.gui.widgets.disabling import enable_unless
from edge_tuner.gui.widgets.editors import ChoiceEditor
from edge_tuner.gui.widgets.notices import Notice, NoticeArea
from edge_tuner.gui.widgets.stored_run_buttons import ReportButton
from edge_tuner.results.comparisons.compare import Comparison, Contrast, compare
from edge_tuner.results.comparisons.noise import LEAST_PAIRS
from edge_tuner.results.report.charts import distribution_name
from edge_tuner.results.stored import open_run
from edge_tuner.results.wording import side_title

_TOPIC = "comparing"
_COMPARING = "The runs are being compared."
_TWO_MACHINES = "These two ran on different machines. Run each of them again on its own."
_INVITATION = "Tick two or more runs to compare them. Run once, change a setting, and run again."


class ComparePage(Page):
    """Answers which set-up was better, for the runs that are ticked in its list."""

    title = "Compare"

    def __init__(self, context: PageContext) -> None:
        runner = context.runner
        stored = context.stored
        super().__init__(context.document)
        self.comparison: Comparison | None = None
        self._baseline: Path | None = None
        self._compared: list[Path] = []
        self._background = Background(self)
        self.runs = RunList(stored)
        self.notice_area = NoticeArea()
        self.view = ContrastView()
        self.baseline = ChoiceEditor({}, self._choose_baseline)
        self.other = ChoiceEditor({}, lambda _: self._show_contrast())
        for editor, name in ((self.baseline, "Baseline"), (self.other, "Compared with it")):
            editor.setAccessibleName(name)
            editor.setMinimumSize(120, 28)
            editor.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
            set_tip(editor, f"{name}. Runs with the same settings count as one set-up.")
        self.repeat = button(
            "Repeat in turn",
            f"Run these two set-ups {LEAST_PAIRS} times each, one after the other, to measure the noise.",
            lambda: stored.repeat_in_turn(self._two_setups()),
        )
        self.report = ReportButton(stored, self._folders, self._chart_titles)
        words = label("Baseline", "muted"), label("against", "muted")
        self._heading = words[0], self.baseline, words[1], self.other, self.repeat, self.report
        sides = row(*self._heading[:4], spacing=8)
        conclusion = row(self.notice_area, self.repeat, self.report, spacing=8)
        for stretched, layout in (
            (self.baseline, sides),
            (self.other, sides),
            (self.notice_area, conclusion),
        ):
            layout.setStretchFactor(stretched, 1)
        for action in (self.repeat, self.report):
            action.setFixedHeight(34)
            conclusion.setAlignment(action, Qt.AlignmentFlag.AlignTop)
        results = column(sides, conclusion, self.view, None)
        results.setStretch(2, 1000)
        self.setLayout(row(self.runs, results, spacing=GAP))
        self.runs.ticks_changed.connect(self._compare)
        runner.ended.connect(self._refresh_if_shown)
        runner.mirrored.connect(self._refresh_if_shown)
        self._show_notice(Notice("plain", _INVITATION))

    def refresh(self) -> None:
        self.runs.refresh()

    def restyle(self) -> None:
        self.view.chart.restyle()
        self._show_contrast()

    def release(self) -> None:
        self._background.cancel(_TOPIC)
        self.runs.ticks_changed.disconnect(self._compare)
        self.view.chart.release()

    def _folders(self) -> list[Path]:
        """Returns the folders of the ticked runs, with the baseline first."""
        return sorted(self.runs.ticked, key=lambda folder: folder != self._baseline)

    def _chart_titles(self) -> dict[str, str]:
        return {distribution_name(self.view.choice.currentData()): "This chart"}

    def _contrast(self) -> Contrast:
        assert self.comparison
        return self.comparison.contrasts[max(0, self.other.currentIndex())]

    def _two_setups(self) -> list[Path]:
        assert self.comparison
        return [side.runs[0].folder for side in (self.comparison.baseline, self._contrast().side)]

    def _choose_baseline(self, folder: str) -> None:
        self._baseline = Path(folder)
        self._compare()

    def _compare(self) -> None:
        folders = self._folders()
        if len(folders) < 2:
            self._background.cancel(_TOPIC)
            self._show_notice(Notice("plain", _INVITATION))
            return
        if folders != self._compared:
            self.notice_area.show_notices([Notice("plain", "Comparing…")])
            for widget in (self.repeat, self.report, self.view):
                enable_unless(widget, _COMPARING)
        self._compared = folders
        self._background.start(
            _TOPIC,
            lambda: compare(list(map(open_run, folders))),
            self._show_comparison,
            lambda problem: self._show_notice(Notice("bad", problem)),
        )

    def _show_comparison(self, comparison: Comparison) -> None:
        self.comparison = comparison
        sides = comparison.sides
        self.baseline.set_choices({str(side.runs[0].folder): side_title(side) for side in sides})
        self.baseline.show_value(str(sides[0].runs[0].folder))
        self.other.set_choices({side.letter: side_title(side) for side in sides[1:]})
        self.runs.show_sides({run.folder: place for place, side in enumerate(sides) for run in side.runs})
        self._show_contrast()

    def _show_contrast(self) -> None:
        if self.comparison:
            contrast = self._contrast()
            flags = [Notice("caution", " ".join(contrast.flags))] if contrast.flags else []
            self.notice_area.show_notices([Notice("plain", contrast.conclusion), *flags])
            for widget in (*self._heading, self.view):
                widget.show()
                enable_unless(widget, "")
            is_one_machine = contrast.side.machine == self.comparison.baseline.machine
            enable_unless(self.repeat, "" if is_one_machine else _TWO_MACHINES)
            self.view.show_contrast(self.comparison, contrast)

    def _show_notice(self, notice: Notice) -> None:
        self.comparison = None
        self.runs.show_sides({})
        self.notice_area.show_notices([notice])
        for widget in (*self._heading, self.view):
            widget.hide()
