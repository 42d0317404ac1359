"""The engines' side of the gateway. It passes requests on to engines that speak OpenAI's API."""

from collections.abc import Callable
from functools import partial
from pathlib import PurePath
from typing import Any

import msgspec

from edge_tuner.gateway.relaying.client_request import ClientRequest
from edge_tuner.gateway.relaying.typed_replies import TypedEventReader, TypedWholeReader
from edge_tuner.kinds.table import KINDS
from edge_tuner.protocols.openai.audio import AudioReader
from edge_tuner.protocols.openai.client import OpenAiClient
from edge_tuner.protocols.openai.protocol import OpenAi
from edge_tuner.protocols.openai.replies import ReplyReader, TextReader, TimedResponse, WholeReader
from edge_tuner.routing.ledger import Rejection
from edge_tuner.schema.plan.model import PIPER_VOICE, ModelProfile
from edge_tuner.schema.project.speech import Speech
from edge_tuner.schema.units import KIB
from edge_tuner.schema.worker_messages import SessionOrder
from edge_tuner.session.engines.session import Session
from edge_tuner.tasks.chat import ChatRequest
from edge_tuner.tasks.reply import Reply, Watch

MAX_BUFFERED_BYTES = 256 * KIB
UNSTREAMED_STALL_FACTOR = 5  # such a reply shows no progress until it is complete

_EVENT_STREAM = "text/event-stream"
_NO_SUCH_ROUTE = (404, 405, 501)


def _reader_for(request: ClientRequest, content_type: str) -> ReplyReader:
    if request.is_speech:
        is_samples = request.fields.get("response_format") in ("pcm", "wav")
        return AudioReader(Speech().sample_rate, content_type) if is_samples else WholeReader()
    is_stream = content_type.startswith(_EVENT_STREAM)
    if request.api.has_typed_events:
        return TypedEventReader() if is_stream else TypedWholeReader()
    return TextReader(request.max_tokens, may_be_empty=True) if is_stream else WholeReader()


def status_of_rejection(rejection: Rejection | None) -> int:
    """Returns the HTTP status for a request that was rejected or cancelled."""
    return 429 if rejection is Rejection.QUEUE_FULL else 503


def _public_name(model: ModelProfile) -> str:
    """A voice's repository is a whole catalogue, and so is no name for it."""
    if model.weights_format == PIPER_VOICE:
        return PurePath(model.file).stem
    return model.hub_id or model.name


def _model_field(name: str) -> bytes:
    return b'"model":' + msgspec.json.encode(name)


class Attempt(TimedResponse):
    """One engine's response to one request. `Upstream` makes it, and a `Relay` takes its output.

    It offers nothing before the first real output, so until then it can be dropped for another engine's.
    It stops reading from the engine while too much of its output waits to be taken.
    """

    def __init__(
        self,
        request: ClientRequest,
        watch: Watch,
        on_output: Callable[[], object],
        *,
        engine_model: str,
        public_model: str,
    ) -> None:
        super().__init__(partial(_reader_for, request), watch._replace(on_first_output=lambda _: None))
        self.request = request
        self.content_type = ""
        self.has_begun = False
        self._on_begun = watch.on_first_output
        self._on_output = on_output
        self._engine_field = _model_field(engine_model)
        self._public_field = _model_field(public_model)
        self._buffer = bytearray()
        self._is_paused = False
        self._is_discarding = False

    @property
    def is_event_stream(self) -> bool:
        return self.content_type.startswith(_EVENT_STREAM)

    @property
    def lacks_route(self) -> bool:
        return self.request.api.is_optional and self.status in _NO_SUCH_ROUTE

    def take_output(self, *, is_complete: bool = False) -> bytes:
        """Removes and returns what the client may be sent now, with the model under its public name."""
        end = len(self._buffer)
        if self.is_event_stream and not is_complete:
            # Half of a line is held back, because an error event could not follow it.
            whole_lines_end = self._buffer.rfind(b"\n") + 1
            if end - whole_lines_end <= MAX_BUFFERED_BYTES:
                end = whole_lines_end
        output = bytes(self._buffer[:end])
        del self._buffer[:end]
        self._resume()
        if self.request.is_speech:
            return output
        return output.replace(self._engine_field, self._public_field)

    def discard_output(self) -> None:
        """Lets the response run to its end although no one takes it."""
        self._is_discarding = True
        self._resume()

    def begin(self, status: int, content_type: str) -> None:
        super().begin(status, content_type)
        self.content_type = content_type or "application/octet-stream"

    def take(self, piece: bytes) -> bool:
        wants_more = super().take(piece)
        if self.status != 200 or self._is_discarding:
            return wants_more
        self._buffer += piece
        is_full = len(self._buffer) > MAX_BUFFERED_BYTES
        if not self.has_begun and (self._reply.output_times_s or is_full):
            self.has_begun = True
            self._on_begun(self._clock())
        if self.has_begun:
            self._on_output()
        if len(self._buffer) > MAX_BUFFERED_BYTES and not self._is_paused:
            self._is_paused = True
            self.flow.pause_reading()
        return wants_more

    def patience_s(self) -> float:
        """The time in which an engine is not read does not count as a stall."""
        return self._watch.stall_s if self._is_paused else super().patience_s()

    def had_output_within(self, seconds: float) -> bool:
        """An engine that waits for a slow client has not hung."""
        return self._is_paused or super().had_output_within(seconds)

    def _resume(self) -> None:
        if self._is_paused:
            self._is_paused = False
            self.be_patient()
            flow = getattr(self, "flow", None)  # it is gone once the exchange has ended
            if flow and not flow.is_closing():
                flow.resume_reading()


class Upstream:
    """A session's engines, by their index. The gateway makes one, and shares it with its relays."""

    def __init__(
        self, session: Session, order: SessionOrder, clock: Callable[[], float], stall_s: float
    ) -> None:
        self._session = session
        self._clock = clock
        self.stall_s = stall_s
        client = session.engines[0].client
        # A simulated engine is served as its real kind would be.
        kind_may = bool(order.endpoints) or isinstance(KINDS[order.plan.kind].protocol, OpenAi)
        self.speaks_openai = kind_may and isinstance(client, OpenAiClient)
        model = order.plan.model
        # A planned engine knows its model by a path on this machine, which clients should not see.
        self.public_model = _public_name(model) if order.follows_plan else client.model
        self.context_tokens = client.context_tokens or order.plan.first_stage.max_model_len

    def new_attempt(
        self,
        engine: int,
        request: ClientRequest,
        on_first_output: Callable[[float], None],
        on_output: Callable[[], object],
    ) -> Attempt:
        stall_s = self.stall_s if request.is_streamed else self.stall_s * UNSTREAMED_STALL_FACTOR
        return Attempt(
            request,
            Watch(self._clock, stall_s, on_first_output),
            on_output,
            engine_model=self._client(engine).model,
            public_model=self.public_model,
        )

    async def send(self, engine: int, attempt: Attempt) -> Reply:
        client = self._client(engine)
        request = attempt.request
        reply = await client.stream(request.api.name, request.fields, attempt)
        if attempt.lacks_route:
            reply.refused = True  # which does not count against the engine
        if request.api.generates and not request.is_speech:
            reply.prompt_cut = ChatRequest(request.messages).overflowed(reply, client.context_tokens)
        return reply

    async def tokenize(self, engine: int, fields: dict[str, Any]) -> dict[str, Any]:
        return await self._client(engine).tokenize(fields)

    def _client(self, engine: int) -> OpenAiClient:
        """Looks the client up every time, because an engine that is started again has a new one."""
        client = self._session.engines[engine].client
        assert isinstance(client, OpenAiClient)
        return client
