"""The work that a prompt is for the simulated server, counted as a prediction counts it."""

from collections.abc import Hashable, Sequence

from edge_tuner.scheduling.engine import SimulatedEngine
from edge_tuner.scheduling.job import Job, chained_keys
from edge_tuner.schema.plan.speeds import Speeds
from edge_tuner.schema.run.workload import MESSAGE_TOKENS, Message

_TEXT_BYTES_PER_TOKEN = 4


def served_job(
    engine: SimulatedEngine,
    speeds: Speeds,
    messages: Sequence[Message],
    reply_tokens: int,
    *,
    templated: bool,
) -> Job:
    tokens = [token for message in messages for token in _tokens_of(message.content, speeds.text_ratio)]
    size = engine.block_tokens
    keys = chained_keys(tuple(tokens[end - size : end]) for end in range(size, len(tokens) + 1, size))
    whole_tokens = len(tokens)
    cached_tokens = 0
    if templated and messages[0].role == "system":
        whole_tokens += MESSAGE_TOKENS
    elif templated:
        whole_tokens += max(0, speeds.wrapping_tokens - MESSAGE_TOKENS * _is_prose(messages[0].content))
        cached_tokens = speeds.template_tokens
    whole_tokens = max(1, min(whole_tokens, engine.context_tokens - reply_tokens))
    cached_tokens = min(cached_tokens, whole_tokens - 1)
    return Job(whole_tokens - cached_tokens, reply_tokens, keys, cached_tokens)


def _tokens_of(text: str, text_ratio: float) -> Sequence[Hashable]:
    if not _is_prose(text):
        return text.split()
    width = _TEXT_BYTES_PER_TOKEN / text_ratio
    data = text.encode(errors="replace")
    pieces = (
        data[round(number * width) : round((number + 1) * width)]
        for number in range(round(len(data) / width))
    )
    return [*[""] * MESSAGE_TOKENS, *pieces]


def _is_prose(text: str) -> bool:
    """Made-up prompts are nothing but lower-case words, each of one token."""
    return not (text.islower() and text.replace(" ", "").isalpha())
