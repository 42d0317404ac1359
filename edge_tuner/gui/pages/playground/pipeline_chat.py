"""A chat with a pipeline, which is spoken to or typed at."""

from edge_tuner.gui.pages.page import PageContext
from edge_tuner.gui.pages.playground.chat import ChatView
from edge_tuner.gui.pages.playground.turns import PipelineTurn
from edge_tuner.gui.state.player import Player
from edge_tuner.schema.plan.model import TRANSCRIBE
from edge_tuner.schema.run.audio import Recording
from edge_tuner.schema.worker_messages import TurnReplied

_INVITATION = "Talk to the whole pipeline. Each answer can be played, and shows where its time went."


class PipelineChat(ChatView):
    """Its completed turns are the history of the pipeline's language model."""

    def __init__(self, context: PageContext, player: Player) -> None:
        super().__init__(context, player)
        self.transcript.invitation.setText(_INVITATION)
        context.runner.turn_replied.connect(self._show_reply)

    def refresh(self) -> None:
        super().refresh()
        services = self._document.services
        pipeline = services.project.pipeline if services else ()
        listens = services and pipeline and services.services[pipeline[0]].task == TRANSCRIBE
        self.composer.picker.setVisible(bool(listens))

    def _placeholder(self) -> str:
        return "Type what you would say, and press Return."

    def _send_text(self, text: str) -> None:
        self._send(text)

    def _send_recording(self) -> None:
        if recording := self.composer.picker.recording:
            self._send(recording)

    def _send(self, said: Recording | str) -> None:
        if not (services := self._document.services):
            return
        is_simulated = any(services.services[name].simulated for name in services.project.pipeline)
        if self._may_ask(is_simulated=is_simulated):
            earlier = self.exchanges
            typed = said if isinstance(said, str) else ""
            file_name = "" if typed else self.composer.picker.name
            self._begin(PipelineTurn(services.project, typed, file_name, self._new_audio()), typed)
            self._runner.ask_turn(services, said, earlier)

    def _show_reply(self, replied: TurnReplied) -> None:
        if isinstance(self._open, PipelineTurn):
            self._open.show_reply(replied)
