"""Turns requests into the jobs of simulated engines."""

from collections.abc import Hashable, Sequence
from itertools import accumulate

from edge_tuner.pipeline.sentences import SentenceSplitter
from edge_tuner.scheduling.job import Job, chained_keys
from edge_tuner.schema.plan.speeds import Speeds
from edge_tuner.schema.project.load import Load
from edge_tuner.schema.project.speech import FRAMES_PER_TOKEN
from edge_tuner.schema.run.workload import MESSAGE_TOKENS, Message, Request, Workload, estimate_tokens
from edge_tuner.search.prediction.prefix_keys import PrefixKeys
from edge_tuner.search.prediction.prompts import PromptLengths


class PromptJobs:
    """Makes the jobs of a text model's workload, which must be fitted to the context and given in order."""

    def __init__(
        self, workload: Workload, load: Load, speeds: Speeds, context_tokens: int, block_tokens: int
    ) -> None:
        self._prefix_keys = PrefixKeys(workload, block_tokens)
        self._lengths = PromptLengths(speeds, templated=load.api != "completions")
        self._context_tokens = context_tokens

    def job_of(self, request: Request) -> Job:
        # A real run counts its text before it fits that to the context.
        tokens = min(self._lengths.tokens_of(request), max(1, self._context_tokens - request.output_tokens))
        keys = self._prefix_keys.keys_of(request)
        return prompt_job(tokens, request.output_tokens, keys, self._lengths.cached_tokens_of(request))


def prompt_job(input_tokens: int, output_tokens: int, keys: Sequence[Hashable], template_tokens: int) -> Job:
    """Returns the job of a prompt. The opening of its chat template is cached, and its keys follow that."""
    cached_tokens = min(template_tokens, input_tokens - 1)
    return Job(input_tokens - cached_tokens, output_tokens, keys, cached_tokens)


def conversation_job(
    messages: Sequence[Message], reply: Message, reply_tokens: int, block_tokens: int, speeds: Speeds
) -> Job:
    """Returns the job of a prompt, whose earlier messages a prefix cache can recognise."""
    opening_tokens = _default_opening_tokens(messages, speeds)
    cached_tokens = min(opening_tokens, speeds.template_tokens)
    tokens: list[Hashable] = ["template"] * (opening_tokens - cached_tokens)
    for message in messages:
        # Earlier replies were assumed as counts of tokens, so their estimate needs no correction.
        ratio = 1 if message.role == reply.role else speeds.text_ratio
        tokens += _tokens_of(message, round(ratio * estimate_tokens(message.content)))
    prompt_tokens = len(tokens) + MESSAGE_TOKENS
    tokens += _tokens_of(reply, reply_tokens)
    ends = range(block_tokens, len(tokens) + 1, block_tokens)
    keys = chained_keys(tuple(tokens[end - block_tokens : end]) for end in ends)
    return Job(prompt_tokens, reply_tokens, keys, cached_tokens)


def _default_opening_tokens(messages: Sequence[Message], speeds: Speeds) -> int:
    """Returns the length of the chat template's own system message, unless the prompt brings one."""
    if messages[0].role == "system":
        return 0
    around_question_and_reply = 2 * MESSAGE_TOKENS
    return max(0, speeds.wrapping_tokens - around_question_and_reply)


def _tokens_of(message: Message, text_tokens: int) -> list[Hashable]:
    return [message.role] * MESSAGE_TOKENS + [hash(message.content)] * text_tokens


def sentence_job(sentence: str) -> Job:
    tokens = estimate_tokens(sentence)
    return Job(tokens, round(tokens * FRAMES_PER_TOKEN))


def speech_job(text: str, tokens: int, frames: int) -> Job:
    """Returns the job of saying a whole text. Its frames are shared among the sentences by their lengths."""
    splitter = SentenceSplitter()
    ends = list(accumulate(map(len, [*splitter.feed(text), *splitter.finish()])))
    return Job(tokens, frames, part_ends=[round(frames * end / ends[-1]) for end in ends])
