"""Sends the playground's prompts to the live session, and tells of their replies as they grow."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from msgspec.structs import replace

from edge_tuner.routing.prefixes import prefix_keys_of_messages
from edge_tuner.routing.router import NO_ENGINE
from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.schema.run.records import RequestRecord
from edge_tuner.schema.run.running import Running
from edge_tuner.schema.run.workload import estimate_tokens
from edge_tuner.schema.worker_messages import Ask, Event, Replied
from edge_tuner.session.engines.sessions import Sessions
from edge_tuner.session.live_service import LiveService
from edge_tuner.session.playground.asking import STOPPED, TELL_EVERY_S, Asking
from edge_tuner.session.playground.context import fit_chat
from edge_tuner.tasks.chat import ChatRequest
from edge_tuner.tasks.reply import Reply, ReplyContent, Watch
from edge_tuner.tasks.table import TASKS
from edge_tuner.tasks.task import TaskRequest

_STALL_S = 120


class PromptAsking(Asking):
    """The worker makes one for each `Ask`. Prompts are known by their place in it."""

    def __init__(
        self,
        ask: Ask,
        sessions: Sessions,
        announce: Callable[[Event], None],
        serving: Mapping[str, LiveService],
    ) -> None:
        super().__init__(ask, sessions, announce, serving)
        self._ask = ask
        service = self._live_service(ask.session, ask.routing)
        self._service = service
        self._session = service.session
        self._traffic = service.traffic
        self._open: dict[int, int] = {}  # the id of each prompt's request, until it ends
        self._contents: dict[int, ReplyContent] = {}
        self._whole_texts: dict[int, str] = {}  # for protocols that show nothing before a reply's end
        self._left_out = 0
        self._context_tokens: int | None = None

    async def _go(self) -> None:
        ask = self._ask
        if not (serving := self._traffic.router.rotation()):
            raise EdgeTunerError(NO_ENGINE)
        client = self._session.engines[serving[0]].client
        requests = await TASKS[ask.session.plan.model.task].playground_requests(ask, client)
        if ask.count_as:
            self._counts = tuple([await client.count_tokens(request) for request in requests])
            return
        # An attached server that does not tell its context may have any, whatever the plan says.
        if client.context_tokens or ask.session.running is not Running.ATTACHED:
            self._context_tokens = self._service.context_tokens
        if self._context_tokens and len(requests) == 1 and isinstance(requests[0], ChatRequest):
            fitted, self._left_out = await fit_chat(requests[0], client, self._context_tokens)
            requests = [fitted]
        await self._send_all(requests)

    async def _send_all(self, requests: Sequence[TaskRequest]) -> None:
        announced: dict[int, str] = {}
        try:
            for index, request in enumerate(requests):
                self._submit(index, request)
            while self._open:
                await asyncio.sleep(TELL_EVERY_S)
                for index, request_id in self._open.items():
                    so_far = self._replied(index, self._traffic.router.ledger.active[request_id])
                    if so_far.text != announced.get(index):
                        announced[index] = so_far.text
                        self._announce(so_far)
        finally:
            for request_id in reversed(list(self._open.values())):
                self._traffic.cancel(request_id, STOPPED)

    def _submit(self, index: int, request: TaskRequest) -> None:
        def on_end(record: RequestRecord) -> None:
            del self._open[index]
            self._announce(self._replied(index, record))

        messages = request.messages if isinstance(request, ChatRequest) else self._ask.prompts[index]
        record = self._traffic.new_record(sum(estimate_tokens(message.content) for message in messages))
        self._open[index] = record.id
        self._traffic.submit(
            record, partial(self._exchange, index, request), on_end, prefix_keys_of_messages(messages)
        )

    async def _exchange(
        self,
        index: int,
        request: TaskRequest,
        record: RequestRecord,
        on_first_output: Callable[[float], None],
    ) -> Reply:
        def show(content: ReplyContent) -> None:
            self._contents[index] = content

        assert record.engine is not None
        watch = Watch(self._traffic.clock, _STALL_S, on_first_output, show)
        client = self._session.engines[record.engine].client
        reply = await client.send(request, watch)
        reply.prompt_cut = request.overflowed(reply, client.context_tokens)
        self._whole_texts[index] = reply.text
        return reply

    def _replied(self, index: int, record: RequestRecord) -> Replied:
        content = self._contents.get(index)
        return Replied(
            index=index,
            record=replace(record, gaps_us=()),
            text=content.shown_text() if content else self._whole_texts.get(index, ""),
            wav=content.as_wav() if content and record.ended_s is not None else b"",
            model="" if record.engine is None else self._session.engines[record.engine].served_model,
            left_out=self._left_out,
            context_tokens=self._context_tokens,
        )
