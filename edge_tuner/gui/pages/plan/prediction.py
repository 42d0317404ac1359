"""The Plan page's predicted figures, and the what-ifs that only they and the simulated engine follow."""

from PySide6.QtCore import QTimer

from edge_tuner.app.tuning import readiness
from edge_tuner.app.tuning.forecasts import Forecast, forecast
from edge_tuner.gui.state.background import Background
from edge_tuner.gui.state.document import ProjectDocument
from edge_tuner.gui.widgets.building_blocks import Card, ElidedLabel, column, label, row, set_tip
from edge_tuner.gui.widgets.tunable_form import TunableForm
from edge_tuner.results.measures import MEASURES
from edge_tuner.results.wording import format_rtf
from edge_tuner.schema.project.what_if import WHAT_IF_KEYS, WhatIf
from edge_tuner.schema.run.records import PIPELINE, SIDE_BY_SIDE
from edge_tuner.schema.units import count_of, format_ms
from edge_tuner.search.rig import StopFlag

_TOPIC = "predicting"
_SETTLE_MS = 60  # a thread that computes while a slider moves would make it stutter
_MOST_REQUESTS = 300
_BASES = {"calibrated": "calibrated", "stale": "stale calibration", "rough": "rough estimate"}


class PredictionCard(Card):
    """Simulates the workload in the background after each change, and shows four of its figures."""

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
        figures = row(spacing=8)
        for name, value in zip(self._names, self.values, strict=True):
            figures.addLayout(column(name, value, spacing=0), 1)
        self.body.addLayout(figures)
        self.note = label(role="small", wrap=True)
        self.add(self.note)
        self._timer = QTimer(self)
        self._timer.setSingleShot(True)
        self._timer.timeout.connect(self._start)
        self._show_figures(dict.fromkeys(("TTFB p50", "TTFB p95", "Throughput", "Within target"), "–"))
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
        advice = "" if found.calibration_status.fresh else " Calibrate on the Tune page."
        set_tip(self, f"The Run page's workload, simulated.\n{found.calibration_status}{advice}")
        lost = counts.total - counts.completed
        losses = f"{lost:,} would not complete." if lost else ""
        self._show_note(f"{found.caveat} {losses}".strip())

    def _show_problem(self, text: str) -> None:
        self._show_figures({name.text(): "–" for name in self._names})
        self.basis.setText("")
        self._show_note(text)

    def _show_figures(self, figures: dict[str, str]) -> None:
        for name, value, texts in zip(self._names, self.values, figures.items(), strict=True):
            name.setText(texts[0])
            value.setText(texts[1])

    def _show_note(self, text: str) -> None:
        self.note.setText(text)
        self.note.setVisible(bool(text))


def _figures_of(found: Forecast) -> dict[str, str]:
    """Returns four figures by name: two waits, one that suits the task, and the share within target."""
    summary = found.summary
    wait = "Voice to voice" if found.task == PIPELINE else MEASURES[found.task].first_output
    if found.task == PIPELINE:
        longest = max(summary.phases, key=lambda phase: phase.mean_ms, default=None)
        own = {"Longest part": f"{longest.service} {format_ms(longest.mean_ms)}" if longest else "–"}
    elif "rtf" in MEASURES[found.task].timings:
        own = {"RTF p95": format_rtf(summary.rtf.p95)}
    elif MEASURES[found.task].counts_tokens:
        own = {"Throughput": f"{summary.output_tokens_per_s:,.0f} tok/s"}
    else:
        own = {"Throughput": f"{summary.requests_per_s:,.2f} requests/s"}
    return {
        f"{wait} p50": format_ms(summary.ttfb_ms.p50),
        f"{wait} p95": format_ms(summary.ttfb_ms.p95),
        **own,
        "Within target": f"{summary.attainment or 0:.0%}",
    }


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
