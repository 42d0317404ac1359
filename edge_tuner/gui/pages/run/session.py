"""Each engine's state, and the run's progress."""

from collections import Counter

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QProgressBar, QWidget

from edge_tuner.app.live import LiveRun
from edge_tuner.gui.runner import Runner
from edge_tuner.gui.theme import colors
from edge_tuner.gui.widgets.basics import Card, ElidedLabel, button, column, label, row, set_tip, set_tone
from edge_tuner.schema.protocol import EngineStatus
from edge_tuner.schema.units import format_bytes

_TONES = {"serving": "good", "starting": "caution", "failed": "bad"}
_STEPS = 1000


class EngineRow(QWidget):
    def __init__(self, index: int) -> None:
        super().__init__()
        self._index = index
        self._name = label()
        self._name.setTextFormat(Qt.TextFormat.RichText)
        self.phase, self.detail = ElidedLabel("muted", Qt.AlignmentFlag.AlignRight), ElidedLabel("small")
        self.detail.setContentsMargins(15, 0, 0, 0)
        self.setLayout(column(row(self._name, None, self.phase), self.detail, spacing=1))

    def show_status(self, status: EngineStatus, detail: str) -> None:
        self._name.setText(
            f'<span style="color:{colors().engine(self._index).name()}">●</span> Engine {self._index}'
        )
        self.phase.setText("Failed" if status.state == "failed" else status.phase)
        set_tone(self.phase, _TONES.get(status.state, ""))
        self.detail.setText(detail)
        self.detail.setVisible(bool(detail))
        set_tip(self, detail)


class SessionCard(Card):
    def __init__(self, runner: Runner) -> None:
        self.stop_engines = button(
            "Stop engines", "End the engines, and free their memory.", runner.stop_engines, "quiet"
        )
        super().__init__("Session", self.stop_engines)
        self._runner = runner
        self.rows: list[EngineRow] = []
        self._rows = column(spacing=4)
        self._doing, self.progress, self._bar = label(), ElidedLabel("muted"), QProgressBar()
        self._bar.setTextVisible(False)
        self._bar.setAccessibleName("Progress")
        self.body.addLayout(self._rows)
        self.body.addLayout(row(self._doing, None, self.progress))
        self.add(self._bar)

    def refresh(self) -> None:
        live = self._runner.live
        self.stop_engines.setEnabled(self._runner.has_engines)
        statuses = live.engines if live else {}
        while len(self.rows) < len(statuses):
            self.rows.append(EngineRow(len(self.rows)))
            self._rows.addWidget(self.rows[-1])
        inflight = Counter(record.engine for record in live.still_open()) if live else Counter()
        for index, engine_row in enumerate(self.rows):
            engine_row.setVisible(index in statuses)
            if live and index in statuses:
                engine_row.show_status(statuses[index], _detail(live, statuses[index], inflight[index]))
        doing, words, share = live.progress() if live else ("No engines yet", "Run starts them", 0)
        if self._runner.preparing:
            doing, words, share = "Preparing", "workload and engine", None
        elif self._runner.repeating and self._runner.running:
            doing = f"Run {len(self._runner.folders) + 1} of {len(self._runner.orders)}"
        self._doing.setText(f"{doing} · {inflight[None]:,} queued" if inflight[None] else doing)
        self.progress.setText(words)
        self._bar.setRange(0, 0 if share is None else _STEPS)
        self._bar.setValue(round((share or 0) * _STEPS))


def _detail(live: LiveRun, status: EngineStatus, inflight: int) -> str:
    if status.state != "serving":
        return status.phase.partition("\n")[0] if status.state == "failed" else ""
    sample = live.tally.samples[-1] if live.tally.samples else None
    memory = sample and sample.engine_memory_bytes[status.engine]
    used = sample.engines[status.engine].kv_usage if sample and not live.ended else None
    url = "" if live.about.plan else live.about.project.endpoints[status.engine]
    parts = (
        f"{inflight:,} inflight",
        memory and format_bytes(memory),
        status.kv_tokens and f"KV {status.kv_tokens:,} tok" if used is None else f"KV {used:.0%}",
        url,
    )
    return " · ".join(part for part in parts if part)
