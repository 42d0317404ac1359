"""The entries of a transcript: a turn with one model, a batch of such, and a turn through a pipeline."""

from collections.abc import Sequence
from itertools import takewhile

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QFrame, QGridLayout, QLabel, QWidget

from edge_tuner.app.project.setup import Setup
from edge_tuner.app.runs.playground.replies import (
    Exchange,
    exchange_of,
    outgrown_context,
    reply_facts,
    thoughts_and_answer,
    why_cut_short,
)
from edge_tuner.gui.pages.playground.audio import SpokenReply
from edge_tuner.gui.pages.playground.transcript import Bubble, WrappedText
from edge_tuner.gui.widgets.building_blocks import GAP, column, label, set_tone
from edge_tuner.gui.widgets.waterfall import Waterfall, parts_as_legend
from edge_tuner.results.summaries.turns import answered, heard, latest_moment_s
from edge_tuner.schema.project.project import Project
from edge_tuner.schema.run.records import RequestRecord
from edge_tuner.schema.units import format_ms
from edge_tuner.schema.worker_messages import Replied, TurnReplied
from edge_tuner.tasks.table import TASKS

_MOST_COLUMNS = 3
_AXIS_HEIGHT = 16
_LANES_HEIGHT = 30


def _show_line(line: QLabel, text: str) -> None:
    line.setText(text)
    line.setVisible(bool(text))


class Turn(QFrame):
    """What the user said, with the reply below it as that arrives."""

    def __init__(self, said: str, audio: SpokenReply, *details: QWidget) -> None:
        super().__init__()
        self.record: RequestRecord | None = None
        self.said = Bubble(said)
        self.thoughts = WrappedText("Reasoning", "muted")
        self.answer = WrappedText("Reply")
        self.audio = audio
        self.facts = label("Waiting", "small", wrap=True)
        self.caution = label(role="small", wrap=True)
        self.problem = label(wrap=True)
        set_tone(self.caution, "caution")
        set_tone(self.problem, "bad")
        reply = self.thoughts, self.answer, self.problem, *details, audio, self.facts, self.caution
        self.setLayout(column(self.said, column(*reply, spacing=5), spacing=8))
        for hidden in (self.problem, self.caution, *details):
            hidden.hide()

    @property
    def exchange(self) -> Exchange | None:
        """What later turns are told of this one, if anything."""
        return None

    @property
    def has_ended(self) -> bool:
        return self.record is not None and self.record.ended_s is not None

    def show_waiting(self, words: str) -> None:
        if not self.record:
            self.facts.setText(words)

    def give_up(self) -> None:
        """Notes that nothing more will arrive."""
        if not self.has_ended:
            self.facts.setText("Not answered")

    def _show(self, record: RequestRecord, text: str, facts: Sequence[str], cautions: Sequence[str]) -> None:
        self.record = record
        thoughts, answer = thoughts_and_answer(text)
        self.thoughts.show_text(thoughts)
        self.answer.show_text(answer)
        self.facts.setText(" · ".join(filter(None, facts)))
        _show_line(self.caution, "\n".join(filter(None, cautions)))
        _show_line(self.problem, "" if record.state == "cancelled" else record.error)


class ModelTurn(Turn):
    """A turn with one model. It keeps the name of that model, since a chat may go on with another."""

    def __init__(
        self, said: str, audio: SpokenReply, setup: Setup, *, color: int | None, names_model: bool = True
    ) -> None:
        """`color` is that of its service. Without one, speech is drawn in its engine's."""
        super().__init__(said, audio)
        self.replied: Replied | None = None
        self._said = said
        self._task = TASKS[setup.task]
        self._longest_tokens = setup.project.playground.max_tokens
        self._color = color
        self._names_model = names_model

    @property
    def exchange(self) -> Exchange | None:
        return exchange_of(self._said, self.replied)

    def show_reply(self, replied: Replied) -> None:
        self.replied = replied
        record = replied.record
        facts = [*reply_facts(record, self._task), replied.model if self._names_model else ""]
        cautions = [outgrown_context(replied.left_out, replied.context_tokens)]
        if self._task.continues_chats:
            cautions.append(why_cut_short(replied, self._longest_tokens))
        if self._task.takes_audio and record.state == "completed" and not replied.text.strip():
            cautions.append("No words were heard.")
        self._show(record, replied.text, facts, cautions)
        if replied.wav:
            self.audio.show_audio(replied.wav, (record.engine or 0) if self._color is None else self._color)


class Batch(QWidget):
    """Turns that were sent together. They stream side by side, or appear whole and in order."""

    def __init__(self, turns: Sequence[ModelTurn], *, in_order: bool) -> None:
        super().__init__()
        self.turns = turns
        self._in_order = in_order
        self._held: dict[int, Replied] = {}
        # Four replies make a square, and any other number fills rows.
        across = 1 if in_order else 2 if len(turns) == 4 else min(len(turns), _MOST_COLUMNS)
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setSpacing(GAP)
        for index, turn in enumerate(turns):
            box = QFrame()
            box.setObjectName("card")
            inner = column(turn, None, spacing=0)
            inner.setContentsMargins(GAP, 10, GAP, 10)
            box.setLayout(inner)
            grid.addWidget(box, *divmod(index, across))
            grid.setColumnStretch(index % across, 1)

    def show_reply(self, replied: Replied) -> None:
        if not self._in_order:
            self.turns[replied.index].show_reply(replied)
        elif replied.record.ended_s is not None:
            self._held[replied.index] = replied
            for index in takewhile(self._held.__contains__, range(len(self.turns))):
                self.turns[index].show_reply(self._held[index])

    def show_waiting(self, words: str) -> None:
        for turn in self.turns:
            turn.show_waiting(words)

    def give_up(self) -> None:
        for turn in self.turns:
            turn.give_up()


class _TurnChart(QWidget):
    def __init__(self, project: Project) -> None:
        super().__init__()
        self.turn: RequestRecord | None = None
        self._project = project
        self.setFixedHeight(_AXIS_HEIGHT + _LANES_HEIGHT)

    def paintEvent(self, event: QPaintEvent) -> None:
        if self.turn:
            now_s = latest_moment_s(self.turn)
            waterfall = Waterfall.around(self._project, [self.turn], now_s)
            with QPainter(self) as painter:
                waterfall.paint_axis(painter, QRectF(0, 0, self.width(), _AXIS_HEIGHT))
                lanes = QRectF(0, _AXIS_HEIGHT, self.width(), _LANES_HEIGHT)
                waterfall.paint_turn(painter, lanes, self.turn, now_s)


class PipelineTurn(Turn):
    """A turn through a pipeline, with its waterfall. It has a typed text, or its recording's file name."""

    def __init__(self, project: Project, typed: str, file_name: str, audio: SpokenReply) -> None:
        chart = _TurnChart(project)
        parts = label(role="small", wrap=True)
        parts.setTextFormat(Qt.TextFormat.RichText)
        super().__init__(typed or file_name, audio, chart, parts)
        self.parts = parts
        self._chart = chart
        self._project = project
        self._typed = typed
        self._file_name = file_name

    @property
    def exchange(self) -> Exchange | None:
        if self.record and self.record.state == "completed":
            return Exchange(self._typed or heard(self.record), answered(self.record))
        return None

    def show_reply(self, replied: TurnReplied) -> None:
        turn = replied.record
        self.said.show_text(self._typed or heard(turn) or self._file_name)
        facts = (
            "" if turn.ttfb_ms is None else f"Answered after {format_ms(turn.ttfb_ms)}",
            f"{turn.audio_s:.1f} s of speech" if turn.ended_s is not None and turn.audio_s else "",
            self._file_name and f"heard in {self._file_name}",
            {"completed": "", "cancelled": "stopped"}.get(turn.state, turn.state),
        )
        self._show(turn, answered(turn), facts, [outgrown_context(replied.left_out)])
        _show_line(self.parts, parts_as_legend(self._project, turn, latest_moment_s(turn)))
        self._chart.turn = turn
        self._chart.show()
        self._chart.update()
        if replied.wav:
            speaker = list(self._project.services).index(self._project.pipeline[-1])
            self.audio.show_audio(replied.wav, speaker)
