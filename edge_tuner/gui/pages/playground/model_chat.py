"""A chat with one model, whether that writes, speaks or transcribes."""

from collections.abc import Callable

from edge_tuner.app.runs.playground.prompts import Prompt, batch_in, prompt_of
from edge_tuner.app.runs.playground.replies import used_tokens
from edge_tuner.gui.pages.page import PageContext
from edge_tuner.gui.pages.playground.chat import ChatView
from edge_tuner.gui.pages.playground.turns import Batch, ModelTurn
from edge_tuner.gui.state.player import Player
from edge_tuner.gui.widgets.building_blocks import button, set_tip
from edge_tuner.gui.widgets.disabling import enable_unless
from edge_tuner.gui.widgets.editors import ChoiceEditor
from edge_tuner.gui.widgets.notices import Notice
from edge_tuner.gui.widgets.tunable_form import CONTROL_HEIGHT
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.run.audio import Recording
from edge_tuner.schema.units import count_of
from edge_tuner.schema.worker_messages import AskEnded, Replied

_BATCHES = {"streamed": "A batch, side by side", "collected": "A batch, in order"}


class ModelChat(ChatView):
    """It belongs to the service that is selected, and the task that it has, when the Playground makes it."""

    def __init__(self, context: PageContext, player: Player, system_prompt: Callable[[], str]) -> None:
        super().__init__(context, player)
        self._task = task = context.document.task
        self._system_prompt = system_prompt
        self._is_counting = False
        modes = {"one": "Chat" if task.continues_chats else "One text", **_BATCHES}
        self.mode = ChoiceEditor(modes, lambda _: self.refresh(), "quiet")
        self.mode.setFixedHeight(CONTROL_HEIGHT)
        self.mode.setAccessibleName("What the text is")
        set_tip(self.mode, "In a batch, each line is a prompt of its own, and all are sent at once.")
        self.count = button(
            "Count tokens",
            "Have the engine count what Send would send, with the chat so far.",
            self._count,
            "quiet",
        )
        composer = self.composer
        composer.controls.insertWidget(0, self.mode)
        composer.controls.insertWidget(1, self.count)
        composer.picker.setVisible(task.takes_audio)
        composer.text.setVisible(not task.takes_audio)
        self.mode.setVisible(not task.takes_audio)
        self.count.setVisible(task.continues_chats)
        if not task.continues_chats:
            composer.new_chat.setText("Clear")
        if task.takes_audio:
            set_tip(composer.send, "Send the last recording again, or stop the reply.")
            self.setFocusProxy(composer.picker)
        context.runner.replied.connect(self._show_reply)

    def refresh(self) -> None:
        super().refresh()
        self.composer.text.return_sends = not self._is_batch
        self.transcript.invitation.setText(self._invitation())
        enable_unless(self.count, self.why_busy)
        if self._task.takes_audio and not self._runner.asking:
            self.composer.send.setText("Resend")
            no_recording = "" if self.composer.picker.recording else "Send a recording first."
            enable_unless(self.composer.send, self.why_busy or no_recording)

    @property
    def _is_batch(self) -> bool:
        return self.mode.currentData() in _BATCHES

    def _invitation(self) -> str:
        if self._task.takes_audio:
            what = "Send a recording of speech, and read what the model hears."
        elif self._task.replies_with_audio:
            what = "Type a sentence, and hear the model say it."
        else:
            what = "Chat with the model. Each reply shows how soon it began, and how fast it came."
        return what if self._runner.has_engines else f"{what}\nThe first message starts the engines."

    def _placeholder(self) -> str:
        if self._is_batch:
            return "One prompt a line. Ctrl+Return sends them all."
        return "Type a message. Return sends it, and Shift+Return begins a new line."

    def _prompts_in(self, text: str) -> tuple[Prompt, ...]:
        """Returns nothing for a text that cannot be sent, and says why."""
        system_prompt = self._system_prompt() if self._task.continues_chats else ""
        if not self._is_batch:
            return (prompt_of(text, system_prompt, self.exchanges if self._task.continues_chats else ()),)
        try:
            return tuple(prompt_of(line, system_prompt) for line in batch_in(text))
        except BadInputError as error:
            self.notice_area.show_notices([Notice("caution", str(error))])
            return ()

    def _new_turn(self, said: str) -> ModelTurn:
        document = self._document
        services = list(document.whole.project.services)
        color = services.index(document.service) if services else None
        return ModelTurn(said, self._new_audio(), document.setup, color=color, names_model=not self._is_batch)

    def _send_text(self, text: str) -> None:
        setup = self._document.setup
        if (prompts := self._prompts_in(text)) and self._may_ask(is_simulated=setup.simulated):
            turns = [self._new_turn(prompt[-1].content) for prompt in prompts]
            in_order = self.mode.currentData() == "collected"
            self._begin(Batch(turns, in_order=in_order) if self._is_batch else turns[0], text)
            self._ask(prompts)

    def _send_recording(self) -> None:
        picker = self.composer.picker
        setup = self._document.setup
        self.refresh()
        # Reading a file takes a moment, in which another service may have been selected.
        if picker.recording and self.isVisible() and self._may_ask(is_simulated=setup.simulated):
            said = f"{picker.name}, {picker.recording.duration_s:.1f} s"
            self._begin(self._new_turn(said))
            self._ask((prompt_of(picker.name),), recordings=(picker.recording,))

    def _count(self) -> None:
        if not (text := self.composer.text.toPlainText().strip()):
            self.notice_area.show_notices([Notice("caution", "Type a message first.")])
        elif (prompts := self._prompts_in(text)) and self._may_ask(
            is_simulated=self._document.setup.simulated
        ):
            self._is_counting = True
            self._ask(prompts, count_as=self._document.project.workload.api)

    def _ask(
        self, prompts: tuple[Prompt, ...], count_as: str = "", recordings: tuple[Recording, ...] = ()
    ) -> None:
        self._runner.ask(self._document.whole, prompts, count_as, self._document.service, recordings)

    def _show_reply(self, replied: Replied) -> None:
        if isinstance(self._open, ModelTurn | Batch):
            self._open.show_reply(replied)
        is_chat = isinstance(self._open, ModelTurn) and self._task.continues_chats
        if is_chat and replied.context_tokens and (used := used_tokens(replied)):
            self.composer.status.setText(f"Context: {used:,} of {replied.context_tokens:,} tokens")

    def _show_end(self, ended: AskEnded) -> None:
        super()._show_end(ended)
        if not self._is_counting:
            return
        self._is_counting = False
        if ended.error:
            self.show_problem(ended.error)
        elif None in ended.counts:
            self.composer.status.setText("This engine does not count tokens.")
        elif counts := [count or 0 for count in ended.counts]:
            by_prompt = f" ({', '.join(map(str, counts))})" if len(counts) > 1 else ""
            self.composer.status.setText(f"{count_of(sum(counts), 'token')}{by_prompt} to send")
