"""A file that an engine's extra flags name, and that the engine loads beside the model."""

from msgspec import Struct

from edge_tuner.schema.plan.model import ModelProfile
from edge_tuner.schema.plan.unsent import Unsent


class ExtraFile(Struct, frozen=True, kw_only=True):
    """What the header of a projector, a draft model or an adapter says. The app reads it for the planner."""

    model: ModelProfile | None = None  # None if the file cannot be read
    image_work_bytes: int = 0  # what a projector needs beside its weights to encode one image
    problem: str = ""  # a sentence on why it cannot be read


class FoundFile(Struct, frozen=True):
    path: str  # in whole, on the machine that has it
    header: ExtraFile


class NamedFiles(Struct, frozen=True):
    """What a machine has under each name in some extra flags."""

    ggufs: dict[str, FoundFile | None] = {}  # None where there is no such file
    checkpoints: dict[str, ExtraFile] = {}
    unsent: tuple[Unsent, ...] = ()  # those that were read here, since a far machine lacks them
