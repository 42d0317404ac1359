"""What engines make of a chip's peak figures, as fitted to published speeds. It is `profiles/rates.yaml`."""

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import astuple


class Terms(Struct, frozen=True, omit_defaults=True):
    """The fitted terms of a rough cost. A narrow step generates a token, and a wide one computes a prompt."""

    bandwidth: float = 1  # the share of the peak bandwidth at which weights and cache are read
    narrow: float = 1  # the share of the peak arithmetic at which weights are unpacked and first used
    wide: float = 1  # the same for each further token; tensor cores and integers take it above 1
    narrow_attention: float = 1  # the speed of attention, over that of `narrow`
    wide_attention: float = 1  # and over that of `wide`
    wide_experts: float = 1  # the speed of experts, over that of `wide`
    layer_us: float = 1  # what each layer costs however small it is
    state: float = 1  # the speed at which a recurrent state is updated, over that of `narrow`

    def times(self, other: "Terms") -> "Terms":
        return Terms(*(own * factor for own, factor in zip(astuple(self), astuple(other), strict=True)))


class Spread(Struct, frozen=True):
    """The factors by which a rough prediction may be off, either way. Both are above 1."""

    prompt: float  # for the time to the first output
    decoding: float  # for the pace of the output after that


class Rates(Struct, frozen=True, kw_only=True):
    """The result of the fit. `python -m benchmarks.published.fit` writes it."""

    fitted_chip_spread: Spread
    other_chip_spread: Spread  # for a chip whose figures are known, but that had no part in the fit
    levels: dict[str, Terms]  # for all, for a back end, and for an engine or a chip on a back end

    def terms(self, levels: Iterable[str]) -> Terms:
        """Returns the product of these levels. One that the fit has not met changes nothing."""
        product = Terms()
        for level in levels:
            product = product.times(self.levels.get(level, Terms()))
        return product
