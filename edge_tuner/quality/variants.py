"""Whether two files may be variants of one model, as far as their profiles show."""

from edge_tuner.schema.plan.model import ModelProfile

_SIZES = {
    "layer_count": "numbers of layers",
    "hidden_size": "widths",
    "feed_forward_size": "feed-forward widths",
    "attention_heads": "numbers of heads",
    "expert_count": "numbers of experts",
}


def why_not_variants(model: ModelProfile, other: ModelProfile) -> str:
    """Returns words that follow "since", or nothing if the two have the same shape."""
    if model.model_type != other.model_type:
        return f"their architectures differ: {model.model_type or 'none'} and {other.model_type or 'none'}"
    if model.vocabulary_size != other.vocabulary_size:
        return f"their vocabularies differ: {model.vocabulary_size:,} and {other.vocabulary_size:,} tokens"
    for name, label in _SIZES.items():
        if getattr(model, name) != getattr(other, name):
            return f"their {label} differ: {getattr(model, name):,} and {getattr(other, name):,}"
    return ""


def not_one_model(model: ModelProfile, reference: ModelProfile, reason: str) -> str:
    return (
        f"{model.name} and {reference.name} are different models, since {reason}. "
        "KL divergence compares only files of one model."
    )
