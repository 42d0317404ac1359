"""What a checkpoint needs: weights, KV geometry, stages."""

from pathlib import PurePath, PurePosixPath
from typing import Annotated

from msgspec import Meta, Struct

from edge_tuner.schema.plan.layers import LayerGroup
from edge_tuner.schema.plan.weights import DTYPE_BYTES, TensorGroup, WeightRoles, Weights

# The tasks, which say what a model does.
CHAT = "chat"
SPEAK = "speak"
TRANSCRIBE = "transcribe"

# The formats of weight files.
SAFETENSORS = "safetensors"
GGUF = "gguf"
PIPER_VOICE = "piper-voice"
CTRANSLATE2 = "ctranslate2"

_MORE_LAYERS_THAN_ANY_MODEL = 999

_Positive = Annotated[int, Meta(gt=0)]
_Count = Annotated[int, Meta(ge=0)]


class Geometry(Struct, frozen=True, kw_only=True):
    layers: _Positive
    kv_heads: _Positive
    head_dim: _Positive


class ModelProfile(Struct, frozen=True, kw_only=True):
    format: int = 1
    name: str
    task: str = CHAT
    weights_format: str = SAFETENSORS
    source: str = ""  # where the figures come from
    hub_id: str = ""
    subfolder: str = ""  # of the Hub repository
    folder: str = ""  # for a model that is not from the Hub
    file: str = ""  # a voice, or the first GGUF file, in the repository or the folder
    original_id: str = ""  # the Hub's safetensors model that this was converted from
    original_bytes: _Count = 0  # of that model's weight files, where they differ from `file_bytes`
    is_converted: bool = False  # its location has safetensors, which are converted to its format before use
    store: str = ""  # the kind in whose own store of models it was found
    store_config: str = ""  # what that store keeps beside the weights, as lines of the kind's config
    stored_projector_bytes: _Count = 0  # of a projector that the store keeps beside the weights
    model_type: str = ""
    quantization: str = ""
    geometry: Geometry | None = None  # as the class rules see the model: every layer with plain attention
    layers: tuple[LayerGroup, ...] = ()  # empty where the architecture is unknown
    unknown_cache: str = ""  # what in its config shows a cache that `layers` cannot describe
    layers_told_by: str = ""  # the engine that described the layers, where no rule here knows them
    roles: WeightRoles | None = None
    tensors: tuple[TensorGroup, ...] = ()  # of a GGUF file, for flags that place tensors by name
    parameters: _Count = 0  # counted from the shapes of the tensors
    expert_count: _Count = 0
    experts_per_token: _Count = 0
    max_positions: _Count = 0
    hidden_size: _Count = 0
    feed_forward_size: _Count = 0
    attention_heads: _Count = 0
    vocabulary_size: _Count = 0
    encoder_layers: _Count = 0  # of a model that listens
    sample_rate: _Count = 0  # of the audio that it makes or takes, where its files say
    file_bytes: _Count = 0  # every weight file, duplicates included
    stages: Annotated[tuple[Weights, ...], Meta(min_length=1, max_length=2)] = (Weights(),)
    needs_remote_code: bool = False
    generates: bool = True  # False if its config names only other architectures, such as a classifier

    @property
    def location(self) -> str:
        """What `--model` takes."""
        if self.folder:
            # A far device's path keeps its slashes on a Windows laptop.
            path_type = PurePosixPath if self.folder.startswith("/") else PurePath
            return str(path_type(self.folder, self.file))
        return f"{self.hub_id}:{self.file}" if self.file else self.hub_id

    @property
    def may_have_variants(self) -> bool:
        """Whether its maker may publish quantized forms of it on the Hub."""
        return bool(self.hub_id) and self.task != TRANSCRIBE and self.weights_format in (SAFETENSORS, GGUF)

    @property
    def stage_names(self) -> tuple[str, ...]:
        return ("talker", "decoder") if len(self.stages) > 1 else ("model",)

    @property
    def layer_count(self) -> int:
        """The repeating layers, without the output layer. It is 0 where that is unknown."""
        if self.geometry:
            return self.geometry.layers
        return sum(len(group.indexes) for group in self.layers) or len(
            self.roles.layers if self.roles else ()
        )

    @property
    def all_layers(self) -> int:
        """The layers that can be put on a GPU, of which the output layer is one."""
        return self.layer_count + 1 if self.layer_count else _MORE_LAYERS_THAN_ANY_MODEL

    @property
    def activation_width(self) -> int:
        """The values that a token holds while it passes through a layer; assumed where unknown."""
        return 3 * self.feed_forward_size + 2 * self.hidden_size or 8192

    def kv_bytes_per_token(self, dtype: str) -> int:
        if self.geometry is None:
            return 8192
        values = 2 * self.geometry.layers * self.geometry.kv_heads * self.geometry.head_dim
        return int(values * DTYPE_BYTES[dtype])
