"""The requests of one search.

They go through the session of the Hub's library, which has the user's token, proxy and endpoint. Its own
functions are not used, since on a rate limit they sleep for minutes and cannot be cancelled.
"""

import math
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import msgspec

from edge_tuner.models.remembered import recall, remember
from edge_tuner.schema.errors import BadInputError, CancelledError, EdgeTunerError
from edge_tuner.schema.models.hub_search import HubTrouble, Obstacle
from edge_tuner.schema.units import MIB

_TIMEOUT_S = 10
_LARGEST_ANSWER_BYTES = 32 * MIB
_RATE_LIMIT = re.compile(
    r"\br\s*=\s*(\d{1,9})\s*;\s*t\s*=\s*(\d{1,9})"
)  # requests left; seconds to the reset
_UNSTATED_WAIT_S = 60
_LONGEST_WAIT_S = 3600
_WAITED_OUT_S = 3  # A limit that ends so soon is not worth a message.
_TRIES = 2
_LOOK_EVERY_S = 0.05

# The Hub counts these two kinds of request apart.
_API = "api"
_RESOLVERS = "resolvers"


class HubTroubleError(EdgeTunerError):
    """Nothing more can be asked for now, whichever repository it is about."""

    def __init__(self, trouble: HubTrouble) -> None:
        super().__init__(trouble.message)
        self.trouble = trouble


class GatedError(BadInputError):
    def __init__(self, hub_id: str) -> None:
        super().__init__(
            f"{hub_id} is gated. Accept its licence at huggingface.co/{hub_id}, then run: hf auth login"
        )


class Answer(NamedTuple):
    content: Any
    next_query: str  # of the next page's address; empty after the last


class HubClient:
    """A search makes one, and its threads share it. Rate limits are kept on disk, so later searches obey."""

    def __init__(self, cancelled: Callable[[], bool]) -> None:
        from huggingface_hub import constants, get_session
        from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

        self.endpoint = str(constants.ENDPOINT).rstrip("/")
        self._session = get_session()
        self._headers = build_hf_headers()
        self.has_token = "authorization" in self._headers
        self._cancelled = cancelled
        self._no_network: HubTrouble | None = None

    def ask(self, path: str, query: str, content_type: Any, hub_id: str = "") -> Answer:
        """Asks the API. Only the query of a next page is taken, so the token goes to no other host."""
        url = f"{self.endpoint}/api/{path}?{query}".rstrip("?")
        with self._get(url, _API, hub_id, {}) as response:
            body = self._read(response, 0, _LARGEST_ANSWER_BYTES)
            next_url = response.links.get("next", {}).get("url", "")
        try:
            return Answer(msgspec.json.decode(body, type=content_type), urlsplit(next_url).query)
        except (ValueError, msgspec.DecodeError, RecursionError):
            advice = "A proxy or a network's login page may be in the way."
            raise _refusal(f"The answer from {self.endpoint} is not Hugging Face's. {advice}") from None

    def read_range(self, hub_id: str, name: str, start: int, size_bytes: int) -> bytes:
        from huggingface_hub import hf_hub_url

        wanted = {"Range": f"bytes={start}-{start + size_bytes - 1}", "Accept-Encoding": "identity"}
        with self._get(hf_hub_url(hub_id, name), _RESOLVERS, hub_id, wanted) as response:
            ignores_ranges = response.status_code == 200
            return self._read(response, start if ignores_ranges else 0, size_bytes)

    @contextmanager
    def _get(self, url: str, bucket: str, hub_id: str, headers: Mapping[str, str]) -> Iterator[Any]:
        for _ in range(_TRIES):
            self._await_turn(bucket)
            with (
                self._network_errors(),
                self._session.stream(
                    "GET", url, headers={**self._headers, **headers}, timeout=_TIMEOUT_S
                ) as response,
            ):
                wait_s = self._note_limit(bucket, response)
                if response.status_code != 429:
                    _raise_for_status(response, hub_id)
                    yield response
                    return
        raise self._rate_limit(wait_s)

    def _read(self, response: Any, skipped_bytes: int, size_bytes: int) -> bytes:
        """Stops at the size, whatever the server goes on to send."""
        body = bytearray()
        for piece in response.iter_bytes():
            self._check_cancelled()
            body += piece
            if len(body) > skipped_bytes + size_bytes:
                break
        return bytes(body[skipped_bytes : skipped_bytes + size_bytes])

    @contextmanager
    def _network_errors(self) -> Iterator[None]:
        from huggingface_hub.errors import OfflineModeIsEnabled

        try:
            yield
        except EdgeTunerError:
            raise
        # The library lets through the errors of whichever HTTP client its release uses.
        except Exception as error:
            cause = (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
            message = f"Hugging Face cannot be reached ({cause}). Check the network."
            if isinstance(error, OfflineModeIsEnabled):
                message = "Hugging Face is not asked, since HF_HUB_OFFLINE is set."
            self._no_network = HubTrouble(Obstacle.NO_NETWORK, message)
            raise HubTroubleError(self._no_network) from error

    def _await_turn(self, bucket: str) -> None:
        self._check_cancelled()
        if self._no_network:
            raise HubTroubleError(self._no_network)
        wait_s = (recall(self._limit_key(bucket), float) or 0) - time.time()
        if _WAITED_OUT_S < wait_s <= _LONGEST_WAIT_S:  # A longer one means that the clock was set back.
            raise self._rate_limit(wait_s)
        ends_at = time.monotonic() + (wait_s if wait_s <= _WAITED_OUT_S else 0)
        while time.monotonic() < ends_at:
            time.sleep(_LOOK_EVERY_S)
            self._check_cancelled()

    def _note_limit(self, bucket: str, response: Any) -> int:
        """Returns the seconds until the next request may be made. A redirect carries the Hub's own count."""
        wait_s = min(max(map(_wait_after, (*response.history, response))), _LONGEST_WAIT_S)
        if wait_s:
            remember(self._limit_key(bucket), time.time() + wait_s)
        return wait_s

    def _limit_key(self, bucket: str) -> object:
        """Logging in gives a count of one's own."""
        return ("rate limit", self.endpoint, bucket, self.has_token)

    def _rate_limit(self, wait_s: float) -> HubTroubleError:
        seconds = max(1, math.ceil(wait_s))
        message = f"Hugging Face's rate limit has been reached. Try again in {seconds} s."
        if not self.has_token:
            message += " The limit is higher after: hf auth login"
        return HubTroubleError(HubTrouble(Obstacle.RATE_LIMIT, message, seconds))

    def _check_cancelled(self) -> None:
        if self._cancelled():
            raise CancelledError("The search was cancelled.")


def _wait_after(response: Any) -> int:
    counted = _RATE_LIMIT.search(response.headers.get("RateLimit", ""))
    if response.status_code != 429:
        return int(counted[2]) if counted and not int(counted[1]) else 0
    if counted:
        return int(counted[2])
    retry_after = response.headers.get("Retry-After", "")
    return int(retry_after) if re.fullmatch(r"[0-9]{1,9}", retry_after) else _UNSTATED_WAIT_S


def _raise_for_status(response: Any, hub_id: str) -> None:
    """An answer about one repository raises BadInputError, and spoils no other."""
    status = response.status_code
    if status in (200, 206):
        return
    if response.headers.get("X-Error-Code") == "GatedRepo":
        raise GatedError(hub_id)
    if hub_id:
        raise BadInputError(f"Hugging Face does not give the files of {hub_id} (HTTP {status}).")
    advice = "Try again later."
    if status == 401:
        advice = "Its token may have expired. Run: hf auth login"
    raise _refusal(f"Hugging Face refused the search (HTTP {status}). {advice}")


def _refusal(message: str) -> HubTroubleError:
    return HubTroubleError(HubTrouble(Obstacle.REFUSED, message))
