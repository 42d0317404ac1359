"""Turns what is typed or chosen in the playground into prompts."""

from collections.abc import Sequence
from pathlib import Path

from edge_tuner.app.runs.playground.replies import Exchange
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.run.audio import Recording
from edge_tuner.schema.run.workload import Message
from edge_tuner.workloads.recordings.decoding import read_audio

MOST_PROMPTS = 32

Prompt = tuple[Message, ...]


def read_recording(path: Path) -> Recording:
    """Returns an audio file as a transcriber is sent it. A long file takes a moment."""
    return Recording(read_audio(path))


def prompt_of(said: str, system_prompt: str = "", earlier: Sequence[Exchange] = ()) -> Prompt:
    """Returns the messages of a chat's next turn. With only `said`, they are a prompt that stands alone."""
    messages = [Message("system", system_prompt.strip())] if system_prompt.strip() else []
    for exchange in earlier:
        messages += [Message("user", exchange.said), Message("assistant", exchange.answer)]
    return (*messages, Message("user", said))


def batch_in(text: str) -> list[str]:
    """Returns each line that is not empty."""
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    if len(lines) > MOST_PROMPTS:
        raise BadInputError(
            f"A batch has up to {MOST_PROMPTS} prompts, not {len(lines):,}. The Run page replays more."
        )
    return lines
