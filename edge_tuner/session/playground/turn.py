"""Takes what was typed or recorded in the playground through a pipeline."""

import asyncio
from collections.abc import Callable, Mapping

from edge_tuner.pipeline.history import History
from edge_tuner.schema.run.audio import AudioFormat
from edge_tuner.schema.run.records import RequestRecord
from edge_tuner.schema.worker_messages import AskTurn, Event, TurnReplied
from edge_tuner.session.engines.sessions import Sessions
from edge_tuner.session.live_service import LiveService
from edge_tuner.session.pipeline import PipelineTraffic, Utterance
from edge_tuner.session.playground.asking import STOPPED, TELL_EVERY_S, Asking
from edge_tuner.tasks.transcribe import TranscribeRequest

_TURN = 0
_CONVERSATION = 1


class TurnAsking(Asking):
    """The worker makes one for each `AskTurn`. The turn goes as it does in a run, and its audio is kept."""

    def __init__(
        self,
        ask: AskTurn,
        sessions: Sessions,
        announce: Callable[[Event], None],
        serving: Mapping[str, LiveService],
    ) -> None:
        super().__init__(ask, sessions, announce, serving)
        self._ask = ask
        self._samples = bytearray()
        self._format: AudioFormat | None = None
        self._has_ended = False
        self._history: History | None = None

    async def _go(self) -> None:
        ask = self._ask
        services = {
            order.name: self._live_service(order.session, order.project.routing) for order in ask.services
        }
        pipeline = PipelineTraffic(ask.project, services, self._note_change, self._keep_audio)
        await pipeline.learn_api()
        self._history = pipeline.turns.history_of(_CONVERSATION)
        for said_before, reply in ask.earlier:
            self._history.note(said_before, reply)
        said = ask.said
        language = ask.project.workload.spoken_language
        record = RequestRecord(
            id=_TURN,
            state="queued",
            arrival_s=pipeline.clock(),
            input_tokens=1,
            asked_tokens=0,
            conversation=_CONVERSATION,
        )
        announced = None
        try:
            pipeline.begin(
                record, said if isinstance(said, str) else Utterance(TranscribeRequest(said, language))
            )
            while not self._has_ended:
                if (so_far := pipeline.turns.record_so_far(_TURN)) != announced:
                    announced = so_far
                    self._tell(so_far)
                await asyncio.sleep(TELL_EVERY_S)
        finally:
            pipeline.turns.end_all("cancelled", pipeline.clock(), STOPPED)

    def _keep_audio(self, samples: bytes, audio_format: AudioFormat) -> None:
        self._samples += samples
        self._format = audio_format

    def _note_change(self, record: RequestRecord) -> None:
        if record.ended_s is not None:
            self._has_ended = True
            wav = self._format.as_wav(self._samples) if self._format else b""
            self._tell(record, wav)

    def _tell(self, record: RequestRecord, wav: bytes = b"") -> None:
        left_out = self._history.left_out if self._history else 0
        self._announce(TurnReplied(record=record, wav=wav, left_out=left_out))
