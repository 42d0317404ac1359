"""Talks to one engine over its OpenAI-compatible routes."""

import asyncio
from collections.abc import Callable
from typing import Any

import aiohttp
import msgspec

from edge_tuner.engines.audio import AudioReader
from edge_tuner.engines.stream import Reply, StreamReader, error_message
from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.schema.protocol import Endpoint

_ROUTES = {"chat": "/v1/chat/completions", "completions": "/v1/completions", "speech": "/v1/audio/speech"}
_QUESTION_TIMEOUT = aiohttp.ClientTimeout(total=30)


def prompt_fields(api: str, prompt: str) -> dict[str, object]:
    return {"messages": [{"role": "user", "content": prompt}]} if api == "chat" else {"prompt": prompt}


class EngineClient:
    def __init__(self, endpoint: Endpoint) -> None:
        self.url = endpoint.url
        self.model = ""
        self.context_tokens: int | None = None
        headers = {"Content-Type": "application/json"}
        if endpoint.api_key:
            headers["Authorization"] = f"Bearer {endpoint.api_key}"
        # aiohttp's own limits, 100 connections and 300 s, would silently shape the load. An idle
        # connection is dropped before vLLM's 5 s, so that none is reused just as it closes.
        self._http = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=4),
            timeout=aiohttp.ClientTimeout(),
            headers=headers,
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    async def close(self) -> None:
        await self._http.close()

    async def _ask(self, route: str, body: object = None) -> Any:
        method, data = ("GET", None) if body is None else ("POST", msgspec.json.encode(body))
        try:
            async with self._http.request(
                method, self.url + route, data=data, timeout=_QUESTION_TIMEOUT, allow_redirects=False
            ) as response:
                if response.status != 200:
                    raise EdgeTunerError(f"{self.url}{route} answered {await _refusal(response)}")
                return msgspec.json.decode(await response.read())
        except (aiohttp.ClientError, asyncio.TimeoutError, msgspec.DecodeError, UnicodeDecodeError) as error:
            raise EdgeTunerError(
                f"{self.url} does not answer as an engine: {str(error) or 'timed out'}."
            ) from None

    async def introduce(self, preferred_model: str) -> None:
        """Learns the served model's name and context."""
        listing = await self._ask("/v1/models")
        try:
            models = {
                str(entry["id"]): entry.get("max_model_len") or (entry.get("meta") or {}).get("n_ctx")
                for entry in listing["data"]
            }
            self.model = preferred_model if preferred_model in models else next(iter(models))
        except (KeyError, TypeError, AttributeError, StopIteration):
            raise EdgeTunerError(f"{self.url}/v1/models lists no model.") from None
        context = models[self.model]
        self.context_tokens = context if isinstance(context, int) and context > 1 else None

    async def count_tokens(self, api: str, prompt: str) -> int | None:
        """The length of a request's prompt, template included. None if the engine will not say."""
        try:
            # `content` is llama.cpp's name for the prompt. It applies a chat template on another route.
            answer = await self._ask(
                "/tokenize",
                {"model": self.model, **prompt_fields(api, prompt), "content": prompt, "add_special": True},
            )
            if "count" not in answer and api == "chat":
                templated = (await self._ask("/apply-template", prompt_fields(api, prompt)))["prompt"]
                return await self.count_tokens("completions", templated)
            count = answer["count"] if "count" in answer else len(answer["tokens"])
        except (EdgeTunerError, KeyError, TypeError):
            return None
        return count if isinstance(count, int) else None

    async def complete(
        self,
        api: str,
        prompt: str,
        output_tokens: int,
        *,
        voice: str,
        stall_s: float,
        clock: Callable[[], float],
        on_first_output: Callable[[float], None],
    ) -> Reply:
        """A failure is in the reply. Cancelling closes the connection, which the engine notices."""
        body: dict[str, object] = {"model": self.model, "stream": True}
        if api == "speech":
            body |= {"input": prompt, "voice": voice, "stream_format": "audio", "response_format": "pcm"}
        else:
            forced = {
                "max_tokens": output_tokens,
                "ignore_eos": True,
                "stream_options": {"include_usage": True},
            }
            body |= {**prompt_fields(api, prompt), **forced}
        reader = AudioReader() if api == "speech" else StreamReader()
        reply, sent_s = reader.reply, clock()
        reading = asyncio.ensure_future(self._read(_ROUTES[api], body, reader, clock, on_first_output))
        try:
            # One timer for each stall period, not one for each chunk. Keep-alives are not output.
            while (left_s := (reply.last_output_s or sent_s) + stall_s - clock()) > 0:
                if (await asyncio.wait([reading], timeout=left_s))[0]:
                    reading.result()
                    return reply
            reply.error = f"No output came for {stall_s:g} s."
            return reply
        finally:
            reading.cancel()

    async def _read(
        self,
        route: str,
        body: object,
        reader: StreamReader | AudioReader,
        clock: Callable[[], float],
        on_first_output: Callable[[float], None],
    ) -> None:
        reply = reader.reply
        try:
            async with self._http.post(
                self.url + route, data=msgspec.json.encode(body), allow_redirects=False
            ) as response:
                if response.status != 200:
                    reply.error = await _refusal(response)
                    return
                async for piece in response.content.iter_any():
                    waiting = reply.first_output_s is None
                    reader.feed(piece, clock())
                    if waiting and reply.first_output_s is not None:
                        on_first_output(reply.first_output_s)
                    if reply.error:
                        return
                reader.close(clock())
        except aiohttp.ClientPayloadError:
            reply.error = "The connection closed before the reply ended."
        except (aiohttp.ClientError, OSError) as error:
            reply.error = f"The connection failed: {error}"


async def _refusal(response: aiohttp.ClientResponse) -> str:
    content = await response.content.read(65536)
    try:
        reason = error_message(msgspec.json.decode(content))
    except (msgspec.DecodeError, UnicodeDecodeError):
        reason = error_message(content.decode(errors="replace") or response.reason)
    hint = " Put its key under api_keys in the settings." if response.status == 401 else ""
    return f"HTTP {response.status}: {reason}{hint}"
