"""What a model's file loses against a larger file of the same model."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from edge_tuner.schema.plan.model import ModelProfile

_Sha256 = Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]
_Loss = Annotated[float, Meta(ge=0)]
_Share = Annotated[float, Meta(ge=0, le=1)]

Interval = tuple[float, float]  # the 95% interval, lowest value first


class ScoredFile(Struct, frozen=True, kw_only=True):
    """A model's weights. Only the hashes identify them: the name is the one that they had at the time."""

    name: str
    sha256: _Sha256
    fingerprint: str = ""  # a hash of parts of the file, which is all that a run has time to read
    quantization: str = ""
    size_bytes: int = 0


class Material(Struct, frozen=True, kw_only=True):
    """The text or the recordings that a model was scored on."""

    name: str  # as a sentence has it
    sha256: _Sha256


class QualityResult(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One measurement, as it is stored. A language model has `kl_divergence`, and a transcriber has `wer`."""

    format: int
    made: str  # in ISO 8601 and UTC, so that the texts sort as the times do
    engine: str  # with its version
    model: ScoredFile
    reference: ScoredFile | None = None  # A transcriber needs none.
    sample: Material
    scored: int  # tokens, or spoken words
    interval: Interval  # of `kl_divergence` or of `wer`
    kl_divergence: _Loss | None = None  # the mean for a token, in nats
    same_top_token: _Share | None = None
    wer: _Loss | None = None
    reference_wer: _Loss | None = None
    wer_change_interval: Interval | None = None  # of `wer` less `reference_wer`, on the same recordings


class Quality(Struct, frozen=True, kw_only=True):
    """The best that is known of one file's quality, for a table to show.

    A KL divergence compares a file only with other files of its own model. It never ranks two models.
    """

    basis: Literal["measured", "reference", "assumed"]  # a reference is what others were measured against
    note: str  # whole sentences, which say where the figure comes from
    kl_divergence: float | None = None
    same_top_token: float | None = None  # a share
    wer: float | None = None  # a share
    interval: Interval | None = None  # of `kl_divergence` or of `wer`
    reference: ScoredFile | None = None
    sample: Material | None = None


class Loss(Struct, frozen=True, kw_only=True):
    """A file's KL divergence from its unquantized model, which the tuner's quality floor is set against."""

    kl_divergence: float
    is_assumed: bool  # wholly or in part
    note: str  # whole sentences, which say where the figure comes from


class SearchedFile(Struct, frozen=True, kw_only=True):
    """One file of a service's model, as a tuning with a quality floor has judged it."""

    service: str
    reference: str  # what goes into a project's `model`
    model: ModelProfile
    loss: Loss | None
    why_left_out: str = ""  # in words that follow its name
