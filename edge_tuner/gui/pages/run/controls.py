"""The Run page's left column: what to send, and how to route and judge it."""

from pathlib import Path

from msgspec.structs import replace

from edge_tuner.app.runs import Outlook, load_workload, outlook
from edge_tuner.gui import dialogs
from edge_tuner.gui.background import Background
from edge_tuner.gui.document import Document
from edge_tuner.gui.widgets.basics import Card, button, label, row, set_tip, set_tone
from edge_tuner.gui.widgets.editors import ChoiceEditor
from edge_tuner.gui.widgets.fields import CONTROL_HEIGHT, Form
from edge_tuner.schema.workload import Load

_OPEN = "\0open"
_SYNTHETIC_ONLY = {"requests", "input_tokens", "output_tokens", "arrival", "rate"}
_TRACE_ONLY = {"trace_rate", "speed", "length_scale", "max_requests", "too_long"}
_TIMING = {"arrival", "rate", "trace_rate", "speed"}
_RARE = ("duration_s", "warmup", "seed", "api", "voice", "stall_s", "drain_s")


class FoldingCard(Card):
    """A form whose rarer rows are behind a More button."""

    def __init__(self, title: str, document: Document, usual: tuple[str, ...], rare: tuple[str, ...]) -> None:
        self.more = button("More", "Show the rarer settings.", self.refresh, "quiet")
        self.more.setCheckable(True)
        super().__init__(title, self.more)
        self.document = document
        self.form = Form(document, self, *usual, *rare)
        self._rare = set(rare)

    def hidden_keys(self) -> set[str]:
        return set() if self.more.isChecked() else self._rare

    def refresh(self) -> None:
        self.form.refresh()
        self.more.setText("Less" if self.more.isChecked() else "More")
        hidden = self.hidden_keys()
        for key, field in self.form.rows.items():
            field.setVisible(key not in hidden)


def routing_card(document: Document) -> FoldingCard:
    usual = ("policy", "max_inflight_per_engine", "ttfb_ms")
    return FoldingCard(
        "Routing and targets", document, usual, ("tpot_ms", "e2e_ms", "queue_size", "queue_deadline_s")
    )


class WorkloadCard(FoldingCard):
    def __init__(self, document: Document) -> None:
        usual = ("mode", "concurrency", "requests", "rate", "input_tokens", "output_tokens")
        usual_of_traces = ("max_requests", "speed", "length_scale", "too_long")
        super().__init__("Workload", document, usual + usual_of_traces, ("arrival", "trace_rate", *_RARE))
        self.source = ChoiceEditor({}, self._choose_source)
        self.source.setFixedSize(160, CONTROL_HEIGHT)
        self.source.setAccessibleName("Source")
        set_tip(self.source, "Synthetic load, or a Mooncake JSONL trace.")
        self.body.insertLayout(2, row(label("Source"), None, self.source))
        self.outlook = label(role="small", wrap=True)
        self.add(self.outlook)
        self._background = Background(self)

    def hidden_keys(self) -> set[str]:
        load = self.document.project.workload
        # A setting made for a trace also reshapes synthetic load, so it stays in view.
        at_rest = {key for key in _TRACE_ONLY if getattr(load, key) == getattr(Load(), key)}
        other_source = _SYNTHETIC_ONLY if load.source else set() if self.more.isChecked() else at_rest
        other_mode = {"concurrency"} if load.mode == "trace" else _TIMING
        return super().hidden_keys() | other_source | other_mode | (set() if load.source else {"trace_rate"})

    def refresh(self) -> None:
        super().refresh()
        setup = self.document.setup
        source = setup.project.workload.source
        self.source.offer(
            {"": "Synthetic", **({source: Path(source).name} if source else {}), _OPEN: "Open a trace…"}
        )
        self.source.show_value(source)
        self._background.start(
            "outlook",
            lambda: outlook(setup, load_workload(setup.project.workload)),
            self._show_outlook,
            lambda problem: self._say(problem, "bad"),
        )

    def _show_outlook(self, expected: Outlook) -> None:
        self._say(
            f"{expected.description}. {expected.warning}".strip(), "caution" if expected.warning else ""
        )

    def _say(self, text: str, tone: str) -> None:
        self.outlook.setText(text)
        set_tone(self.outlook, tone)

    def _choose_source(self, source: str) -> None:
        project = self.document.project
        if source == _OPEN:
            path = dialogs.choose_file(
                self, "Open a trace", "Mooncake traces (*.jsonl *.jsonl.gz);;All files (*)"
            )
            source = str(path) if path else project.workload.source
        if source != project.workload.source:
            self._say("Reading…", "")
        self.document.change(replace(project, workload=replace(project.workload, source=source)))
        self.source.show_value(source)
