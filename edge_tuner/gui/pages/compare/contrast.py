"""One set-up against the baseline: its figures, its settings, and every set-up's distribution."""

import re

from PySide6.QtWidgets import QWidget

from edge_tuner.gui.shell.theme import colors
from edge_tuner.gui.widgets.building_blocks import GAP, Card, as_tip, column, label, row, set_tip
from edge_tuner.gui.widgets.chart import ChartWidget, legend_entry
from edge_tuner.gui.widgets.editors import ChoiceEditor
from edge_tuner.gui.widgets.tables import TextTable
from edge_tuner.results import wording
from edge_tuner.results.comparisons.compare import Comparison, Contrast, distributions_of
from edge_tuner.results.comparisons.figures import DISTRIBUTIONS
from edge_tuner.results.comparisons.quality import quality_notes, quality_rows
from edge_tuner.results.series import distribution
from edge_tuner.schema.run.records import PIPELINE

# In a small window, the table of figures scrolls before the chart becomes too low to read.
_LEAST_TABLE_PX = 150
_LEAST_CHART_PX = 170
_LONG_WORD = re.compile(r"[^\s-]{17,}")
_MARGIN_PX = 9  # for the labels at the two ends of the axis


def _breakable(text: str) -> str:
    """Lets a long word wrap. A table would cut off its end, which may be the part that differs."""
    return _LONG_WORD.sub(
        lambda word: re.sub(r"([_.,]|[^_.,]{12})", "\\1\N{ZERO WIDTH SPACE}", word[0]), text
    )


class _ShareChart(ChartWidget):
    """Its upright axis runs from 0 to 100%, whatever is drawn."""

    def __init__(self, title: QWidget) -> None:
        super().__init__(title, suffix="")
        self.plot.getAxis("left").setTicks([[(share, f"{share}%") for share in range(0, 101, 25)]])
        self.plot.setMouseEnabled(x=False)

    def fit_height(self) -> None:
        margin = 100 * _MARGIN_PX / max(40, self.plot.getViewBox().height())
        self.plot.setYRange(-margin, 100 + margin, padding=0)


class ContrastView(QWidget):
    """Shows one contrast of a comparison. The Compare page makes it."""

    def __init__(self) -> None:
        super().__init__()
        self.figures = TextTable("Differences")
        self.settings = TextTable("What differs", wrap=True)
        self._same = label("None.", "muted")
        self.choice = ChoiceEditor({}, lambda _: self._draw(), "title")
        self.choice.setAccessibleName("Distribution shown")
        set_tip(self.choice, "Which figure's distribution is drawn. Further left is faster.")
        self.chart = _ShareChart(self.choice)
        self.chart.restyle()
        self._comparison: Comparison | None = None
        figures = self._figures_card = Card()
        settings = Card("What differs")
        chart = Card()
        chart.setMinimumHeight(_LEAST_CHART_PX)
        set_tip(
            figures, "Means over each side's runs. A request that did not complete counts as infinitely slow."
        )
        figures.add(self.figures)
        settings.add(self.settings, self._same)
        settings.body.addStretch()
        settings.body.setStretchFactor(self.settings, 1000)
        chart.add(self.chart)
        below = row(chart, settings, spacing=GAP)
        below.setStretch(0, 1)
        below.setStretch(1, 1)
        layout = column(figures, below)
        layout.setStretch(0, 1000)
        layout.setStretch(1, 1)
        self.setLayout(layout)

    def show_contrast(self, comparison: Comparison, contrast: Contrast) -> None:
        self._comparison = comparison
        letter = contrast.side.letter
        theme = colors()
        self.figures.show_rows(
            ("", "A", letter, *wording.DIFFERENCE_HEADER),
            wording.difference_rows(contrast),
            {"better": theme.good, "worse": theme.bad, "noise unknown": theme.caution},
        )
        self._explain_quality(contrast)
        self.figures.fit_height()
        margins = self._figures_card.body.contentsMargins()
        self._figures_card.setMaximumHeight(
            self.figures.maximumHeight() + margins.top() + margins.bottom() + 2
        )
        self.figures.setMinimumHeight(min(_LEAST_TABLE_PX, self.figures.maximumHeight()))
        device = {key: contrast.settings[key] for key in ("machine", "device") if key in contrast.settings}
        differing = wording.differing_rows(device | contrast.hardware | contrast.settings)
        self.settings.show_rows(
            ("", "A", letter), [(name, *map(_breakable, both)) for name, *both in differing]
        )
        self.settings.setVisible(bool(differing))
        self._same.setVisible(not differing)
        runs = [run for side in comparison.sides for run in side.runs]
        titles = distributions_of(comparison.sides)
        drawn = [name for name in titles if len(distribution(runs, name).x)] or ["ttfb_ms"]
        of_turns = DISTRIBUTIONS if all(run.info.task == PIPELINE for run in runs) else ()
        self.choice.set_choices(
            {name: f"{'Turns' if name in of_turns else 'Requests'} by {titles[name]}" for name in drawn}
        )
        self._draw()

    def _explain_quality(self, contrast: Contrast) -> None:
        """Its rows are the table's last. A label below them would leave the chart no room."""
        tip = as_tip("\n".join(quality_notes(contrast.quality, contrast.side.letter)))
        rows = self.figures.rowCount()
        for place in range(rows - len(list(quality_rows(contrast.quality))), rows):
            for position in range(self.figures.columnCount()):
                if cell := self.figures.item(place, position):
                    cell.setToolTip(tip)

    def _draw(self) -> None:
        sides = self._comparison.sides if self._comparison else []
        curves = [distribution(side.runs, self.choice.currentData()) for side in sides]
        slowest = max((curve.x.max(initial=0) for curve in curves), default=0)
        self.chart.plot.setXRange(0, 1.03 * slowest or 1, padding=0)
        self.chart.show_curves(curves)
        self.chart.fit_height()
        self.chart.show_legend(
            [
                legend_entry("●", colors().engine(index).name(), side.letter)
                for index, side in enumerate(sides)
            ]
        )
