"""The headline figures."""

from typing import NamedTuple

from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QWidget

from edge_tuner.app.runs.live import LiveRun
from edge_tuner.gui.widgets.building_blocks import GAP, Card, ElidedLabel, row, set_tip, set_tone
from edge_tuner.results.measures import MEASURES
from edge_tuner.results.wording import PER_USER, energy, format_rtf
from edge_tuner.schema.plan.model import TRANSCRIBE
from edge_tuner.schema.run.records import PIPELINE, Summary
from edge_tuner.schema.units import count_of, format_bytes, format_ms, format_token_rate, ms_formatter

_TILES = 5
_NARROW_BELOW = 136  # pixels, which "1,303 ms" needs in large type
_HELP = {
    "TTFB p50": "The median time from a request's arrival to its first real output.",
    "TTFB p95": "Of twenty completed requests, nineteen had their first output within this time.",
    "Within target": "The share of all requests that completed and met every target.",
    "Voice to voice p50": "The median time from the end of the user's speech to the answer's first audio.",
    "Voice to voice p95": "Of twenty answered turns, nineteen had their first audio within this time.",
    "Completed": "The requests of all services that completed.",
    PER_USER: (
        "The tokens a second of the median reply. Below it is the pace of the replies that had the engines "
        "to themselves, which is how speeds are published."
    ),
    "Memory": "The most that the engines used of the memory that the plan is made for.",
    "Energy": "What the device drew during the run, over what it produced.",
    "RTF p95": "A request's whole time over its audio's length. Below 1 is faster than speech.",
    "Word error rate": "The words that were heard wrongly, missed or added, over the words that were said.",
    "Underrun p95": "The longest that a player, started at the first audio, had nothing to play.",
}


class _Figure(NamedTuple):
    name: str
    value: str = "–"
    note: str = "no run yet"


class FigureTile(Card):
    def __init__(self) -> None:
        super().__init__()
        self.name = ElidedLabel("muted")
        self.value = ElidedLabel("figure")
        self.note = ElidedLabel("small")
        self.body.setSpacing(0)
        self.body.setContentsMargins(14, 8, 8, 8)
        self.add(self.name, self.value, self.note)

    def resizeEvent(self, event: QResizeEvent) -> None:
        set_tone(self.value, "narrow" if self.width() < _NARROW_BELOW else "")


class HeadlineFigures(QWidget):
    """Shows a run's main figures as tiles. The Run page makes it."""

    def __init__(self) -> None:
        super().__init__()
        self._tiles = [FigureTile() for _ in range(_TILES)]
        layout = row(spacing=GAP)
        for tile in self._tiles:
            layout.addWidget(tile, 1)
        self.setLayout(layout)

    @property
    def tiles(self) -> dict[str, FigureTile]:
        return {tile.name.text(): tile for tile in self._tiles if not tile.isHidden()}

    def show_run(self, live: LiveRun | None) -> None:
        figures = _figures(live, live.summary()) if live else list(map(_Figure, _HELP))[:_TILES]
        for place, tile in enumerate(self._tiles):
            tile.setVisible(place < len(figures))
        for tile, figure in zip(self._tiles, figures, strict=False):
            tile.name.setText(MEASURES[live.about.task].worded(figure.name) if live else figure.name)
            tile.value.setText(figure.value)
            tile.note.setText(figure.note)
            set_tip(tile, f"{_HELP[figure.name]}\n{figure.note}")


def _figures(live: LiveRun, summary: Summary) -> list[_Figure]:
    counts = summary.requests
    targets = live.about.project.targets
    lost = {"failed": counts.failed, "rejected": counts.rejected, "cancelled": counts.cancelled}
    format_wait = ms_formatter((summary.ttfb_ms.p50, summary.ttfb_ms.p95))
    ttfb = _Figure(
        "TTFB p95",
        format_wait(summary.ttfb_ms.p95),
        f"target {format_ms(targets.ttfb_ms)}" if targets.ttfb_ms else "no target",
    )
    within = _Figure(
        "Within target",
        "–" if summary.attainment is None else f"{summary.attainment:.0%}",
        " · ".join(f"{count:,} {how}" for how, count in lost.items() if count) or "none failed",
    )
    if live.services:
        return _figures_of_services(live, summary, within)
    if MEASURES[live.about.task].headline == "rtf":
        return [
            _Figure(
                "RTF p95",
                format_rtf(summary.rtf.p95),
                f"target {targets.rtf:g}" if targets.rtf else "no target",
            ),
            _Figure(
                "Underrun p95",
                format_ms(summary.underrun_ms.p95),
                f"{summary.continuous or 0:.0%} of {counts.completed:,} continuous",
            ),
            ttfb,
            within,
            _cost(live, summary),
        ]
    return [
        _Figure("TTFB p50", format_wait(summary.ttfb_ms.p50), f"{counts.completed:,} completed"),
        ttfb,
        within,
        _per_user(summary) if MEASURES[live.about.task].counts_tokens else _word_errors(live, summary),
        _cost(live, summary),
    ]


def _figures_of_services(live: LiveRun, summary: Summary, within: _Figure) -> list[_Figure]:
    """The word error rate is left out where no service transcribes."""
    completed = summary.requests.completed
    if live.about.task == PIPELINE:
        target_ms = live.about.project.targets.voice_to_voice_ms
        target = f"target {format_ms(target_ms)}" if target_ms else "no target"
        waits = summary.voice_to_voice_ms
        format_wait = ms_formatter((waits.p50, waits.p95))
        figures = [
            _Figure("Voice to voice p50", format_wait(waits.p50), f"{count_of(completed, 'turn')} answered"),
            _Figure("Voice to voice p95", format_wait(waits.p95), target),
        ]
    else:
        figures = [_Figure("Completed", f"{completed:,}", f"{summary.requests_per_s:,.2f} requests/s")]
    at_work = (live.services[name] for name in live.about.project.pipeline or live.services)
    listeners = [service for service in at_work if service.about.task == TRANSCRIBE]
    word_errors = [_word_errors(listeners[0], summary)] if listeners else []
    return [*figures, within, *word_errors, _cost(live, summary)]


def _per_user(summary: Summary) -> _Figure:
    if not summary.requests.total:
        return _Figure(PER_USER, note="no replies yet")
    pace = summary.user_tokens_per_s
    alone = summary.one_user_tokens_per_s
    note = f"{format_token_rate(alone)} alone" if alone else "under this load"
    return _Figure(PER_USER, format_token_rate(pace) if pace else "–", note)


def _word_errors(live: LiveRun, summary: Summary) -> _Figure:
    if summary.wer is not None:
        return _Figure(
            "Word error rate", f"{summary.wer:.1%}", f"of {count_of(summary.reference_words, 'word')}"
        )
    if live.about.simulated:
        return _Figure("Word error rate", note="not simulated")
    return _Figure(
        "Word error rate", note="no transcripts" if summary.requests.completed else "no replies yet"
    )


def _cost(live: LiveRun, summary: Summary) -> _Figure:
    """Returns the energy where power can be read, and the memory otherwise."""
    if used := energy(live.about.task, summary):
        sensors = live.tally.samples[-1].sensors
        heat = sensors.temperature_c and f"{sensors.temperature_c:.0f} °C"
        throttling = ""
        if summary.throttled:
            throttling = "throttled"
        elif sensors.throttled is not None:
            throttling = "not throttled"
        note = " · ".join(part for part in (summary.power_source, heat, throttling) if part)
        return _Figure("Energy", used.removesuffix(" of audio"), note)
    peak = summary.peak_memory_bytes
    plans = [service.about.plan for service in live.by_service().values()]
    predicted_bytes = sum(plan.predicted_bytes for plan in plans if plan)
    predicted = f"{format_bytes(predicted_bytes)} predicted" if predicted_bytes else "unavailable"
    return _Figure("Memory", format_bytes(peak) if peak else "–", predicted)
