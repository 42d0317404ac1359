"""The makers' figures of known chips, on which rough predictions rest. `profiles/chips.yaml` holds them."""

from msgspec import Struct


class PowerMode(Struct, frozen=True, kw_only=True):
    """What a board leaves switched on in one of its modes."""

    name: str
    bandwidth_gb_s: float
    gpu_tflops: float
    cpu_mhz: int
    cores: int  # those that are online


class Chip(Struct, frozen=True, kw_only=True):
    """A processor with its memory, or a GPU with memory of its own. 0 means that a figure is not known."""

    name: str
    pattern: str = ""  # a regular expression that finds it in a profile's names; by default, its name
    most_ram_gib: float = 0  # these two tell apart chips that go by one name
    most_cores: int = 0
    bandwidth_gb_s: float = 0  # this and the next two are for its fastest mode
    gpu_tflops: float = 0  # in 32-bit floats, without tensor cores
    cpu_mhz: int = 0
    modes: tuple[PowerMode, ...] = ()  # slowest first


class ChipTable(Struct, frozen=True, kw_only=True):
    """In each list, the first chip that matches a device is the one that it has."""

    processors: tuple[Chip, ...]
    gpus: tuple[Chip, ...]
