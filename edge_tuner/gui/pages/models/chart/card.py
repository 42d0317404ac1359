"""The chart under its title, with the button that replaces an assumed quality by a measured one."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QMenu

from edge_tuner.app.models.ranking.rows import Row
from edge_tuner.gui.dialogs import questions
from edge_tuner.gui.pages.models.chart.plots import device_plot, quality_plot, size_plot
from edge_tuner.gui.pages.models.chart.scatter import Plot, Scatter
from edge_tuner.gui.pages.models.progress_line import ProgressLine
from edge_tuner.gui.pages.models.work.measuring import QualityMeasurer, reference_for
from edge_tuner.gui.state.document import ProjectDocument
from edge_tuner.gui.widgets.building_blocks import Card, button, set_tip
from edge_tuner.gui.widgets.disabling import enable_unless
from edge_tuner.gui.widgets.editors import ChoiceEditor
from edge_tuner.gui.widgets.tunable_form import CONTROL_HEIGHT
from edge_tuner.schema.models.offer import ModelOffer

_QUALITY = "quality"
_SIZE = "size"
_MEMORY = "memory"
_TITLES = {_QUALITY: "Quality vs speed", _SIZE: "Size vs speed", _MEMORY: "Memory vs speed"}
_MEASURES_LOSS = "Measure what this file loses against a larger one of its model."
_MEASURES_WORDS = "Measure the share of words that this model gets wrong."
_COLORS = "Green meets the targets, and amber misses them."


class ChartCard(Card):
    """The page tells it the rows and the selection. A click on a dot comes back through `scatter.picked`."""

    def __init__(
        self, document: ProjectDocument, measurer: QualityMeasurer, on_redraw: Callable[[], object]
    ) -> None:
        self.choice = ChoiceEditor({_QUALITY: _TITLES[_QUALITY]}, lambda _: on_redraw(), "title")
        super().__init__(self.choice)
        self._document = document
        self._measurer = measurer
        self._offer: ModelOffer | None = None
        self._reference: ModelOffer | None = None
        self._is_of_devices = False
        self._has_had_quality = True
        self.choice.setAccessibleName("Chart")
        set_tip(self.choice, f"Quality is drawn for the files of one model, and size for all. {_COLORS}")
        self.scatter = Scatter()
        self.line = ProgressLine("Measurement's progress")
        self.measure = button("Measure", "", lambda: None, "menu")
        menu = QMenu(self)
        self.on_bundled = QAction(menu)
        self.on_bundled.triggered.connect(lambda: self._start(None))
        self.on_own = QAction(menu)
        self.on_own.triggered.connect(lambda: self._start_on_own())
        menu.addActions([self.on_bundled, self.on_own])
        self.measure.setMenu(menu)
        self.cancel = button("Cancel", "Stop measuring.", measurer.cancel)
        for control in (self.measure, self.cancel):
            control.setFixedHeight(CONTROL_HEIGHT)
        self.heading.addWidget(self.measure)
        self.heading.addWidget(self.cancel)
        self.body.setContentsMargins(14, 8, 10, 6)
        self.body.setSpacing(2)
        self.body.addWidget(self.scatter, 1)
        self.add(self.line)
        measurer.changed.connect(self._show_measuring)

    def show_nothing(self) -> None:
        self._offer = None
        self.scatter.show_plot(Plot(), "")
        self._show_measuring()

    def show_models(
        self, every: Mapping[str, Row], listed: Mapping[str, Row], selected: str, offers: Sequence[ModelOffer]
    ) -> None:
        """`every` also has the files that are folded away. Quality is drawn for those too."""
        chosen = every[selected]
        task = chosen.offer.model.task
        has_quality = any(other.quality for other in every.values())
        self.choice.set_choices({name: _TITLES[name] for name in (_QUALITY,) * has_quality + (_SIZE,)})
        if has_quality and not self._has_had_quality:
            self.choice.show_value(_QUALITY)
        self._has_had_quality = has_quality
        is_of_quality = self.choice.currentData() == _QUALITY
        plot = quality_plot(every, chosen, task) if is_of_quality else size_plot(listed, task)
        self.scatter.show_plot(plot, selected)
        self._is_of_devices = False
        self._offer = chosen.offer
        self._reference = reference_for(chosen.offer, offers)
        self._show_measuring()

    def show_devices(self, rows: Mapping[str, Row], selected: str) -> None:
        self.choice.set_choices({_MEMORY: _TITLES[_MEMORY]})
        self.scatter.show_plot(device_plot(rows, rows[selected].offer.model.task), selected)
        self._is_of_devices = True
        self._has_had_quality = False
        self._offer = None
        self._show_measuring()

    @property
    def _hears(self) -> bool:
        return self._document.task.takes_audio

    def _show_measuring(self) -> None:
        status = self._measurer.status
        had_focus = self.measure.hasFocus() or self.cancel.hasFocus()
        self.cancel.setVisible(bool(status))
        self.measure.setVisible(not (status or self._is_of_devices))
        if had_focus:
            (self.cancel if status else self.measure).setFocus()
        why_not = "Select a model first."
        if self._offer:
            why_not = self._measurer.why_not(self._document.setup, self._offer, self._reference)
        enable_unless(self.measure, why_not)
        set_tip(self.measure, why_not or (_MEASURES_WORDS if self._hears else _MEASURES_LOSS))
        self.on_bundled.setText("On the bundled voice commands" if self._hears else "On the bundled text")
        self.on_own.setText("On your own recordings…" if self._hears else "On your own text…")
        if status:
            self.line.show_progress(status.text, status.share)
        else:
            self.line.show_text(self._caption(why_not) if self.scatter.plot.dots else "")

    def _caption(self, why_not: str) -> str:
        if self.choice.currentData() != _QUALITY:
            return f"{_COLORS} Click a dot to select it."
        if not any(dot.basis == "assumed" for dot in self.scatter.plot.dots):
            return f"Measured. {_COLORS}"
        is_ready = self._reference and not why_not
        advice = f"Measure it against {self._reference.quantization}." if self._reference and is_ready else ""
        return f"○ is the typical loss of that quantization, not this model's own. {advice}".strip()

    def _start_on_own(self) -> None:
        if self._hears:
            sample = questions.choose_folder(self, "Choose recordings with their transcripts")
        else:
            filters = "Text (*.txt *.md);;All files (*)"
            sample = questions.choose_file(self, "Choose a text like those that the model will see", filters)
        if sample:
            self._start(sample)

    def _start(self, sample: Path | None) -> None:
        if self._offer:
            self._measurer.measure(self._document.whole, self._offer, self._reference, sample)
