"""A model that could be taken into a project, wherever it was found."""

from msgspec import Struct

from edge_tuner.schema.plan.model import ModelProfile

# The places that a device keeps models in. An engine's own store is named by the label of its kind.
HUB_CACHE = "Hugging Face cache"
LM_STUDIO = "LM Studio"
OWN_FILES = "Your files"
SENT = "Sent from this computer"
STARTERS = "Installed with an engine"
CONVERTED = "Converted from its original"


class ModelOffer(Struct, frozen=True, kw_only=True):
    """One model file or folder. `app/models/offers` makes these, and the ranking turns each into a row."""

    reference: str  # what goes into a project's `model`. No two offers of a list have the same one.
    model: ModelProfile  # enough to plan with
    title: str  # of the model, without its quantization
    family: str  # a key that the variants of one model share
    place: str = ""  # where the device has all of it; empty if it does not
    arrived_bytes: int = 0  # of a download that has not ended
    sha256: str = ""  # of a model that is one file, where that is known without reading it
    gated: bool = False  # Hugging Face gives it only to those who have accepted its licence
    is_derived: bool = False  # its tensors were worked out from a config, not read from a header
    is_named: bool = False  # the user asked for this very model

    @property
    def on_device(self) -> bool:
        return bool(self.place)

    @property
    def quantization(self) -> str:
        """It is empty for safetensors that are not quantized, and for a voice."""
        return self.model.quantization

    @property
    def size_bytes(self) -> int:
        return self.model.file_bytes

    @property
    def source(self) -> str:
        """A sentence on where its figures come from."""
        return self.model.source

    @property
    def label(self) -> str:
        """Tells it from the other variants of its model."""
        return f"{self.title} {self.quantization}".strip()


class Skipped(Struct, frozen=True):
    """A file or a repository that was found and cannot be offered."""

    reference: str
    reason: str  # a sentence
    gated: bool = False


class Offers(Struct, frozen=True):
    offers: tuple[ModelOffer, ...] = ()
    skipped: tuple[Skipped, ...] = ()
    note: str = ""  # why the list may lack models, such as a device that is off


class PartialDownload(Struct, frozen=True):
    location: str  # of the model, as `ModelProfile.location` has it
    arrived_bytes: int
    offer: ModelOffer | None = None  # where the download began from one


class DeviceOffers(Struct, frozen=True):
    """What a machine says of the models on its disks."""

    offers: tuple[ModelOffer, ...] = ()
    skipped: tuple[Skipped, ...] = ()
    partial_downloads: tuple[PartialDownload, ...] = ()
