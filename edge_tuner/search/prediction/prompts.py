"""The prompts that an engine really gets, which differ from the lengths that a workload states."""

from collections.abc import Sequence

from msgspec.structs import replace

from edge_tuner.schema.plan.speeds import Speeds
from edge_tuner.schema.run.records import RequestRecord
from edge_tuner.schema.run.workload import MESSAGE_TOKENS, Request, Turn, Workload
from edge_tuner.workloads.prompts import SALT_WORDS

_SALT_TOKENS = SALT_WORDS + 2  # with its brackets
_TRUSTED_TEXT_TOKENS = 50  # as many estimated tokens weigh as much as the earlier ratio
_RATIO_LIMITS = 0.2, 5.0


class PromptLengths:
    """Gives each request's length as the engine will count it. A prediction makes one for its workload.

    A made-up prompt has its stated length, unless the chat template alone is longer. Real text is only
    estimated, and its estimate leaves out the template and the salt.
    """

    def __init__(self, speeds: Speeds, *, templated: bool) -> None:
        self._wrapping_tokens = speeds.wrapping_tokens if templated else 0
        self._cached_tokens = speeds.template_tokens if templated else 0
        self._text_ratio = speeds.text_ratio
        self._surplus: dict[int, int] = {}  # over the stated length, in each conversation so far

    def tokens_of(self, request: Request) -> int:
        """Returns the length of the whole prompt. The turns of a conversation must be given in order."""
        turn = request.turn or Turn(request.input_tokens)
        opens = turn.alone or request.conversation not in self._surplus
        surplus = 0 if opens else self._surplus[request.conversation]
        if turn.messages:
            surplus += round((self._text_ratio - 1) * _text_tokens(turn))
            surplus += _opening_tokens(turn, self._wrapping_tokens) if opens else 0
        elif opens:
            surplus += max(0, self._wrapping_tokens + 1 - turn.tokens)
        if request.conversation:
            self._surplus[request.conversation] = surplus
        return max(1, request.input_tokens + surplus)

    def cached_tokens_of(self, request: Request) -> int:
        """Returns how much the engine has kept from any earlier prompt. All real text has the same salt."""
        if not (request.turn and request.turn.messages and self._cached_tokens):
            return self._cached_tokens
        return _SALT_TOKENS + (0 if _has_own_system_message(request.turn) else self._cached_tokens)


def with_text_counted(speeds: Speeds, workload: Workload, records: Sequence[RequestRecord]) -> Speeds:
    """Returns the speeds with the ratio that the engine's own counts of real text show."""
    estimated = counted = 0
    for record in records:
        if record.warmup or record.prompt_cut or record.id >= len(workload.requests):
            continue
        request = workload.requests[record.id]
        turn = request.turn
        # Fitting a workload to the context may have moved or shortened its requests.
        is_same = (request.output_tokens, request.conversation) == (record.asked_tokens, record.conversation)
        if (
            is_same
            and turn
            and turn.messages
            and turn.tokens == request.input_tokens
            and record.engine_input_tokens
        ):
            around = turn.tokens - _text_tokens(turn) + _opening_tokens(turn, speeds.wrapping_tokens)
            estimated += _text_tokens(turn)
            counted += record.engine_input_tokens - around
    if not (estimated and speeds.wrapping_tokens):
        return speeds
    ratio = (counted + speeds.text_ratio * _TRUSTED_TEXT_TOKENS) / (estimated + _TRUSTED_TEXT_TOKENS)
    least, most = _RATIO_LIMITS
    return replace(speeds, text_ratio=min(most, max(least, ratio)))


def _text_tokens(turn: Turn) -> int:
    return max(0, turn.tokens - MESSAGE_TOKENS * len(turn.messages))


def _opening_tokens(turn: Turn, wrapping_tokens: int) -> int:
    """Returns what a first turn of real text has beyond its messages."""
    template_tokens = max(0, wrapping_tokens - MESSAGE_TOKENS)
    if _has_own_system_message(turn):  # It takes the place of the template's, which is most of a long one.
        template_tokens = min(template_tokens, MESSAGE_TOKENS)
    return template_tokens + _SALT_TOKENS


def _has_own_system_message(turn: Turn) -> bool:
    return bool(turn.messages) and turn.messages[0].role == "system"
