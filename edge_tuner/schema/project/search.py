"""What the tuner is asked for."""

from typing import Annotated

from msgspec import Struct

from edge_tuner.schema.project.tunables import Tunable


class Search(Struct, frozen=True, kw_only=True):
    """A project's `search` section, which the tuner and the capacity sweep read."""

    goal: Annotated[
        str,
        Tunable(
            "Goal",
            "The lowest p95 TTFB at this load, or within targets the most load, least memory or energy.",
            choices={
                "ttfb": "Lowest TTFB",
                "load": "Most load",
                "memory": "Least memory",
                "energy": "Least energy",
            },
        ),
    ] = "ttfb"
    budget_min: Annotated[
        float,
        Tunable("Time budget", "How long a tuning may take, calibration included.", 0.1, 1440, unit="min"),
    ] = 15.0
    hold: Annotated[
        str,
        Tunable("Held", "The keys that the tuner leaves as they are, with commas.", lowest_means="none"),
    ] = ""
    max_kl_divergence: Annotated[
        float,
        Tunable(
            "Quality floor",
            "The tuner also tries the model's other GGUF files on the device that lose at most this much, "
            "in KL divergence. 0.05 typically allows Q4_K_M.",
            0,
            10,
            unit="KL",
            lowest_means="this file only",
        ),
    ] = 0.0
