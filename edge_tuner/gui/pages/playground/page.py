"""Lays out the Playground page: prompts, sampling settings, and replies."""

from itertools import takewhile
from pathlib import Path

from PySide6.QtGui import QKeySequence, QShortcut
from PySide6.QtWidgets import QGridLayout, QPlainTextEdit, QStackedWidget, QWidget

from edge_tuner.app.project.user_files.protection import protecting
from edge_tuner.app.runs.playground.prompts import MODES, prompts_in
from edge_tuner.gui.commands import fixes
from edge_tuner.gui.dialogs import questions
from edge_tuner.gui.pages.page import Page, PageContext
from edge_tuner.gui.pages.playground.conversation import ConversationView
from edge_tuner.gui.pages.playground.recording_picker import RecordingPicker
from edge_tuner.gui.pages.playground.reply import ReplyCard
from edge_tuner.gui.pages.run.controls import AssistantCard, SpeechCard
from edge_tuner.gui.state.player import Player
from edge_tuner.gui.widgets.building_blocks import (
    GAP,
    Card,
    ElidedLabel,
    button,
    column,
    row,
    scrolling,
    set_tip,
)
from edge_tuner.gui.widgets.editors import ChoiceEditor
from edge_tuner.gui.widgets.notices import Notice, NoticeArea
from edge_tuner.gui.widgets.service_tabs import WHOLE, ServiceTabs
from edge_tuner.gui.widgets.session_card import SessionCard
from edge_tuner.gui.widgets.tunable_form import CONTROL_HEIGHT, FORM_WIDTH, TunableForm
from edge_tuner.schema.errors import BadInputError, EdgeTunerError
from edge_tuner.schema.project.sampling import Sampling
from edge_tuner.schema.run.audio import Recording
from edge_tuner.schema.run.workload import Message
from edge_tuner.schema.units import count_of
from edge_tuner.schema.worker_messages import AskEnded, Replied
from edge_tuner.storage.files.atomic import write_files

_ORDERS = {"streamed": "Streamed side by side", "collected": "Collected in order"}
_MOST_COLUMNS = 3
_RUN_HAS_ENGINES = "A run has the engines, and a prompt would skew it."
_SIMULATED = "The engine is simulated: its words and its speeds mean nothing."
_EXAMPLES = {
    "one": "Type a prompt, and press Send.",
    "batch": "Each line is a prompt. They are sent together.",
    "conversation": "system: Answer briefly.\nuser: Name a river.\nassistant: The Nile.\nuser: And a lake?",
}


def _columns_for(replies: int) -> int:
    """Four replies make a square, and any other number fills rows."""
    return 2 if replies == 4 else min(replies, _MOST_COLUMNS)


class PlaygroundPage(Page):
    """Answers whether the engines reply sensibly, by sending them the user's own prompts.

    In a project with services, the prompts go to the selected one. A pipeline has a tab of its own.
    """

    title = "Playground"

    def __init__(self, context: PageContext) -> None:
        document = context.document
        runner = context.runner
        super().__init__(document)
        self._runner = runner
        self._may_start = context.may_start
        self.cards: list[ReplyCard] = []
        self._held: dict[int, Replied] = {}  # replies that wait for those before them
        self._in_order = False
        self._is_ours = False  # whether what is being asked came from the prompts, and not the conversation
        self._had_pipeline = False
        self.player = Player(self)
        self.player.failed.connect(self._show_problem)
        self.tabs = ServiceTabs()
        self.tabs.changed.connect(self._turn_to)
        self.conversation = ConversationView(context, self.player)
        self.conversation.save_wanted.connect(self._save)
        self._stack = QStackedWidget()
        self.assistant = AssistantCard(document)
        self._sampling = Card("Sampling")
        self.speech = SpeechCard(document)
        self.form = TunableForm(document, self._sampling, *Sampling.__struct_fields__)
        self.session = SessionCard(document, runner, context.serve)
        self.notice_area = NoticeArea()
        self.mode = ChoiceEditor(MODES, lambda _: self.refresh())
        self.order = ChoiceEditor(_ORDERS, lambda _: None)
        for editor, name in ((self.mode, "What the text is"), (self.order, "How replies are shown")):
            editor.setFixedHeight(CONTROL_HEIGHT + 2)
            editor.setAccessibleName(name)
            set_tip(editor, f"{name}.")
        self.text = QPlainTextEdit()
        self.picker = RecordingPicker()
        self.picker.failed.connect(self._show_problem)
        self.picker.chosen.connect(lambda: self.notice_area.show_notices([]))
        self.counted = ElidedLabel("muted")
        self.text.setAccessibleName("Prompt")
        self.text.setTabChangesFocus(True)
        self.text.setFixedHeight(104)
        self.text.textChanged.connect(self.counted.clear)
        self.count = button(
            "Count tokens", "With the engine's own tokenizer; a conversation with its template.", self._count
        )
        self.send = button(
            "Send", "Send it to the live session, or stop doing so (Ctrl+Return).", self._send_or_stop
        )
        QShortcut(QKeySequence("Ctrl+Return"), self, self._press_send)
        self._grid = QGridLayout()
        self._lay_out()
        runner.changed.connect(self._refresh_session)
        runner.replied.connect(self._show_reply)
        runner.answered.connect(self._show_end)

    def refresh(self) -> None:
        self._refresh_tabs()
        sections = () if self._converses else self.document.task.sections
        self._stack.setCurrentIndex(1 if self._converses else 0)
        self.assistant.setVisible(self._converses)
        self.assistant.refresh()
        self._sampling.setVisible("playground" in sections)
        self.speech.setVisible("speech" in sections)
        self.form.refresh()
        self.speech.refresh()
        self.text.setPlaceholderText(_EXAMPLES[self.mode.currentData()])
        listens = self.document.task.takes_audio
        self.picker.setVisible(listens)
        for for_text in (self.text, self.mode):
            for_text.setVisible(not listens)
        self.count.setVisible(self.document.task.counts_tokens)
        self.order.setVisible(self.mode.currentData() == "batch" and not listens)
        self._refresh_session()

    def release(self) -> None:
        self.player.stop()

    @property
    def _converses(self) -> bool:
        return bool(self.document.services) and self.tabs.chosen == WHOLE

    def _refresh_tabs(self) -> None:
        """A service's tab follows the top bar's selection. A new pipeline opens on its own tab."""
        project = self.document.whole.project
        stays_whole = project.pipeline and (self.tabs.chosen == WHOLE or not self._had_pipeline)
        self._had_pipeline = bool(project.pipeline)
        self.tabs.show_services(list(project.services), "Pipeline" if project.pipeline else "")
        self.tabs.show_chosen(WHOLE if stays_whole else self.document.service)

    def _turn_to(self, service: str) -> None:
        if service != WHOLE:
            self.document.select(service)
        self.refresh()

    def _press_send(self) -> None:
        (self.conversation.send if self._converses else self.send).click()

    def _show_problem(self, problem: str) -> None:
        notice_area = self.conversation.notice_area if self._converses else self.notice_area
        notice_area.show_notices([Notice("bad", problem)])

    def _lay_out(self) -> None:
        prompt = Card()
        holder = QWidget()
        prompt.add(self.text, self.picker)
        controls = row(self.mode, self.order, self.counted, self.count, self.send)
        controls.setStretch(2, 1)
        prompt.body.addLayout(controls)
        self._grid.setContentsMargins(0, 0, 0, 0)
        self._grid.setSpacing(GAP)
        holder.setLayout(self._grid)
        top = column(prompt, self.notice_area)
        top.setContentsMargins(0, 0, GAP, 0)  # in line with the replies, which have a scroll bar
        self.session.setFixedWidth(FORM_WIDTH)
        settings = scrolling(column(self.assistant, self._sampling, self.speech, None), FORM_WIDTH)
        talk = column(top, scrolling(column(holder)))
        talk.setStretch(1, 1)
        prompts = QWidget()
        prompts.setLayout(talk)
        self._stack.addWidget(prompts)
        self._stack.addWidget(self.conversation)
        right = column(self.tabs, self._stack, spacing=6)
        self.setLayout(row(column(settings, self.session), right, spacing=0))

    def _refresh_session(self) -> None:
        if self.isVisible():
            runner = self._runner
            self.session.refresh()
            self.conversation.refresh()
            self.send.setText("Stop" if runner.asking else "Send")
            self.send.setEnabled(runner.asking or runner.can_be_asked)
            self.count.setEnabled(runner.can_be_asked)
            if runner.running and not (runner.can_be_asked or runner.asking):
                self.counted.setText(_RUN_HAS_ENGINES)
            elif self.counted.text() == _RUN_HAS_ENGINES:
                self.counted.clear()

    def _count(self) -> None:
        self._ask("chat" if self.mode.currentData() == "conversation" else "completions")

    def _send_or_stop(self) -> None:
        if self._runner.asking:
            self._runner.stop_asking()
        else:
            self._ask("")

    def _ask(self, count_as: str) -> None:
        try:
            prompts, recordings = self._entered()
        except EdgeTunerError as error:
            self.notice_area.show_notices([Notice("caution", str(error))])
            return
        if self._runner.running or self._may_start():
            simulated = Notice("caution", _SIMULATED, fixes.real_engine_actions(self, self.document))
            self.notice_area.show_notices([simulated] if self.document.setup.simulated else [])
            if not count_as:
                self._make_cards([prompt[-1].content for prompt in prompts])
            self._is_ours = True
            self._runner.ask(self.document.whole, prompts, count_as, self.document.service, recordings)

    def _entered(self) -> tuple[tuple[tuple[Message, ...], ...], tuple[Recording, ...]]:
        """Returns the prompts and their recordings. The prompt of a recording is its name."""
        if not self.document.task.takes_audio:
            return prompts_in(self.text.toPlainText(), self.mode.currentData()), ()
        if not self.picker.recording:
            raise BadInputError("Choose a recording first.")
        return prompts_in(self.picker.name, "one"), (self.picker.recording,)

    def _make_cards(self, prompts: list[str]) -> None:
        self.player.stop()
        for card in self.cards:
            self._grid.removeWidget(card)
            card.hide()
            card.deleteLater()
        self._held = {}
        self._in_order = self.order.currentData() == "collected" and len(prompts) > 1
        self.cards = [ReplyCard(prompt, self._save, self.document.task, self.player) for prompt in prompts]
        across = 1 if self._in_order else _columns_for(len(prompts))
        for place in range(_MOST_COLUMNS):
            self._grid.setColumnStretch(place, 1 if place < across else 0)
        for index, card in enumerate(self.cards):
            self._grid.addWidget(card, *divmod(index, across))

    def _show_reply(self, replied: Replied) -> None:
        if not self._in_order:
            self.cards[replied.index].show_reply(replied)
        elif replied.record.ended_s is not None:
            self._held[replied.index] = replied
            for index in takewhile(self._held.__contains__, range(len(self.cards))):
                self.cards[index].show_reply(self._held[index])

    def _show_end(self, ended: AskEnded) -> None:
        if not self._is_ours:
            return
        self._is_ours = False
        if ended.error:
            self.notice_area.show_notices([Notice("bad", ended.error)])
        elif None in ended.counts:
            self.counted.setText("This engine does not count tokens.")
        elif counts := [count or 0 for count in ended.counts]:
            by_prompt = f" ({', '.join(map(str, counts))})" if len(counts) > 1 else ""
            self.counted.setText(count_of(sum(counts), "token") + by_prompt)
        for card in self.cards:
            card.give_up()

    def _save(self, wav: bytes) -> None:
        if path := questions.choose_new_file(self, "Save the audio", Path("reply.wav")):
            try:
                with protecting([self.document.whole.project]):
                    write_files({path: wav})
            except EdgeTunerError as error:
                self._show_problem(str(error))
