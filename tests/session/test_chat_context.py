"""How a chat in the playground is fitted into its context, and what is kept of a reply."""

import asyncio
from types import SimpleNamespace

import pytest

from edge_tuner.app.runs.playground.prompts import prompt_of
from edge_tuner.app.runs.playground.replies import Exchange, thoughts_and_answer
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.project.sampling import Sampling
from edge_tuner.session.playground.context import fit_chat
from edge_tuner.tasks.chat import ChatRequest


def fitted(exchanges, context_tokens, *, said="q" * 10, longest=20, counts=True):
    """Each letter is a token, and each message has ten."""

    async def count_tokens(request):
        return sum(len(message.content) for message in request.messages) if counts else None

    earlier = [Exchange(f"{number:010}", "a" * 10) for number in range(exchanges)]
    request = ChatRequest(prompt_of(said, "s" * 10, earlier), longest, sampling=Sampling(max_tokens=longest))
    return asyncio.run(fit_chat(request, SimpleNamespace(count_tokens=count_tokens), context_tokens))


@pytest.mark.parametrize(("context_tokens", "left_out"), [(140, 0), (139, 1), (120, 1), (119, 2), (40, 5)])
def test_the_fewest_exchanges_give_way_and_the_system_prompt_stays(context_tokens, left_out):
    request, found = fitted(5, context_tokens)
    said = [message.content for message in request.messages if message.role != "assistant"]
    assert said == ["s" * 10, *(f"{number:010}" for number in range(left_out, 5)), "q" * 10]
    assert (found, request.output_tokens) == (left_out, 20)


def test_a_longest_reply_beyond_the_context_gets_the_room_that_is_left():
    request, left_out = fitted(1, 100, longest=5000)
    assert (left_out, request.output_tokens, request.sampling.max_tokens) == (0, 60, 60)


def test_a_message_that_cannot_fit_is_refused_only_on_the_engines_own_count():
    with pytest.raises(BadInputError, match="take 610 tokens, and the context holds 100"):
        fitted(2, 100, said="q" * 600)
    assert fitted(2, 100, said="q" * 600, counts=False).left_out == 2


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        (" Yes. ", ("", "Yes.")),
        ("<think>\nHm", ("Hm", "")),
        ("<think>Hm</think>\n\nYes.", ("Hm", "Yes.")),
        ("Hm</think>Yes.", ("Hm", "Yes.")),
        ("Write <think> first.", ("", "Write <think> first.")),
    ],
)
def test_reasoning_is_parted_from_the_answer(text, parts):
    assert thoughts_and_answer(text) == parts
