"""A model file that Edge Tuner can plan for without a network."""

from msgspec import Struct

from edge_tuner.schema.plan.model import ModelProfile


class CatalogueEntry(Struct, frozen=True, kw_only=True):
    """One quantization of a catalogue model, or a bundled profile. `catalogue_entries` makes them all."""

    reference: str  # what `--model` takes
    title: str  # of the model, and so the same for all its quantizations
    original_id: str  # the maker's own repository, if it has one
    profile: ModelProfile
    is_usual: bool  # the quantization to take when none is named
    is_derived: bool  # its tensors were worked out from its config. Its size is never derived.
    sha256: str = ""
    gated: bool = False
