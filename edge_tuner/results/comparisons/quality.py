"""What is known of the quality of the files that two set-ups ran."""

from collections.abc import Iterator
from typing import NamedTuple

from edge_tuner.quality.known import KnownQuality
from edge_tuner.quality.variants import why_not_variants
from edge_tuner.quality.wording import NOT_A_RANKING, Row, interval_text, quality_cell
from edge_tuner.schema.run.quality import Quality
from edge_tuner.schema.run.records import RunInfo
from edge_tuner.schema.worker_messages import ONLY_SERVICE, with_service_name


class QualityPair(NamedTuple):
    """The quality of one service's file on each side."""

    baseline: Quality | None
    value: Quality | None
    is_one_model: bool

    @property
    def sides(self) -> tuple[Quality | None, Quality | None]:
        return self.baseline, self.value

    @property
    def is_of_transcribers(self) -> bool:
        return any(side and side.wer is not None for side in self.sides)


def quality_pairs(ours: RunInfo, theirs: RunInfo, known: KnownQuality) -> dict[str, QualityPair]:
    """Returns a pair for each service of which something is worth showing.

    A typical loss is shown only beside another quantization of the same model, or it would seem to rank them.
    """
    our_services = ours.services or {ONLY_SERVICE: ours}
    pairs = {}
    for name, their_run in (theirs.services or {ONLY_SERVICE: theirs}).items():
        our_run = our_services.get(name)
        if not (our_run and our_run.plan and their_run.plan):
            continue
        ours_known = known.of_run(our_run.plan.model, our_run.weights_fingerprint)
        theirs_known = known.of_run(their_run.plan.model, their_run.weights_fingerprint)
        is_one_model = not why_not_variants(our_run.plan.model, their_run.plan.model)
        if not is_one_model or our_run.plan.model.quantization == their_run.plan.model.quantization:
            ours_known = _if_measured(ours_known)
            theirs_known = _if_measured(theirs_known)
        if ours_known or theirs_known:
            pairs[name] = QualityPair(ours_known, theirs_known, is_one_model)
    return pairs


def quality_rows(pairs: dict[str, QualityPair]) -> Iterator[Row]:
    """Gives rows with the columns of a comparison's figures. The last says what the two rest on."""
    for name, pair in pairs.items():
        label = "Model's word errors" if pair.is_of_transcribers else "KL divergence"
        yield with_service_name(name, label), *map(quality_cell, pair.sides), *_change(pair), _basis(pair)
        shares = [side.same_top_token if side else None for side in pair.sides]
        if any(share is not None for share in shares):
            cells = ("–" if share is None else f"{share:.1%}" for share in shares)
            yield with_service_name(name, "Same top token"), *cells, "–", "–", "measured"


def quality_notes(pairs: dict[str, QualityPair], letter: str) -> list[str]:
    """Returns sentences on where each figure of `quality_rows` comes from."""
    notes = [
        with_service_name(name, f"Quality of {side_letter}. {side.note}")
        for name, pair in pairs.items()
        for side_letter, side in zip(("A", letter), pair.sides, strict=True)
        if side
    ]
    has_divergences = not all(pair.is_of_transcribers for pair in pairs.values())
    return [*notes, NOT_A_RANKING] if has_divergences else notes


def _if_measured(quality: Quality | None) -> Quality | None:
    return quality if quality and quality.basis != "assumed" else None


def _change(pair: QualityPair) -> tuple[str, str]:
    """Returns the change and its interval, which are known where the baseline is the other's reference."""
    baseline, value = pair.sides
    if not (baseline and value and baseline.basis == "reference" and value.basis == "measured"):
        return "–", "–"
    if not (baseline.reference and value.reference and baseline.reference.sha256 == value.reference.sha256):
        return "–", "–"
    return f"+{quality_cell(value)}", interval_text(value)


def _basis(pair: QualityPair) -> str:
    sides = [side for side in pair.sides if side]
    if not (pair.is_one_model or pair.is_of_transcribers):
        return "two models: no ranking"
    assumed = [side for side in sides if side.basis == "assumed"]
    if assumed:
        return "assumed" if len(assumed) == len(sides) else "partly assumed"
    materials = {side.sample.sha256 for side in sides if side.sample}
    references = {side.reference.sha256 for side in sides if side.reference and side.wer is None}
    return "measured in different ways" if len(materials) > 1 or len(references) > 1 else "measured"
