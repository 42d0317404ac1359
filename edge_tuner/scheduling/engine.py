"""What a simulated engine is made from."""

from msgspec import Struct

from edge_tuner.schema.plan.model import CHAT
from edge_tuner.schema.plan.plan import Chunking
from edge_tuner.schema.plan.speeds import StepCost
from edge_tuner.schema.project.tunables import Scalar
from edge_tuner.schema.project.what_if import WhatIf

BATCH_TOKENS = 2048  # in a step of an engine that is not told otherwise


class SimulatedStage(Struct, frozen=True, kw_only=True):
    cost: StepCost
    cpus: tuple[int, ...] = ()  # none for one that computes on a GPU


class SimulatedEngine(Struct, frozen=True, kw_only=True):
    """One engine of a plan, with its speeds.

    `simulated_engines` makes it. A prediction and the simulated server both make a scheduler from it.
    """

    kind: str
    model: str
    task: str = CHAT
    context_tokens: int
    max_running: int
    blocks: int
    block_tokens: int
    kv_tokens: int
    batch_tokens: int = BATCH_TOKENS
    pass_tokens: int = 0  # the most in one pass over the weights, if that is less than a step's
    reused_tokens: int = 1  # its cache keeps a prefix in multiples of this
    encoder_tokens: int = 0  # encoding a recording costs as much as a step of this many tokens
    prompt_cache_tokens: int = 0  # that it keeps of earlier prompts outside its KV cache
    engine_settings: dict[str, Scalar] = {}
    stages: tuple[SimulatedStage, ...]
    chunking: Chunking | None = None  # of a speech model
    gpu: int | None = None
    contention: float = 0.0  # the slowdown for each other stage that is busy on the same memory or GPU
    what_if: WhatIf = WhatIf()

    @property
    def cost(self) -> StepCost:
        """Returns the cost of the first stage, which takes the prompts."""
        return self.stages[0].cost

    def service_time_s(self, input_tokens: float, output_tokens: float) -> float:
        """Returns the engine's time for this many tokens, when its batch is always full."""
        input_token_s = self.cost.time_s(self.batch_tokens) / self.batch_tokens
        return (
            input_tokens * input_token_s
            + output_tokens * self.cost.time_s(self.max_running) / self.max_running
        )
