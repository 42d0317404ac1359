"""Fits a chat into its engine's context, so that the user can be told what the model no longer sees."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import msgspec

from edge_tuner.pipeline.history import TEMPLATE_TOKENS, most_tokens
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.run.workload import Message
from edge_tuner.tasks.chat import ChatRequest
from edge_tuner.tasks.task import ServingEngine


class FittedChat(NamedTuple):
    request: ChatRequest
    left_out: int  # how many of the oldest exchanges


async def fit_chat(request: ChatRequest, engine: ServingEngine, context_tokens: int) -> FittedChat:
    """Leaves out as few of the oldest exchanges as make room for the reply. A system prompt always stays.

    An engine would refuse the whole chat, or would cut it without a word. The reply is given up to half
    of the context, and more if the chat leaves it more.
    """
    reply_tokens = min(request.output_tokens, context_tokens // 2)
    exchanges = sum(message.role == "assistant" for message in request.messages)
    counts: dict[int, int | None] = {}

    def shortened(left_out: int) -> ChatRequest:
        return replace(request, messages=_without_oldest(request.messages, left_out))

    async def tokens_without(left_out: int) -> int:
        if left_out not in counts:
            counts[left_out] = await engine.count_tokens(shortened(left_out))
        return counts[left_out] or _estimate(shortened(left_out).messages)

    fewest = 0
    most = exchanges if await tokens_without(0) + reply_tokens > context_tokens else 0
    while fewest < most:
        middle = (fewest + most) // 2
        if await tokens_without(middle) + reply_tokens > context_tokens:
            fewest = middle + 1
        else:
            most = middle
    prompt_tokens = await tokens_without(most)
    if prompt_tokens < context_tokens:
        return FittedChat(_with_reply_of(shortened(most), context_tokens - prompt_tokens), most)
    if not counts[most]:  # The estimate is generous, so the engine is left to judge.
        return FittedChat(shortened(most), most)
    what = "The system prompt and this message take" if request.messages[0].role == "system" else "This takes"
    raise BadInputError(
        f"{what} {prompt_tokens:,} tokens, and the context holds {context_tokens:,}. "
        "Shorten it, or give the model a longer context."
    )


def _without_oldest(messages: Sequence[Message], exchanges: int) -> list[Message]:
    opening = [message for message in messages[:1] if message.role == "system"]
    return [*opening, *messages[len(opening) + 2 * exchanges :]]


def _estimate(messages: Sequence[Message]) -> int:
    return TEMPLATE_TOKENS + sum(most_tokens(message.content) for message in messages)


def _with_reply_of(request: ChatRequest, room_tokens: int) -> ChatRequest:
    """vLLM refuses a request whose longest reply would not fit."""
    longest = min(request.output_tokens, room_tokens)
    sampling = request.sampling and msgspec.structs.replace(request.sampling, max_tokens=longest)
    return replace(request, output_tokens=longest, sampling=sampling)
