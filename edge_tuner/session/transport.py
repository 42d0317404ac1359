"""How a replay reaches engines."""

import asyncio
import secrets
from collections.abc import Callable, Sequence
from typing import Protocol

from edge_tuner.engines.client import EngineClient
from edge_tuner.engines.stream import Reply
from edge_tuner.schema.workload import Load, Request
from edge_tuner.workloads.prompts import PromptWriter, common_words

_FEWEST_WORDS = 32


class Transport(Protocol):
    forces_length: bool

    async def send(
        self, engine: int, request_id: int, request: Request, on_first_output: Callable[[float], None]
    ) -> Reply: ...


class HttpTransport:
    """Sends prompts that the engines' own tokenizer counts as exactly the stated length."""

    def __init__(
        self, clients: Sequence[EngineClient], load: Load, clock: Callable[[], float], *, speech: bool
    ) -> None:
        self._clients = clients
        self._stall_s = load.stall_s
        self._clock = clock
        self._api = "speech" if speech else load.api
        self._voice = load.voice
        self.forces_length = not speech

    async def prepare(self, block_tokens: int) -> None:
        """Asks the first engine how it counts. One that will not say is taken to count a word as a token."""
        client, words = self._clients[0], await asyncio.to_thread(common_words)
        bare, in_chat = [
            None if self._api == "speech" else await client.count_tokens(api, " one")
            for api in ("completions", "chat")
        ]
        if self._api == "auto":
            self._api = "completions" if bare and not in_chat else "chat"
        self._template_tokens = ((in_chat if self._api == "chat" else bare) or 1) - 1
        if bare:
            single = await _single_tokens(client, words, bare - 1)
            words = single if len(single) >= _FEWEST_WORDS else words
        self._prompts = PromptWriter(words, secrets.token_hex(8), block_tokens)

    async def send(
        self, engine: int, request_id: int, request: Request, on_first_output: Callable[[float], None]
    ) -> Reply:
        return await self._clients[engine].complete(
            self._api,
            self._prompts.write(request_id, request, self._template_tokens),
            request.output_tokens,
            voice=self._voice,
            stall_s=self._stall_s,
            clock=self._clock,
            on_first_output=on_first_output,
        )


async def _single_tokens(client: EngineClient, words: list[str], special_tokens: int) -> list[str]:
    """Halves the list until the words of several tokens are cornered. Nearly always one question does."""
    count = await client.count_tokens("completions", "".join(f" {word}" for word in words))
    if count is None or count - special_tokens <= len(words):
        return words
    if len(words) <= 8:
        return []
    halves = words[: len(words) // 2], words[len(words) // 2 :]
    return [word for half in halves for word in await _single_tokens(client, half, special_tokens)]
