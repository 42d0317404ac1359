"""The Plan page's predicted figures, and the what-ifs that only they and the simulated engine follow."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from PySide6.QtCore import QTimer

from edge_tuner.app.tuning import readiness
from edge_tuner.app.tuning.forecasts import Forecast, forecast
from edge_tuner.app.tuning.ranges import Range, format_range, format_share, format_with_range, losses_sentence
from edge_tuner.gui.state.background import Background
from edge_tuner.gui.state.document import ProjectDocument
from edge_tuner.gui.widgets.building_blocks import Card, ElidedLabel, column, label, row, set_tip
from edge_tuner.gui.widgets.tunable_form import TunableForm
from edge_tuner.results.measures import MEASURES
from edge_tuner.results.wording import ONE_USER, PER_USER, format_rtf
from edge_tuner.schema.project.what_if import WHAT_IF_KEYS, WhatIf
from edge_tuner.schema.run.records import PIPELINE, SIDE_BY_SIDE
from edge_tuner.schema.units import count_of, format_ms, format_token_rate
from edge_tuner.search.rig import StopFlag

_TOPIC = "predicting"
_SETTLE_MS = 60  # a thread that computes while a slider moves would make it stutter
_MOST_REQUESTS = 300
_BASES = {"calibrated": "calibrated", "stale": "stale calibration", "rough": "rough estimate"}


class _Figure(NamedTuple):
    name: str
    value: str = "–"
    likeliest: str = ""

    @classmethod
    def of(cls, name: str, found: Range | None, format_one: Callable[[float], str]) -> "_Figure":
        value = format_range(found, format_one)
        if not found or format_one(found.likely) == value:
            return cls(name, value)
        return cls(name, value, f"about {format_one(found.likely)}")


class PredictionCard(Card):
    """Simulates the workload in the background after each change, and shows four figures as ranges."""

    def __init__(self, document: ProjectDocument) -> None:
        self.basis = ElidedLabel("muted")
        self._title = ElidedLabel("title")
        super().__init__(self._title, self.basis)
        self.forecast: Forecast | None = None  # None while it is being made
        self._document = document
        self._subject = ""
        self._background = Background(self)
        self._superseded = StopFlag()
        self._names = [ElidedLabel("small") for _ in range(4)]
        self.values = [ElidedLabel("title") for _ in self._names]
        self.likeliest = [ElidedLabel("small") for _ in self._names]
        figures = row(spacing=8)
        for parts in zip(self._names, self.values, self.likeliest, strict=True):
            figures.addLayout(column(*parts, spacing=0), 1)
        self.body.addLayout(figures)
        self.note = label(role="small", wrap=True)
        self.add(self.note)
        self._timer = QTimer(self)
        self._timer.setSingleShot(True)
        self._timer.timeout.connect(self._start)
        self._show_figures([_Figure(name) for name in ("TTFB p50", "TTFB p95", PER_USER, "Within target")])
        self.note.hide()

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
            lambda: forecast(setup, most_requests=_MOST_REQUESTS, check=superseded.check),
            self._show,
            self._show_problem,
        )

    def _show(self, found: Forecast) -> None:
        self.forecast = found
        if found.task == SIDE_BY_SIDE:
            found = found.services.get(self._document.service, found)
        counts = found.summary.requests
        self._show_figures(_figures_of(found))
        noun = "turn" if found.task == PIPELINE else "request"
        self.basis.setText(f"{count_of(counts.total, noun)} · {_BASES[found.calibration_status.basis]}")
        status = found.calibration_status
        advice = "" if status.fresh else " Calibrate on the Tune page."
        set_tip(self, f"The Run page's workload, simulated.\n{status}{advice}")
        alone = found.services.get(self._document.service, found).one_user
        notes = (
            f"{ONE_USER}: {format_with_range(alone, format_token_rate)}." if alone else "",
            found.range_meaning,
            "" if status.calibration else status.problem,
            status.warning,
            found.caveat,
            losses_sentence(found.outcomes),
        )
        self._show_note(" ".join(filter(None, notes)))

    def _show_problem(self, text: str) -> None:
        self._show_figures([_Figure(name.text()) for name in self._names])
        self.basis.setText("")
        self._show_note(text)

    def _show_figures(self, figures: Sequence[_Figure]) -> None:
        for place, figure in enumerate(figures):
            self._names[place].setText(figure.name)
            self.values[place].setText(figure.value)
            self.likeliest[place].setText(figure.likeliest)

    def _show_note(self, text: str) -> None:
        self.note.setText(text)
        self.note.setVisible(bool(text))


def _figures_of(found: Forecast) -> list[_Figure]:
    """Returns four figures: two waits, one that suits the task, and the share within target."""
    outcomes = found.outcomes
    wait = "Voice to voice" if found.task == PIPELINE else MEASURES[found.task].first_output
    if found.task == PIPELINE:
        longest = max(found.summary.phases, key=lambda phase: phase.mean_ms, default=None)
        own = _Figure("Longest part")
        if longest:
            own = _Figure.of(f"Longest: {longest.service}", outcomes.phase_ms(longest), format_ms)
    elif "rtf" in MEASURES[found.task].timings:
        own = _Figure.of("RTF p95", outcomes.figure("rtf", "p95"), format_rtf)
    elif MEASURES[found.task].counts_tokens:
        own = _Figure.of(PER_USER, outcomes.figure("user_tokens_per_s"), format_token_rate)
    else:
        own = _Figure.of("Requests a second", outcomes.figure("requests_per_s"), "{:,.2f}".format)
    return [
        _Figure.of(f"{wait} p50", outcomes.figure("ttfb_ms", "p50"), format_ms),
        _Figure.of(f"{wait} p95", outcomes.figure("ttfb_ms", "p95"), format_ms),
        own,
        _Figure.of("Within target", outcomes.figure("attainment"), format_share),
    ]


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
