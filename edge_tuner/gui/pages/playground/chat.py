"""What a chat with one model and a chat with a pipeline have in common."""

from pathlib import Path

from PySide6.QtWidgets import QWidget

from edge_tuner.app.project.user_files.protection import protecting
from edge_tuner.app.runs.playground.replies import Exchange
from edge_tuner.gui.commands import fixes
from edge_tuner.gui.dialogs import questions
from edge_tuner.gui.pages.page import PageContext
from edge_tuner.gui.pages.playground.audio import SpokenReply
from edge_tuner.gui.pages.playground.composer import Composer
from edge_tuner.gui.pages.playground.transcript import Transcript
from edge_tuner.gui.pages.playground.turns import Batch, Turn
from edge_tuner.gui.state.player import Player
from edge_tuner.gui.widgets.building_blocks import column
from edge_tuner.gui.widgets.disabling import enable_unless
from edge_tuner.gui.widgets.notices import Notice, NoticeArea
from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.schema.worker_messages import AskEnded
from edge_tuner.storage.files.atomic import write_files

_RUN_HAS_ENGINES = "A run has the engines, and a message would skew it."
_ANSWERING = "Wait for the reply, or stop it."
_SIMULATED = "A simulated engine answers: its words, sounds and speeds mean nothing."


class ChatView(QWidget):
    """A transcript above a composer. The Playground keeps one for each service, and one for a pipeline."""

    def __init__(self, context: PageContext, player: Player) -> None:
        super().__init__()
        self._document = context.document
        self._runner = context.runner
        self._may_start = context.may_start
        self._player = player
        self._open: Turn | Batch | None = None  # what is being answered
        self._sent_text = ""  # which is given back if it gets no answer
        self.transcript = Transcript()
        self.notice_area = NoticeArea()
        self.composer = composer = Composer()
        layout = column(self.transcript, self.notice_area, composer)
        layout.setStretch(0, 1)
        self.setLayout(layout)
        self.setFocusProxy(composer.text)
        composer.text.entered.connect(self._send_if_free)
        composer.text.escaped.connect(self._stop)
        composer.send_wanted.connect(self._send_or_stop)
        composer.new_chat_wanted.connect(self.start_anew)
        composer.picker.chosen.connect(self._send_recording)
        composer.picker.failed.connect(self.show_problem)
        context.runner.answered.connect(self._show_end)

    @property
    def exchanges(self) -> list[Exchange]:
        """The chat's history. A batch is no part of it."""
        turns = (turn for turn in self.transcript.turns if isinstance(turn, Turn))
        return [exchange for turn in turns if (exchange := turn.exchange)]

    @property
    def why_busy(self) -> str:
        if self._runner.asking:
            return _ANSWERING
        return "" if self._runner.can_be_asked else _RUN_HAS_ENGINES

    def refresh(self) -> None:
        composer = self.composer
        composer.send.setText("Stop" if self._runner.asking else "Send")
        enable_unless(composer.send, "" if self._runner.asking else self.why_busy)
        enable_unless(composer.picker, self.why_busy)
        enable_unless(composer.new_chat, "" if self.transcript.turns else "Nothing has been said yet.")
        composer.text.setPlaceholderText(
            _RUN_HAS_ENGINES if self.why_busy == _RUN_HAS_ENGINES else self._placeholder()
        )
        if self._open:
            statuses = self._runner.session.statuses if self._runner.session else []
            is_starting = any(status.state in ("waiting", "starting") for status in statuses)
            self._open.show_waiting("Starting the engines…" if is_starting else "Waiting")

    def start_anew(self) -> None:
        """Forgets what has been said, and stops any reply to it."""
        if self._open:
            self._open = None
            self._runner.stop_asking()
        self._player.stop()
        self.transcript.clear()
        self.notice_area.show_notices([])
        self.composer.status.clear()
        self.composer.text.setFocus()
        self.refresh()

    def show_problem(self, problem: str) -> None:
        self.notice_area.show_notices([Notice("bad", problem)])

    def _placeholder(self) -> str:
        """Returns what the empty field for the message says."""
        raise NotImplementedError

    def _send_text(self, text: str) -> None:
        """Sends a text that is not empty, by way of `_begin`."""
        raise NotImplementedError

    def _send_recording(self) -> None:
        """Sends the recording that was chosen last, by way of `_begin`."""
        raise NotImplementedError

    def _may_ask(self, *, is_simulated: bool) -> bool:
        """Returns whether the engines can be asked now. If they cannot start, the window says why."""
        if not (self._runner.can_be_asked and (self._runner.running or self._may_start())):
            return False
        simulated = Notice("caution", _SIMULATED, fixes.real_engine_actions(self, self._document))
        self.notice_area.show_notices([simulated] if is_simulated else [])
        return True

    def _begin(self, entry: Turn | Batch, sent_text: str = "") -> None:
        """Adds what is about to be asked to the transcript."""
        self._open = entry
        self._sent_text = sent_text
        self.transcript.add(entry)
        if sent_text:
            self.composer.text.clear()
            self.composer.text.setFocus()

    def _new_audio(self) -> SpokenReply:
        return SpokenReply(self._player, self._save)

    def _send_if_free(self) -> None:
        if self.why_busy:
            return
        if text := self.composer.text.toPlainText().strip():
            self._send_text(text)
        elif self.composer.text.isHidden():
            self._send_recording()
        else:
            self.notice_area.show_notices([Notice("caution", "Type a message first.")])

    def _stop(self) -> None:
        if self._runner.asking:
            self._runner.stop_asking()

    def _send_or_stop(self) -> None:
        if self._runner.asking:
            self._stop()
        else:
            self._send_if_free()

    def _show_end(self, ended: AskEnded) -> None:
        if self._open:
            self._open.give_up()
            self._open = None
            if ended.error:
                self.show_problem(ended.error)
                if not self.composer.text.toPlainText():
                    self.composer.text.insertPlainText(self._sent_text)

    def _save(self, wav: bytes) -> None:
        if path := questions.choose_new_file(self, "Save the audio", Path("reply.wav")):
            try:
                with protecting([self._document.whole.project]):
                    write_files({path: wav})
            except EdgeTunerError as error:
                self.show_problem(str(error))
