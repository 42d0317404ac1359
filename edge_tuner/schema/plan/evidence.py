"""The timings that a calibration's speeds are fitted to: those of its probes, and of real runs since."""

from typing import Annotated

from msgspec import Meta, Struct

from edge_tuner.schema.plan.speeds import Speeds

TERMS = 8  # of a step's cost, which `search/calibration/terms.py` names

_Amount = Annotated[float, Meta(ge=0, le=1e15)]


class Timing(Struct, frozen=True, array_like=True):
    """Stretches of one engine's work that were alike, added up. It is one equation of the fit."""

    cores: int
    terms: Annotated[tuple[_Amount, ...], Meta(min_length=TERMS, max_length=TERMS)]  # how often each was paid
    seconds: Annotated[float, Meta(gt=0, le=1e9)]
    neighbours: _Amount = 0.0  # how many other engines were busy on other cores, on average
    weight: _Amount = 1.0


class Evidence(Struct, frozen=True, kw_only=True):
    """Speeds, with what they rest on. It may hold no timings, as that of an imported calibration does."""

    format: int = 1
    made: str = ""  # as the calibration that it belongs to
    speeds: Speeds
    settings: dict[str, str] | None = None  # a run with others teaches nothing. None takes any
    probes: tuple[Timing, ...] = ()
    latest_runs: tuple[tuple[Timing, ...], ...] = ()  # the newest comes last
    runs: int = 0  # of all time
