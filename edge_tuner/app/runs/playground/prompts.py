"""Turns what is typed or chosen in the playground into prompts."""

import re
from pathlib import Path

from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.run.audio import Recording
from edge_tuner.schema.run.workload import Message
from edge_tuner.workloads.recordings.decoding import read_audio

MOST_PROMPTS = 32
MODES = {"one": "One prompt", "batch": "A batch, one a line", "conversation": "A conversation"}

_SPEAKER = re.compile(r"^[ \t]*(system|user|assistant)[ \t]*:", re.IGNORECASE | re.MULTILINE)


def read_recording(path: Path) -> Recording:
    """Returns an audio file as a transcriber is sent it. A long file takes a moment."""
    return Recording(read_audio(path))


def prompts_in(text: str, mode: str) -> tuple[tuple[Message, ...], ...]:
    if not text.strip():
        raise BadInputError("Type a prompt first.")
    if mode == "conversation":
        before, *parts = _SPEAKER.split(text)
        if before.strip():
            raise BadInputError("In a conversation, each message begins with system:, user: or assistant:.")
        return (
            tuple(
                Message(role.lower(), said.strip())
                for role, said in zip(parts[::2], parts[1::2], strict=True)
            ),
        )
    texts = (
        [line.strip() for line in text.splitlines() if line.strip()] if mode == "batch" else [text.strip()]
    )
    if len(texts) > MOST_PROMPTS:
        raise BadInputError(
            f"A batch has up to {MOST_PROMPTS} prompts, not {len(texts):,}. The Run page replays more."
        )
    return tuple((Message("user", prompt),) for prompt in texts)
