"""What a change costs, or leaves in doubt, beyond the figures of its trials."""

from collections.abc import Iterator

from edge_tuner.schema.project.project import AUTO, OFF
from edge_tuner.schema.run.trials import Changes

_DEPENDS_ON_TEXT = (
    "What speculation gains depends on the text. Made-up prompts can hide it, and replies that are forced "
    "to a length repeat themselves, which flatters it. Check it with your own prompts."
)


def caveats_of(changes: Changes) -> Iterator[str]:
    """Gives the sentences that must go with any advice to make these changes."""
    for key, value in changes.items():
        own_key = key.rpartition(".")[2]
        if own_key == "kv_dtype" and value != AUTO:
            yield (
                f"A KV cache in {value} can make answers worse, which no trial measures. "
                f"Hold the KV precision (--hold {key}) to tune without that."
            )
        elif own_key == "speculation" and value != OFF:
            yield _DEPENDS_ON_TEXT
