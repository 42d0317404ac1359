"""Lays out the Playground page: the settings of a reply beside a chat."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QPlainTextEdit, QStackedWidget

from edge_tuner.gui.pages.page import Page, PageContext
from edge_tuner.gui.pages.playground.chat import ChatView
from edge_tuner.gui.pages.playground.model_chat import ModelChat
from edge_tuner.gui.pages.playground.pipeline_chat import PipelineChat
from edge_tuner.gui.pages.run.controls import AssistantCard, SpeechCard
from edge_tuner.gui.state.player import Player
from edge_tuner.gui.widgets.building_blocks import Card, column, row, scrolling
from edge_tuner.gui.widgets.service_tabs import WHOLE, ServiceTabs
from edge_tuner.gui.widgets.session_card import SessionCard
from edge_tuner.gui.widgets.tunable_form import FORM_WIDTH, TunableForm
from edge_tuner.schema.project.sampling import Sampling
from edge_tuner.schema.run.records import PIPELINE

_SYSTEM_PROMPT_HEIGHT = 76

_ChatKey = tuple[str, str]  # a service and its task, or the services of a pipeline and `PIPELINE`


class PlaygroundPage(Page):
    """Answers whether the engines reply sensibly, in a chat.

    Each service has a chat of its own for each task, and so has a pipeline. They last as long as the project.
    """

    title = "Playground"
    banner_edge = Qt.AlignmentFlag.AlignTop  # The message is typed at the bottom.

    def __init__(self, context: PageContext) -> None:
        document = context.document
        super().__init__(document)
        self._context = context
        self._chats: dict[_ChatKey, ChatView] = {}
        self._had_pipeline = False
        self.player = Player(self)
        self.player.failed.connect(lambda problem: self.view.show_problem(problem))
        self.tabs = ServiceTabs()
        self.tabs.changed.connect(self._turn_to)
        self._stack = QStackedWidget()
        self.system_prompt = QPlainTextEdit()
        self.system_prompt.setProperty("role", "field")
        self.system_prompt.setAccessibleName("System prompt")
        self.system_prompt.setPlaceholderText("Optional. For example: Answer in one sentence.")
        self.system_prompt.setTabChangesFocus(True)
        self.system_prompt.setFixedHeight(_SYSTEM_PROMPT_HEIGHT)
        self._instructions = Card("System prompt")
        self._instructions.add(self.system_prompt)
        self.assistant = AssistantCard(document)
        self._sampling = Card("Sampling")
        self.speech = SpeechCard(document)
        self.form = TunableForm(document, self._sampling, *Sampling.__struct_fields__)
        self._listening = Card("Transcription")
        self._language = TunableForm(document, self._listening, "spoken_language")
        self._language.names = {"spoken_language": "Language"}
        self.session = SessionCard(document, context.runner, context.serve)
        self._lay_out()
        context.runner.changed.connect(self._refresh_session)
        document.replaced.connect(self._forget_chats)

    @property
    def view(self) -> ChatView:
        """The chat of the chosen tab, which is made on first use."""
        if self._converses:
            key = " ".join(self.document.whole.project.pipeline), PIPELINE
        else:
            key = self.document.service, self.document.task.name
        if key not in self._chats:
            self._chats[key] = (
                PipelineChat(self._context, self.player)
                if self._converses
                else ModelChat(self._context, self.player, self.system_prompt.toPlainText)
            )
            self._stack.addWidget(self._chats[key])
        return self._chats[key]

    def refresh(self) -> None:
        self._refresh_tabs()
        sections = () if self._converses else self.document.task.sections
        self._stack.setCurrentWidget(self.view)
        self.assistant.setVisible(self._converses)
        self.assistant.refresh()
        self._instructions.setVisible(self.document.task.continues_chats and not self._converses)
        self._sampling.setVisible("playground" in sections)
        self.speech.setVisible("speech" in sections)
        self._listening.setVisible(self.document.task.takes_audio and not self._converses)
        self._language.refresh()
        self.form.refresh()
        self.speech.refresh()
        self._refresh_session()

    def release(self) -> None:
        self.player.stop()

    @property
    def _converses(self) -> bool:
        return bool(self.document.whole.project.pipeline) and self.tabs.chosen == WHOLE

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

    def _forget_chats(self) -> None:
        self.system_prompt.clear()
        while self._chats:
            _, chat = self._chats.popitem()
            chat.start_anew()
            self._stack.removeWidget(chat)
            chat.deleteLater()
        self._refresh_if_shown()

    def _lay_out(self) -> None:
        self.session.setFixedWidth(FORM_WIDTH)
        cards = column(self.assistant, self._instructions, self._sampling, self.speech, self._listening, None)
        right = column(self.tabs, self._stack, spacing=6)
        layout = row(column(scrolling(cards, FORM_WIDTH), self.session), right, spacing=0)
        layout.setStretch(1, 1)
        self.setLayout(layout)

    def _refresh_session(self) -> None:
        if self.isVisible():
            self.session.refresh()
            self.view.refresh()
