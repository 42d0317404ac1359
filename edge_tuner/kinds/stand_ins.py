"""The kinds that start no real engine. A plan for one is made, and exported, for the real kind."""

from collections.abc import Mapping
from typing import ClassVar

from edge_tuner.kinds.kind import EngineKind


class Simulated(EngineKind):
    name = "simulated"
    label = "Simulated"
    simulated = True
    phases: ClassVar[Mapping[str, str]] = {r"KV cache size:": "Opening its port"}
    kv_tokens_pattern = r"KV cache size: ([\d,]+) tokens"


class Attached(EngineKind):
    name = "attached"
    label = "Attached URLs"
    attached = True
