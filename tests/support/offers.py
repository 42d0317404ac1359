"""Made-up models to rank."""

from functools import cache

from msgspec.structs import replace

from edge_tuner.schema.models.offer import ModelOffer
from edge_tuner.storage.profiles import bundled_model
from tests.support.gguf_models import profile_of, qwen3

# The layers and the width of each model, by its name.
SHAPES = {
    "tiny": (12, 768),
    "small": (28, 1024),
    "medium": (28, 2048),
    "large": (36, 4096),
    "huge": (80, 8192),
}


@cache
def gguf_offer(name, quantization="Q4_K_M"):
    """Every quantization has the weights of Q4_K_M, so that only its name and its quality tell it apart."""
    layers, width = SHAPES[name]
    file = f"{name}-{quantization}.gguf"
    model = profile_of(qwen3(layers, width, heads=16, kv_heads=8, vocabulary=151_936), file)
    model = replace(model, hub_id=f"acme/{name}", file=file, quantization=quantization)
    return ModelOffer(reference=model.location, model=model, title=name, family=name)


def all_sizes():
    return [gguf_offer(name) for name in SHAPES]


def bundled_offer(name):
    model = bundled_model(name)
    return ModelOffer(reference=name, model=model, title=model.name, family=name)
