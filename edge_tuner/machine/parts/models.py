"""The models that a machine has, or can fetch."""

from edge_tuner.models.cache import cached_models
from edge_tuner.models.variants import Variant, hub_id_of, variants_of


class Models:
    def cached(self) -> dict[str, int]:
        """Returns the size of every downloaded model, by the name that `--model` takes."""
        return cached_models()

    def variants(self, reference: str) -> list[Variant]:
        """Returns the quantized forms of a model from Hugging Face, smallest first."""
        return variants_of(hub_id_of(reference))
