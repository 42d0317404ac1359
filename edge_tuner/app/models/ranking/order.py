"""Which row is better than which. The first row is the one that is recommended, if it meets the targets."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from edge_tuner.app.models.ranking.rows import Figure, Row, Standing
from edge_tuner.schema.plan.model import CHAT, ModelProfile
from edge_tuner.schema.plan.weights import Weights

NEGLIGIBLE_LOSS = 0.01  # a KL divergence below which a larger file is not worth its time and memory
_COMFORTABLE_TOKENS_PER_S = 10  # comfortably faster than people read
_ASSUMED_WAIT_FACTOR = 2  # about how much wider the range of assumed costs is than that of fitted ones
_UNDER_FOUR_BITS = re.compile(r"(?<![a-z0-9])[it]?q[123](?![0-9])", re.IGNORECASE)


class Drawback(NamedTuple):
    """Something that puts a model behind smaller ones, though it meets the targets."""

    applies: Callable[[Row], bool]
    present: str  # follows "It"
    absent: str  # follows "the largest model that"


def _writes_slowly(row: Row) -> bool:
    return row.tokens_per_s is not None and row.tokens_per_s.value < _COMFORTABLE_TOKENS_PER_S


TIGHT = Drawback(
    lambda row: row.fit.tight, "leaves little memory for other programs", "fits with room to spare"
)
# The worst comes first.
DRAWBACKS = (
    Drawback(
        lambda row: row.lacks_engine, "needs an engine that is not installed", "has an installed engine"
    ),
    Drawback(
        lambda row: row.is_doubted,
        "is larger than a file that a run found slow",
        "has no slow run against it",
    ),
    TIGHT,
    Drawback(
        lambda row: bool(_UNDER_FOUR_BITS.search(row.offer.quantization)),
        "has under four bits for a weight, which harms its answers",
        "keeps four bits for a weight",
    ),
    Drawback(
        _writes_slowly,
        f"writes under {_COMFORTABLE_TOKENS_PER_S} tokens a second",
        f"writes {_COMFORTABLE_TOKENS_PER_S} tokens a second",
    ),
)


def _with_doubts(rows: Sequence[Row]) -> list[Row]:
    """A rough prediction must not lift a larger file above the smaller one that a run has just found slow."""
    slow = [row.offer for row in rows if _was_measured_slow(row)]

    def is_doubted(row: Row) -> bool:
        offer = row.offer
        is_larger = any(one.family == offer.family and one.size_bytes < offer.size_bytes for one in slow)
        return is_larger and row.speeds == "rough" and not _is_measured(row.tokens_per_s)

    return [
        row if row.is_doubted == is_doubted(row) else row._replace(is_doubted=not row.is_doubted)
        for row in rows
    ]


def _was_measured_slow(row: Row) -> bool:
    missed = row.standing == Standing.MISSES_TARGETS and _is_measured(row.within_targets)
    return missed or (_writes_slowly(row) and _is_measured(row.tokens_per_s))


def _is_measured(figure: Figure | None) -> bool:
    return figure is not None and figure.basis == "measured"


def family_sizes(rows: Iterable[Row]) -> dict[str, int]:
    """Returns each model's parameters. Its files each count them a little differently."""
    sizes: dict[str, int] = {}
    for row in rows:
        sizes[row.offer.family] = max(sizes.get(row.offer.family, 0), _parameters(row.offer.model))
    return sizes


def _parameters(model: ModelProfile) -> int:
    """Leaves out the tables that a token only looks a row up in, which make a file larger but no abler."""
    parameters = model.parameters or sum(stage.float_parameters + stage.fixed_bytes for stage in model.stages)
    roles = model.roles
    all_bytes = model.stages[0].loaded_bytes("float16")
    if model.task != CHAT or not roles or not all_bytes:
        return parameters
    looked_up = parameters * roles.per_layer_embeddings.loaded_bytes("float16") // all_bytes
    if roles.head != Weights():  # Otherwise the embeddings are the output layer too.
        looked_up += model.vocabulary_size * model.hidden_size
    return parameters - looked_up


def best_models_first(rows: Sequence[Row]) -> list[Row]:
    """Of rows that meet the targets, a larger model is better. Quality orders only one model's files."""
    sizes = family_sizes(rows)

    def key(row: Row) -> tuple[object, ...]:
        offer = row.offer
        if row.standing == Standing.MEETS_TARGETS:
            of_file = row.has_assumed_speeds, _loss(row)
            merit: tuple[object, ...] = (*_drawbacks(row), *_model_key(row, sizes), *of_file)
        else:
            merit = _nearness(row)
        return row.standing, *merit, not offer.on_device, offer.size_bytes, offer.reference

    return sorted(_with_doubts(rows), key=key)


def _drawbacks(row: Row) -> list[bool]:
    return [drawback.applies(row) for drawback in DRAWBACKS]


def _model_key(row: Row, sizes: Mapping[str, int]) -> tuple[int, str]:
    return -sizes[row.offer.family], row.offer.family


def _loss(row: Row) -> tuple[float, int]:
    """Of files whose loss is negligible, the smallest is best. Where it is unknown, the largest is."""
    size_bytes = row.offer.size_bytes
    quality = row.quality
    if quality and quality.kl_divergence is not None:
        return max(quality.kl_divergence, NEGLIGIBLE_LOSS), size_bytes
    is_original = not row.offer.quantization or (quality and quality.basis == "reference")
    return (NEGLIGIBLE_LOSS, size_bytes) if is_original else (math.inf, -size_bytes)


def _nearness(row: Row) -> tuple[float, ...]:
    """Orders the rows that miss the targets by how near they come, and those that do not fit by size."""
    if not row.within_targets:
        return (row.offer.size_bytes,)
    wait = row.voice_to_voice_ms or row.ttfb_ms
    doubt = _ASSUMED_WAIT_FACTOR if row.has_assumed_speeds else 1
    return -row.within_targets.value, row.lost, doubt * wait.value if wait else math.inf


def best_devices_first(rows: Sequence[Row]) -> list[Row]:
    """Among devices that are enough, the one with the least memory is best, since no profile has a price."""

    def key(row: Row) -> tuple[object, ...]:
        if row.standing == Standing.MEETS_TARGETS:
            return row.standing, *_drawbacks(row), _memory_step(row), *_nearness(row), row.device
        return row.standing, *_nearness(row), -row.memory_bytes, row.device

    return sorted(rows, key=key)


def _memory_step(row: Row) -> int:
    """Boards that are sold with the same memory report up to 8% less than that, and count as equal."""
    return math.ceil(8 * math.log2(max(1, row.memory_bytes)))
