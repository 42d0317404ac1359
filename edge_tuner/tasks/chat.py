"""The task of a language model: it is given messages, and answers with text."""

import secrets
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from edge_tuner.schema.plan.model import CHAT
from edge_tuner.schema.project.load import Load
from edge_tuner.schema.project.sampling import Sampling
from edge_tuner.schema.run.workload import MESSAGE_TOKENS, Message, Request, Workload
from edge_tuner.schema.worker_messages import Ask, SessionOrder
from edge_tuner.tasks.reply import Reply, Watch
from edge_tuner.tasks.task import PreparedWorkload, RequestWriter, ServingEngine, Task, TaskRequest
from edge_tuner.workloads.conversations import count_history
from edge_tuner.workloads.history import Histories
from edge_tuner.workloads.prompts import SALT_WORDS, PromptWriter, common_words
from edge_tuner.workloads.reshape import reshape

FILLER_WORD = " one"  # a single token in every tokenizer; all untimed prompts are made of it

_WARM_UP_REPLY_TOKENS = 4
_PROBE_WORDS = 8
_LONGEST_PROBE_S = 30
_FEWEST_WORDS = 32  # that made-up prompts can be written with
_MOST_COUNTED_TURNS = 5000  # more than a small device serves in hours
_CUT_BELOW_SHARE = 0.9  # of the fewest tokens that a prompt can have


@dataclass(slots=True)
class ChatRequest(TaskRequest):
    messages: Sequence[Message]
    output_tokens: int = 1
    templated: bool = True  # False sends the messages as bare text, without the model's chat template
    sampling: Sampling | None = None  # None asks for exactly `output_tokens`, sampled as the engine likes
    may_think: bool = True  # False asks the chat template to leave out reasoning, where it can

    def overflowed(self, reply: Reply, context_tokens: int | None) -> bool:
        if not (reply.input_tokens and context_tokens):
            return False
        if reply.input_tokens == context_tokens:  # a whole prompt leaves room for its reply
            return True
        characters = sum(len(message.content) for message in self.messages)  # which is quicker to count
        return (
            reply.input_tokens < context_tokens < characters
            and _fewest_tokens(self.messages) > context_tokens
        )


class Chat(Task):
    name = CHAT
    label = "Chat"
    timings = ("ttfb_ms", "tpot_ms", "itl_ms", "e2e_ms", "queued_ms")
    headline = "ttfb_ms"
    targets = ("ttfb_ms", "tpot_ms", "e2e_ms")
    sections = ("playground",)
    forces_length = True
    shares_prefixes = True
    continues_chats = True

    def shape(self, source: Workload, load: Load) -> Workload:
        return reshape(replace(source, recordings={}), load)

    def warm_up_requests(self, order: SessionOrder, prompt_tokens: int) -> Sequence[TaskRequest]:
        """A model may have no chat template, and an attached server may offer nothing but chat."""
        messages = [Message("user", FILLER_WORD * prompt_tokens)]
        return [ChatRequest(messages, _WARM_UP_REPLY_TOKENS, templated) for templated in (False, True)]

    def warm_up_like(self, first: Request) -> Request:
        """It is as large as the first request, but leaves nothing of that one in a prefix cache."""
        return Request(0, first.input_tokens, first.output_tokens)

    async def prepare(
        self,
        workload: Workload,
        load: Load,
        order: SessionOrder,
        engines: Sequence[ServingEngine],
        context_tokens: int,
    ) -> PreparedWorkload:
        """Learns how the first engine counts tokens, and counts the workload's real text that way."""
        tokenization = await _learn_tokenization(engines[0], load)
        if tokenization.can_be_asked:
            workload = await _with_counted_text(workload, engines[0], tokenization, context_tokens)
        return PreparedWorkload(workload, _ChatWriter(tokenization, workload.block_tokens, engines))

    async def playground_requests(self, ask: Ask, engine: ServingEngine) -> Sequence[TaskRequest]:
        templated = await uses_template(engine, ask.count_as or ask.api)
        return [
            ChatRequest(messages, ask.sampling.max_tokens, templated, ask.sampling)
            for messages in ask.prompts
        ]


class _Tokenization(NamedTuple):
    """How an engine counts the tokens of a prompt."""

    templated: bool
    can_be_asked: bool  # an engine that cannot is taken to count each common word as one token
    template_tokens: int  # that it puts around a single message
    words: list[str]  # of one token each
    counts_whole_prompts: bool = True  # False if its replies leave out the tokens that it had cached


class _ChatWriter(RequestWriter):
    """Writes made-up prompts of exactly the stated length, and real text with its real history."""

    def __init__(
        self, tokenization: _Tokenization, block_tokens: float, engines: Sequence[ServingEngine]
    ) -> None:
        self._tokenization = tokenization
        self._engines = engines
        self._prompts = PromptWriter(tokenization.words, secrets.token_hex(8), block_tokens)
        self._histories = Histories()

    def write(self, request_id: int, request: Request) -> TaskRequest:
        earlier = self._histories.before(request)
        messages = [*earlier, *self._new_messages(request_id, request, opens=not earlier)]
        return ChatRequest(messages, request.output_tokens, self._tokenization.templated)

    def take_reply(self, request: Request, sent: TaskRequest, engine: int, reply: Reply) -> None:
        assert isinstance(sent, ChatRequest)
        reply.exact_prompt = request.turn is None
        reply.prompt_cut = self._was_cut(request, sent, engine, reply)
        if request.turn and not reply.error:
            new_messages = sent.messages[-max(1, len(request.turn.messages)) :]
            self._histories.note(request, new_messages, reply.text)

    def end_conversation(self, conversation: int) -> None:
        self._histories.forget(conversation)

    def _new_messages(self, request_id: int, request: Request, *, opens: bool) -> Sequence[Message]:
        if not (request.turn and request.turn.messages):
            template_tokens = self._tokenization.template_tokens
            around = template_tokens if opens else min(template_tokens, MESSAGE_TOKENS)
            return [Message("user", self._prompts.write(request_id, request, around))]
        first, *rest = request.turn.messages
        return [replace(first, content=self._prompts.salted(first.content)) if opens else first, *rest]

    def _was_cut(self, request: Request, sent: ChatRequest, engine: int, reply: Reply) -> bool:
        """No engine says that it cut a prompt, so this is judged from its own count of the prompt."""
        counted = reply.input_tokens
        if not counted:
            return False
        if sent.overflowed(reply, self._engines[engine].context_tokens):
            return True
        if counted >= request.input_tokens or not self._tokenization.counts_whole_prompts:
            return False
        # Servers differ in whether the count includes the cached tokens.
        return counted + (reply.cached_tokens or 0) < _CUT_BELOW_SHARE * _fewest_tokens(sent.messages)


def _fewest_tokens(messages: Sequence[Message]) -> int:
    """A word is at least one token. Chat templates drop the reasoning of earlier replies."""
    return sum(len(message.content.rpartition("</think>")[2].split()) for message in messages)


async def _count(engine: ServingEngine, text: str, *, templated: bool) -> int | None:
    return await engine.count_tokens(ChatRequest([Message("user", text)], templated=templated))


async def uses_template(engine: ServingEngine, api: str) -> bool:
    """With `auto`, the template is used unless the engine shows that the model has none."""
    if api != "auto":
        return api == "chat"
    if await _count(engine, FILLER_WORD, templated=True):
        return True
    return not await _count(engine, FILLER_WORD, templated=False)


async def _learn_tokenization(engine: ServingEngine, load: Load) -> _Tokenization:
    import asyncio  # which the commands that only plan do not load

    words = await asyncio.to_thread(common_words)
    templated = await uses_template(engine, load.api)
    bare_tokens = await _count(engine, FILLER_WORD, templated=False)
    if bare_tokens:
        single = await _single_token_words(engine, words, special_tokens=bare_tokens - 1)
        if len(single) >= _FEWEST_WORDS:
            words = single
    tokenization = _Tokenization(templated, can_be_asked=bool(bare_tokens), template_tokens=0, words=words)
    if whole_tokens := await _count(engine, FILLER_WORD, templated=templated):
        return tokenization._replace(template_tokens=whole_tokens - 1)
    return await _learn_from_replies(engine, tokenization, load.stall_s)


async def _learn_from_replies(
    engine: ServingEngine, tokenization: _Tokenization, stall_s: float
) -> _Tokenization:
    """Finds the template's length in a reply's count. The same prompt again shows how a cached one counts."""
    probe = ChatRequest([Message("user", FILLER_WORD * _PROBE_WORDS)], templated=tokenization.templated)
    watch = Watch(time.monotonic, min(stall_s, _LONGEST_PROBE_S))
    first_count = (await engine.send(probe, watch)).input_tokens
    if not first_count:
        return tokenization
    second_count = (await engine.send(probe, watch)).input_tokens or first_count
    return tokenization._replace(
        template_tokens=max(0, first_count - _PROBE_WORDS),
        counts_whole_prompts=_PROBE_WORDS <= first_count <= second_count,
    )


async def _single_token_words(engine: ServingEngine, words: list[str], special_tokens: int) -> list[str]:
    """Halves the list until the words of several tokens are cornered. Nearly always one question does."""
    count = await _count(engine, "".join(f" {word}" for word in words), templated=False)
    if count is None or count - special_tokens <= len(words):
        return words
    if len(words) <= 8:
        return []
    halves = words[: len(words) // 2], words[len(words) // 2 :]
    return [word for half in halves for word in await _single_token_words(engine, half, special_tokens)]


async def _with_counted_text(
    workload: Workload, engine: ServingEngine, tokenization: _Tokenization, context_tokens: int
) -> Workload:
    """Replaces the estimated lengths of real text, wherever they could decide whether it fits."""
    import asyncio

    opening_tokens = tokenization.template_tokens + SALT_WORDS + 2
    indexes = await asyncio.to_thread(_turns_that_may_not_fit, workload, context_tokens - opening_tokens)
    if not indexes:
        return workload
    requests = list(workload.requests)
    begun: set[int] = set()
    for index in indexes:
        request = requests[index]
        assert request.turn
        if count := await engine.count_tokens(ChatRequest(request.turn.messages, templated=False)):
            tokens = count + MESSAGE_TOKENS * len(request.turn.messages)
            if request.turn.alone or not request.conversation or request.conversation not in begun:
                tokens += opening_tokens
            requests[index] = replace(request, turn=replace(request.turn, tokens=tokens))
        begun.add(request.conversation)
    await asyncio.to_thread(count_history, requests)
    return replace(workload, requests=tuple(requests))


def _turns_that_may_not_fit(workload: Workload, room_tokens: int) -> list[int]:
    """Judges whole conversations by their bytes, since no tokenizer makes more tokens than that."""
    most_tokens: Counter[int] = Counter()
    conversations = {}  # by the index of each turn; a request that stands alone gets a number of its own
    for index, request in enumerate(workload.requests):
        if request.turn and request.turn.messages:
            conversations[index] = request.conversation or -1 - index
            most_tokens[conversations[index]] += request.output_tokens + sum(
                len(message.content.encode()) + 2 * MESSAGE_TOKENS for message in request.turn.messages
            )
    large = (index for index, number in conversations.items() if most_tokens[number] > 0.9 * room_tokens)
    return list(islice(large, _MOST_COUNTED_TURNS))
