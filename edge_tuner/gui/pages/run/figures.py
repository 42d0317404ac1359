"""The headline figures."""

from PySide6.QtWidgets import QWidget

from edge_tuner.app.live import LiveRun
from edge_tuner.gui.widgets.basics import GAP, Card, ElidedLabel, row, set_tip
from edge_tuner.schema.records import Summary
from edge_tuner.schema.units import format_bytes, format_ms

_HELP = {
    "TTFB p50": "The median time from a request's arrival to its first real output.",
    "TTFB p95": "Of twenty completed requests, nineteen had their first output within this time.",
    "Within target": "The share of all requests that completed and met every target.",
    "Throughput": "Output tokens of completed requests, a second.",
    "Memory": "The most that the engines used of the memory that the plan is made for.",
}


class Tile(Card):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.name, self.value, self.note = ElidedLabel("muted"), ElidedLabel("figure"), ElidedLabel("small")
        self.body.setSpacing(0)
        self.body.setContentsMargins(14, 8, 8, 8)
        self.add(self.name, self.value, self.note)
        self.name.setText(name)


class Figures(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.tiles = {name: Tile(name) for name in _HELP}
        layout = row(spacing=GAP)
        for tile in self.tiles.values():
            layout.addWidget(tile, 1)
        self.setLayout(layout)

    def show_run(self, live: LiveRun | None) -> None:
        figures = (
            _figures(live, live.summary()) if live and live.replay else [("–", "no run yet")] * len(_HELP)
        )
        for (name, tile), (value, note) in zip(self.tiles.items(), figures, strict=True):
            tile.value.setText(value)
            tile.note.setText(note)
            set_tip(tile, f"{_HELP[name]}\n{note}")


def _figures(live: LiveRun, summary: Summary) -> list[tuple[str, str]]:
    counts, target_ms = summary.requests, live.project.targets.ttfb_ms
    lost = {"failed": counts.failed, "rejected": counts.rejected, "cancelled": counts.cancelled}
    peak, predicted = (
        summary.peak_memory_bytes,
        f"{format_bytes(live.session.plan.predicted_bytes)} predicted",
    )
    memory = format_bytes(peak) if peak else "–", "unavailable" if live.session.endpoints else predicted
    return [
        (format_ms(summary.ttfb_ms.p50), f"{counts.completed:,} completed"),
        (format_ms(summary.ttfb_ms.p95), f"target {format_ms(target_ms)}" if target_ms else "no target"),
        (
            "–" if summary.attainment is None else f"{summary.attainment:.0%}",
            " · ".join(f"{count:,} {how}" for how, count in lost.items() if count) or "none failed",
        ),
        (f"{summary.output_tokens_per_s:,.0f} tok/s", f"{summary.requests_per_s:,.2f} requests/s"),
        memory,
    ]
