"""Each engine's state, and the run's progress."""

from collections.abc import Callable

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QProgressBar, QWidget

from edge_tuner.app.runs.live import LiveRun
from edge_tuner.app.runs.progress import RunProgress
from edge_tuner.gui.shell.theme import colors
from edge_tuner.gui.state.document import ProjectDocument
from edge_tuner.gui.state.runner import Runner
from edge_tuner.gui.widgets.building_blocks import (
    Card,
    ElidedLabel,
    button,
    column,
    label,
    row,
    set_tip,
    set_tone,
)
from edge_tuner.gui.widgets.chart import legend_entry
from edge_tuner.gui.widgets.disabling import enable_unless
from edge_tuner.results.wording import queue_line
from edge_tuner.schema.units import format_bytes
from edge_tuner.schema.worker_messages import EngineStatus, with_service_name

_TONES = {"serving": "good", "starting": "caution", "failed": "bad"}
_STEPS = 1000
_STALE = "The plan has changed. The next run starts these engines again."


class EngineRow(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._name = label()
        self._name.setTextFormat(Qt.TextFormat.RichText)
        self.phase = ElidedLabel("muted", Qt.AlignmentFlag.AlignRight)
        self.detail = ElidedLabel("small")
        self.detail.setContentsMargins(15, 0, 0, 0)
        self.setLayout(column(row(self._name, None, self.phase), self.detail, spacing=1))

    def show_name(self, name: str, color: int) -> None:
        self._name.setText(legend_entry("●", colors().engine(color).name(), name))

    def show_status(self, status: EngineStatus, detail: str, *, stale: bool) -> None:
        self.phase.setText("Failed" if status.state == "failed" else status.phase)
        set_tone(self.phase, _TONES.get(status.state, ""))
        if stale and status.state == "serving":
            self.phase.setText("Stale")
            set_tone(self.phase, "caution")
        self.detail.setText(detail)
        self.detail.setVisible(bool(detail))
        set_tip(self, detail)


class SessionCard(Card):
    """Shows the runner's engines and progress. The Run page and the Playground each make one."""

    def __init__(self, document: ProjectDocument, runner: Runner, on_serve: Callable[[], object]) -> None:
        self.serve = button(
            "Serve…", "Let your own application use these engines, and watch its requests.", on_serve, "quiet"
        )
        self.stop_engines = button(
            "Stop engines", "End the engines, and free their memory.", runner.stop_engines, "quiet"
        )
        super().__init__("Session", self.serve, self.stop_engines)
        self._document = document
        self._runner = runner
        self.rows: list[EngineRow] = []
        self._rows = column(spacing=4)
        self.stale = label(_STALE, "small", wrap=True)
        self.queue = label(role="small", wrap=True)
        self._activity = label()
        self.progress = ElidedLabel("muted")
        self._bar = QProgressBar()
        self._bar.setTextVisible(False)
        self._bar.setAccessibleName("Progress")
        self.body.addLayout(self._rows)
        for note in (self.stale, self.queue):
            set_tone(note, "caution")
            self.add(note)
        self.body.addLayout(row(self._activity, None, self.progress))
        self.add(self._bar)

    def refresh(self) -> None:
        runner = self._runner
        live = runner.live if runner.live is runner.session else None
        enable_unless(self.serve, runner.why_busy)
        enable_unless(self.stop_engines, runner.why_nothing_to_stop)
        services = live.by_service() if live else {}
        stale = runner.is_stale(self._document.whole)
        statuses = runner.session.statuses if runner.session else []
        while len(self.rows) < len(statuses):
            self.rows.append(EngineRow())
            self._rows.addWidget(self.rows[-1])
        for place, engine_row in enumerate(self.rows):
            engine_row.setVisible(place < len(statuses))
        for engine_row, status in zip(self.rows, statuses, strict=False):
            assert runner.session
            engine_row.show_name(*_name_and_color(runner.session, status))
            engine_row.show_status(status, _detail(services.get(status.service), status), stale=stale)
        self.stale.setVisible(stale and not (runner.repeating and runner.running))
        queues = (
            with_service_name(name, line)
            for name, service in services.items()
            if service.tally.samples and not service.ended
            if (line := queue_line(service.tally.samples[-1].queue))
        )
        self.queue.setText("\n".join(queues))
        self.queue.setVisible(bool(self.queue.text()))
        activity, words, share = self._progress()
        self._activity.setText(activity)
        self.progress.setText(words)
        self._bar.setRange(0, 0 if share is None else _STEPS)
        self._bar.setValue(round((share or 0) * _STEPS))

    def _progress(self) -> tuple[str, str, float | None]:
        """Returns what is being done, a few words on it, and the share that is done if that is known."""
        runner = self._runner
        session = self._runner.session
        if runner.preparing:
            return "Preparing", "workload and engine", None
        if not session:
            return "No engines yet", "Run starts them", 0
        is_starting = session.download or any(status.state == "starting" for status in session.statuses)
        if session is not runner.live and not is_starting:
            return ("Playground", "answering", 0) if runner.asking else ("No run", "the engines are idle", 0)
        activity, words, share = session.progress()
        if runner.repeating and runner.running:
            activity = f"Run {len(runner.folders) + 1} of {runner.runs_asked}"
        return activity, words, share


def _name_and_color(session: RunProgress, status: EngineStatus) -> tuple[str, int]:
    """The engines of a service share its colour. A service's name is safe in markup."""
    if not status.service:
        return f"Engine {status.engine}", status.engine
    is_alone = session.services[status.service].about.engines == 1
    name = status.service if is_alone else f"{status.service} {status.engine}"
    return name, list(session.services).index(status.service)


def _detail(live: LiveRun | None, status: EngineStatus) -> str:
    if status.state != "serving" or not live:
        return status.phase.partition("\n")[0] if status.state == "failed" else ""
    sample = live.tally.samples[-1] if live.tally.samples else None
    memory = sample and sample.engine_memory_bytes[status.engine]
    kv_share = sample.engines[status.engine].kv_usage if sample and not live.ended else None
    inflight = sum(record.engine == status.engine for record in live.still_open())
    parts = [f"{inflight:,} inflight"]
    if memory:
        parts.append(format_bytes(memory))
    if kv_share is not None:
        parts.append(f"KV {kv_share:.0%}")
    elif status.kv_tokens:
        parts.append(f"KV {status.kv_tokens:,} tok")
    if not live.about.plan:
        parts.append(live.about.project.endpoints[status.engine])
    return " · ".join(parts)
