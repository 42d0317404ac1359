"""How long an engine's steps take, and the calibration that measured it."""

from bisect import bisect_left
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from edge_tuner.schema.plan.device import DeviceProfile
from edge_tuner.schema.plan.disturbance import is_busy_machine
from edge_tuner.schema.plan.model import CHAT

# The step sizes, in tokens, at which a cost is given. Engines change their kernels among the small ones.
KNOTS = (1, 2, 4, 8, 32, 128, 512)
# A pass of this many tokens is wide: engines give it to a matrix library, or to the GPU. Its fixed cost is
# then higher, and its cost for a token lower.
WIDE_TOKENS = 32

_LAST_NARROW_KNOT = KNOTS.index(WIDE_TOKENS) - 1

_Seconds = Annotated[float, Meta(ge=0, le=1e6)]
_Count = Annotated[int, Meta(ge=0, le=10**9)]


def is_tiled(tokens: int, tile_tokens: int) -> bool:
    """Returns whether this many tokens of one prompt attend at the cheaper cost of prefill."""
    return tokens > 1 and tokens >= tile_tokens


class StepCost(Struct, frozen=True, kw_only=True):
    """What a step costs a stage that has its cores, or its GPU, to itself.

    A calibration fits it, or the simulation assumes it. Schedulers time their strides by it.
    """

    step_s: Annotated[
        tuple[Annotated[float, Meta(gt=0, le=1e6)], ...], Meta(min_length=len(KNOTS), max_length=len(KNOTS))
    ]  # at each knot
    prefill_pair_s: _Seconds = 0.0  # for each prompt token and each token that it attends to
    decode_pair_s: _Seconds = 0.0  # the same for a generated token
    sequence_s: _Seconds = 0.0  # for each request in a step: its logits, its sampling and its stream
    request_s: _Seconds = 0.0  # outside the steps: HTTP, the template and the tokenizer
    tile_tokens: _Count = 0  # fewer tokens of a prompt than this attend at the cost of generated ones
    jumps_when_wide: bool = False  # the narrow passes' line goes on right up to `WIDE_TOKENS`

    @classmethod
    def of_line(cls, fixed_s: float, per_token_s: float) -> "StepCost":
        return cls(step_s=tuple(fixed_s + per_token_s * tokens for tokens in KNOTS))

    def pair_s(self, tokens: int) -> float:
        """Returns the cost of attention for one pair of tokens, for a job that computes this many."""
        return self.prefill_pair_s if is_tiled(tokens, self.tile_tokens) else self.decode_pair_s

    def time_s(self, tokens: int) -> float:
        """Returns a step's time without attention. It is linear between the knots, and beyond the last."""
        above = min(len(KNOTS) - 1, max(1, bisect_left(KNOTS, tokens)))
        if self.jumps_when_wide and tokens < WIDE_TOKENS:
            above = min(above, _LAST_NARROW_KNOT)
        low_s = self.step_s[above - 1]
        high_s = self.step_s[above]
        share = (tokens - KNOTS[above - 1]) / (KNOTS[above] - KNOTS[above - 1])
        return max(min(low_s, high_s), low_s + (high_s - low_s) * share)

    def scaled(self, factor: float) -> "StepCost":
        """Returns the cost with steps that take `factor` times as long. The cost of a request stays."""
        return replace(
            self,
            step_s=tuple(seconds * factor for seconds in self.step_s),
            prefill_pair_s=self.prefill_pair_s * factor,
            decode_pair_s=self.decode_pair_s * factor,
            sequence_s=self.sequence_s * factor,
        )


class CoreCost(Struct, frozen=True, kw_only=True):
    """The cost that was measured on one count of cores."""

    cores: Annotated[int, Meta(ge=1, le=9999)]
    cost: StepCost


class Speeds(Struct, frozen=True, kw_only=True):
    """What a calibration fitted. A prediction takes whatever is missing from the device's assumed figures."""

    by_cores: tuple[CoreCost, ...] = ()  # of a model with one stage
    speech_factor: Annotated[float, Meta(gt=0, le=1e6)] = 1.0  # on the rough costs of all stages
    scales_class_costs: bool = False  # that factor is on fixed costs instead, which no new figure moves
    speech_length: Annotated[float, Meta(gt=0, le=1e6)] = 1.0  # a voice's audio over that of the usual pace
    contention: Annotated[float, Meta(ge=0, le=100)] | None = None  # the slowdown for each busy neighbour
    template_tokens: _Count = 0  # of a chat prompt, which the engine always finds in its cache
    wrapping_tokens: _Count = 0  # all that the chat template puts around a single message, cached or not
    text_ratio: Annotated[float, Meta(gt=0, le=100)] = 1.0  # the tokens of real text over their estimate

    def scaled(self, factor: float) -> "Speeds":
        by_cores = tuple(replace(point, cost=point.cost.scaled(factor)) for point in self.by_cores)
        return replace(self, by_cores=by_cores, speech_factor=self.speech_factor * factor)


class Calibration(Struct, frozen=True, kw_only=True):
    """The content of a calibration's file: the speeds, and the conditions under which they were measured."""

    format: int = 1
    made: str
    engine: str
    engine_version: str = ""
    model: str
    task: str = CHAT  # says what the speeds by cores count. Release 0.1.0 had those only for chat
    model_bytes: int = 0
    power_mode: str | None = None
    other_load: float | None = None  # the share of the CPU that other programs used during the probes
    settings: dict[str, str] = {}  # those of the plan that change what a step costs
    error: _Seconds  # the median share by which the simulation misses a probe that was left out of the fit
    probes: _Count = 0  # how many were run. With 0 that is unknown, and `error` is on the fitted probes
    runs: _Count = 0  # how many real runs have improved the speeds since
    start_s: _Seconds  # of one engine
    took_s: _Seconds
    speeds: Speeds
    device: DeviceProfile

    @property
    def is_disturbed(self) -> bool:
        return is_busy_machine(self.other_load)
