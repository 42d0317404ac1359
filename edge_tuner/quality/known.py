"""Chooses the best that is known of a file's quality. It asks nothing of a machine."""

from collections.abc import Callable

from msgspec import Struct

from edge_tuner.quality.typical import is_unquantized, typical_quality
from edge_tuner.quality.wording import measured_note
from edge_tuner.schema.plan.model import CHAT, SAFETENSORS, ModelProfile
from edge_tuner.schema.run.quality import Loss, Quality, QualityResult, ScoredFile


class KnownQuality(Struct, frozen=True):
    """`read_known_quality` makes it for the models of a list. An empty one gives only typical losses."""

    results: tuple[QualityResult, ...] = ()
    hashes: dict[str, str] = {}  # of the files on the device that may have been measured, by their location

    def of(self, model: ModelProfile, sha256: str = "") -> Quality | None:
        """Returns what was measured of this very file, or else what is typical, or else None."""
        sha256 = self.hashes.get(model.location, sha256) if self.hashes else sha256
        measured = self._measured(lambda file: file.sha256 == sha256) if sha256 else None
        return measured or _assumed(model)

    def of_run(self, model: ModelProfile, fingerprint: str) -> Quality | None:
        """Does what `of` does for the file that a run had, which may since have been replaced."""
        measured = self._measured(lambda file: file.fingerprint == fingerprint) if fingerprint else None
        return measured or _assumed(model)

    def loss_of(self, model: ModelProfile, sha256: str = "") -> Loss | None:
        """Returns a file's distance from its unquantized model, or None if nothing is known of that.

        Where the reference was itself quantized, its typical loss is added.
        """
        quality = self.of(model, sha256)
        if quality is None or quality.kl_divergence is None:
            return None
        reference = quality.reference
        if reference is None or is_unquantized(reference.quantization):
            is_assumed = quality.basis == "assumed" and quality.kl_divergence > 0
            return Loss(kl_divergence=quality.kl_divergence, is_assumed=is_assumed, note=quality.note)
        of_reference = typical_quality(reference.quantization)
        if of_reference is None or of_reference.kl_divergence is None:
            return None
        return Loss(
            kl_divergence=quality.kl_divergence + of_reference.kl_divergence,
            is_assumed=True,
            note=f"{quality.note} The typical loss of {reference.quantization} is added, which is assumed.",
        )

    def _measured(self, is_the_file: Callable[[ScoredFile], bool]) -> Quality | None:
        """The largest reference is nearest to the original. Among its results, the latest is taken."""
        own = [result for result in self.results if is_the_file(result.model) and _shows_a_loss(result)]
        if own:
            return _as_quality(max(own, key=_preference))
        for result in self.results:
            reference = result.reference
            is_original = reference and is_unquantized(reference.quantization)
            if reference and is_original and result.kl_divergence is not None and is_the_file(reference):
                note = "It is the reference that the other files of this model were measured against."
                return Quality(basis="reference", kl_divergence=0.0, reference=reference, note=note)
        return None


def _shows_a_loss(result: QualityResult) -> bool:
    """A divergence from the file itself, or from a smaller one, says nothing of what the file has lost."""
    reference = result.reference
    return result.wer is not None or bool(reference and reference.size_bytes > result.model.size_bytes)


def _preference(result: QualityResult) -> tuple[int, str]:
    needs_reference = result.wer is None
    return result.reference.size_bytes if result.reference and needs_reference else 0, result.made


def _as_quality(result: QualityResult) -> Quality:
    return Quality(
        basis="measured",
        note=measured_note(result),
        kl_divergence=result.kl_divergence,
        same_top_token=result.same_top_token,
        wer=result.wer,
        interval=result.interval,
        reference=result.reference,
        sample=result.sample,
    )


def _assumed(model: ModelProfile) -> Quality | None:
    if model.task != CHAT:
        return None
    is_original = model.weights_format == SAFETENSORS and not model.quantization
    return typical_quality("BF16" if is_original else model.quantization)
