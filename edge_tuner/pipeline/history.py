"""What has been said so far in one conversation with a pipeline's language model."""

from collections import deque
from typing import NamedTuple

from edge_tuner.schema.project.assistant import Assistant
from edge_tuner.schema.run.workload import MESSAGE_TOKENS, Message

TEMPLATE_TOKENS = 32  # that a chat template may add once, such as a system prompt of its own


class _Exchange(NamedTuple):
    said: str
    reply: str
    tokens: int


class History:
    """`Turns` keeps one for each open conversation. The oldest exchanges give way in a full context."""

    def __init__(self, assistant: Assistant, context_tokens: int) -> None:
        self._opening = [Message("system", assistant.system_prompt)] if assistant.system_prompt else []
        self._opening_tokens = TEMPLATE_TOKENS + most_tokens(assistant.system_prompt)
        self._room_tokens = context_tokens - assistant.max_reply_tokens
        self._exchanges: deque[_Exchange] = deque()
        self.left_out = 0  # how many exchanges have given way

    def prompt_for(self, said: str) -> tuple[Message, ...]:
        """Returns the messages to send, which leave room for the longest reply."""
        while self._exchanges and self._tokens() + most_tokens(said) > self._room_tokens:
            self._exchanges.popleft()
            self.left_out += 1
        messages = list(self._opening)
        for exchange in self._exchanges:
            messages += [Message("user", exchange.said), Message("assistant", exchange.reply)]
        return (*messages, Message("user", said))

    def note(self, said: str, reply: str, prompt_tokens: int = 0, reply_tokens: int = 0) -> None:
        """Adds an exchange. The engine's own counts correct the estimates, where it gave them."""
        said_tokens = max(most_tokens(said), prompt_tokens - self._tokens())
        reply = reply.rpartition("</think>")[2].strip()
        tokens = said_tokens + (reply_tokens + MESSAGE_TOKENS if reply_tokens else most_tokens(reply))
        self._exchanges.append(_Exchange(said, reply, tokens))

    def _tokens(self) -> int:
        return self._opening_tokens + sum(exchange.tokens for exchange in self._exchanges)


def most_tokens(text: str) -> int:
    """Estimates a message generously: English has about four bytes in a token, and other languages fewer."""
    return len(text.encode(errors="replace")) // 3 + MESSAGE_TOKENS
