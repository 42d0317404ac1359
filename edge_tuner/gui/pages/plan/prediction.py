"""The Plan page's predicted figures, and the what-ifs that only they and the simulated engine follow."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QFontMetrics
from PySide6.QtWidgets import QSizePolicy, QWidget

from edge_tuner.app.tuning import readiness
from edge_tuner.app.tuning.forecasts import QUICK_REQUESTS, Forecast, forecast
from edge_tuner.app.tuning.ranges import (
    Range,
    format_range,
    format_share,
    losses_sentence,
    overload_sentence,
    wait_formatter,
)
from edge_tuner.gui.shell.theme import TEXT_PX, sized_font
from edge_tuner.gui.state.background import Background
from edge_tuner.gui.state.document import ProjectDocument
from edge_tuner.gui.widgets.building_blocks import Card, ElidedLabel, column, label, row, set_tip
from edge_tuner.gui.widgets.tunable_form import TunableForm
from edge_tuner.results.measures import MEASURES
from edge_tuner.results.wording import PER_USER, format_rtf
from edge_tuner.schema.project.what_if import WHAT_IF_KEYS, WhatIf
from edge_tuner.schema.run.records import PIPELINE, SIDE_BY_SIDE
from edge_tuner.schema.units import count_of, format_token_rate
from edge_tuner.search.rig import StopFlag

_TOPIC = "predicting"
_SETTLE_MS = 60  # a thread that computes while a slider moves would make it stutter
_MOST_FIGURES = 5
_LEAST_LETTERS = 13  # The figures share the width by the lengths of their names, or of a range.
_NOTE_LINES = 2  # which it always takes, or each new prediction would move the cards below
_BASES = {"calibrated": "calibrated", "stale": "stale calibration", "rough": "rough estimate"}
_ONE_USER = "One user"
_HELP = {
    _ONE_USER: "The tokens a second of a reply that has the device to itself, as speeds are published.",
    PER_USER: "The tokens a second of the median reply, under the Run page's workload.",
}


class _Figure(NamedTuple):
    name: str
    likeliest: str = "–"
    ends: str = ""

    @classmethod
    def of(cls, name: str, found: Range | None, format_one: Callable[[float], str]) -> "_Figure":
        if not found:
            return cls(name)
        likeliest = format_one(found.likely)
        ends = format_range(found, format_one)
        return cls(name, likeliest, "" if ends == likeliest else ends)


class _FigureColumn(QWidget):
    """A figure's likeliest value, between its name and its range."""

    def __init__(self) -> None:
        super().__init__()
        self.name = ElidedLabel("small")
        self.likeliest = ElidedLabel("value")
        self.ends = ElidedLabel("small")
        self.setLayout(column(self.name, self.likeliest, self.ends, spacing=0))
        # Its width is a share of the card's, so a new text needs no new layout.
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)

    def show_figure(self, figure: _Figure) -> None:
        self.name.setText(figure.name)
        self.likeliest.setText(figure.likeliest)
        self.ends.setText(figure.ends)
        set_tip(self, _HELP.get(figure.name, ""))


class PredictionCard(Card):
    """Simulates the workload in the background after each change, and shows its main figures with ranges."""

    def __init__(self, document: ProjectDocument) -> None:
        self.basis = ElidedLabel("muted")
        self._title = ElidedLabel("title")
        super().__init__(self._title, self.basis)
        self.forecast: Forecast | None = None  # None while it is being made
        self._document = document
        self._subject = ""
        self._background = Background(self)
        self._superseded = StopFlag()
        self._columns = [_FigureColumn() for _ in range(_MOST_FIGURES)]
        self._figure_row = row(*self._columns, spacing=6)
        self.body.addLayout(self._figure_row)
        self.note = label(role="small", wrap=True)
        self.note.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.note.setMinimumHeight(_NOTE_LINES * (QFontMetrics(sized_font(TEXT_PX - 1)).lineSpacing() + 1))
        self.add(self.note)
        self._timer = QTimer(self)
        self._timer.setSingleShot(True)
        self._timer.timeout.connect(self._start)
        self._show_figures(list(map(_Figure, (_ONE_USER, PER_USER, "TTFB p50", "TTFB p95", "Within target"))))

    @property
    def figures(self) -> dict[str, _FigureColumn]:
        return {shown.name.text(): shown for shown in self._columns if not shown.isHidden()}

    def refresh(self) -> None:
        service = self._document.service
        subject = "the pipeline" if self._document.whole.project.pipeline else service
        if subject != self._subject:  # Old figures may stay during an edit, but not under another title.
            self._subject = subject
            self._show_problem("")
        self._title.setText(f"Predicted for {subject}" if subject else "Predicted")
        self.cancel()
        self._timer.start(_SETTLE_MS)

    def cancel(self) -> None:
        self.forecast = None
        self._timer.stop()
        self._superseded.set()
        self._background.cancel(_TOPIC)

    def _start(self) -> None:
        setup = self._document.whole
        superseded = StopFlag()
        self._superseded = superseded
        if not readiness.fits(setup):
            self._show_problem("Nothing is predicted for a plan that does not fit.")
            return
        self._background.start(
            _TOPIC,
            lambda: forecast(setup, most_requests=QUICK_REQUESTS, check=superseded.check),
            self._show,
            self._show_problem,
        )

    def _show(self, found: Forecast) -> None:
        self.forecast = found
        if found.task == SIDE_BY_SIDE:
            found = found.services.get(self._document.service, found)
        counts = found.summary.requests
        self._show_figures(_figures_of(found, self._document.service))
        noun = "turn" if found.task == PIPELINE else "request"
        self.basis.setText(f"{count_of(counts.total, noun)} · {_BASES[found.calibration_status.basis]}")
        status = found.calibration_status
        set_tip(self, f"The Run page's workload, simulated.\n{status}\n{found.range_meaning}")
        notes = (
            "Under each likeliest value is its range.",
            "" if status.fresh else "Calibrate (Tune page) to narrow them.",
            overload_sentence(found.outcomes, found.plan),
            "" if status.calibration else status.problem,
            status.warning,
            found.caveat,
            losses_sentence(found.outcomes),
        )
        self.note.setText(" ".join(filter(None, notes)))

    def _show_problem(self, text: str) -> None:
        self._show_figures(list(map(_Figure, self.figures)))
        self.basis.setText("")
        self.note.setText(text)

    def _show_figures(self, figures: Sequence[_Figure]) -> None:
        for place, figure_column in enumerate(self._columns):
            figure_column.setVisible(place < len(figures))
        for figure_column, figure in zip(self._columns, figures, strict=False):
            figure_column.show_figure(figure)
            self._figure_row.setStretchFactor(figure_column, max(_LEAST_LETTERS, len(figure.name)))


def _figures_of(found: Forecast, service: str) -> list[_Figure]:
    """Returns the figures that suit the task, two waits, and the share within target."""
    outcomes = found.outcomes
    waits = {which: outcomes.figure("ttfb_ms", which) for which in ("p50", "p95")}
    longest = max(found.summary.phases, key=lambda phase: phase.mean_ms, default=None)
    longest_ms = outcomes.phase_ms(longest) if longest else None
    format_wait = wait_formatter(*waits.values(), longest_ms)
    wait = "Voice to voice" if found.task == PIPELINE else MEASURES[found.task].first_output
    if found.task == PIPELINE:
        own = _Figure.of(
            f"Longest: {longest.service}" if longest else "Longest part", longest_ms, format_wait
        )
    elif "rtf" in MEASURES[found.task].timings:
        own = _Figure.of("RTF p95", outcomes.figure("rtf", "p95"), format_rtf)
    elif MEASURES[found.task].counts_tokens:
        own = _Figure.of(PER_USER, outcomes.figure("user_tokens_per_s"), format_token_rate)
    else:
        own = _Figure.of("Requests a second", outcomes.figure("requests_per_s"), "{:,.2f}".format)
    alone = _one_user(found, service)
    return [
        *([_Figure.of(_ONE_USER, alone, format_token_rate)] if alone else []),
        own,
        *(_Figure.of(f"{wait} {which}", wait_ms, format_wait) for which, wait_ms in waits.items()),
        _Figure.of("Within target", outcomes.figure("attainment"), format_share),
    ]


def _one_user(found: Forecast, service: str) -> Range | None:
    """Of a pipeline, it returns the speed of the selected service, or else that of its language model."""
    parts = (found.services.get(service, found), *found.services.values())
    return next((part.one_user for part in parts if part.one_user), None)


class WhatIfCard(Card):
    """Edits the simulated scheduler, and shows only the settings of the one that is chosen."""

    def __init__(self, document: ProjectDocument) -> None:
        super().__init__("What if")
        self._document = document
        self.add(
            label("Only in simulation. No engine has these, and no export holds them.", "small", wrap=True)
        )
        self.form = TunableForm(document, self, *WhatIf.__struct_fields__)

    def refresh(self) -> None:
        self.form.refresh()
        shown = ("scheduler", *WHAT_IF_KEYS[self._document.project.simulation.scheduler])
        for key, field in self.form.rows.items():
            field.setVisible(key in shown)
