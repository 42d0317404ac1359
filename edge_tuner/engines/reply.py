"""What came back for one request, and when."""

from dataclasses import dataclass, field
from itertools import pairwise


@dataclass(slots=True)
class Reply:
    output_times_s: list[float] = field(default_factory=list)  # of each chunk that held real output
    text: str = ""
    input_tokens: int | None = None
    cached_tokens: int | None = None
    output_tokens: int = 0
    tokens_estimated: bool = False
    audio_s: float | None = None
    underrun_ms: float | None = None
    error: str = ""

    @property
    def last_output_s(self) -> float | None:
        return self.output_times_s[-1] if self.output_times_s else None

    def gaps_us(self) -> tuple[int, ...]:
        """To the nearest 10 µs, so that a run of any length has few different ones to keep."""
        return tuple(
            [int((later - earlier) * 1e5 + 0.5) * 10 for earlier, later in pairwise(self.output_times_s)]
        )


def error_message(body: object) -> str:
    """The sentence in an error body, however it is nested."""
    while isinstance(body, dict) and (
        inner := body.get("error") or body.get("message") or body.get("detail")
    ):
        body = inner
    return " ".join(str(body).split())[:500].encode(errors="replace").decode()
