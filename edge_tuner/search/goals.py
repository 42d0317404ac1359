"""What makes one set-up better than another."""

import math
from collections.abc import Callable
from typing import NamedTuple

from edge_tuner.results.measures import MEASURES
from edge_tuner.schema.project.project import WITHIN_TARGETS, Project
from edge_tuner.schema.run.records import PIPELINE, Summary
from edge_tuner.schema.run.trials import Figures
from edge_tuner.schema.units import format_bytes, format_ms
from edge_tuner.search.rig import Arrangement

NOTABLE_GAIN = 0.02  # a smaller gain is not worth a change
# A word error rate is clearly worse if it rises by more than this, and by more than this many words.
_WER_MARGIN = 0.01
_WORDS_MARGIN = 2


def figures_of(summary: Summary, arrangement: Arrangement, *, real: bool) -> Figures:
    """Returns what searches compare of a run. Unless its engines were real, memory is the plan's figure."""
    measured_bytes = summary.peak_memory_bytes if real else None
    completed = summary.requests.completed
    return Figures(
        ttfb_p95_ms=summary.ttfb_ms.p95,
        e2e_p50_ms=summary.e2e_ms.p50,
        output_tokens_per_s=summary.output_tokens_per_s,
        goodput_per_s=summary.goodput_per_s,
        attainment=summary.attainment or 0,
        lost=summary.requests.total - completed,
        memory_bytes=measured_bytes or sum(plan.predicted_bytes for plan in arrangement.plans.values()),
        duration_s=summary.duration_s,
        wer=summary.wer,
        reference_words=summary.reference_words,
        joules_per_request=summary.energy_j / completed if summary.energy_j and completed else None,
    )


def latency_name(task: str) -> str:
    """Returns what a sentence or a column calls `Figures.ttfb_p95_ms`."""
    name = "voice to voice" if task == PIPELINE else MEASURES[task].first_output
    return f"p95 {name if name.isupper() else name.lower()}"


def latency_target_ms(project: Project) -> float:
    return project.targets.voice_to_voice_ms if project.pipeline else project.targets.ttfb_ms


def hears_worse(figures: Figures, usual_wer: float) -> bool:
    """Returns whether a run's word error rate is clearly above that of others on the same recordings."""
    rise = (figures.wer or 0) - usual_wer
    return rise > _WER_MARGIN and round(rise * figures.reference_words) > _WORDS_MARGIN


def holds(figures: Figures) -> bool:
    """Returns whether no request was lost and enough of them met the targets."""
    return not figures.lost and figures.attainment >= WITHIN_TARGETS


class Goal(NamedTuple):
    """The figure that a tuning improves. `GOALS` holds them, and the tuner compares candidates by one."""

    figure: str  # what a sentence calls the figure
    value: Callable[[Figures], float | None]
    show: Callable[[float], str]
    higher_is_better: bool = False
    needs_targets: bool = True
    is_predicted: bool = True  # If not, no prediction has the figure, and `rank` alone orders those.
    admits: Callable[[Figures], bool] = lambda figures: not figures.lost  # nothing wins by shedding

    def score(self, figures: Figures | None) -> float:
        """Returns a number that is lower for better figures, and infinite for those that are ruled out."""
        value = self.value(figures) if figures and self.admits(figures) else None
        if not value:
            return math.inf
        return 1 / value if self.higher_is_better else value

    def rank(self, figures: Figures | None) -> tuple[float, ...]:
        """Returns a sort key, best first.

        Figures that are ruled out are ordered by how near they come, which shows a search the way.
        """
        if not figures:
            return math.inf, math.inf, 0, 0
        return self.score(figures), figures.lost, 2 - figures.attainment, figures.ttfb_p95_ms or math.inf

    def beats(self, ours: Figures | None, theirs: Figures | None) -> bool:
        """Returns whether ours are notably better: by score, or by rank if both are ruled out."""
        is_admitted = self.score(ours) < math.inf
        for our_term, their_term in zip(self.rank(ours), self.rank(theirs), strict=True):
            if math.isfinite(min(our_term, their_term)) and (our_term != their_term or is_admitted):
                return our_term < their_term * (1 - NOTABLE_GAIN)
        return False


def _format_joules(joules: float) -> str:
    return f"{joules:,.0f} J" if joules >= 100 else f"{joules:.3g} J"


GOALS = {
    "ttfb": Goal("p95 TTFB", lambda figures: figures.ttfb_p95_ms, format_ms, needs_targets=False),
    "load": Goal(
        "the share of requests within the targets",  # at a load that only the best set-ups hold
        lambda figures: max(1e-3, figures.attainment),
        "{:.0%}".format,
        higher_is_better=True,
    ),
    "memory": Goal("memory", lambda figures: figures.memory_bytes, format_bytes, admits=holds),
    "energy": Goal(
        "the mean energy of a request",
        lambda figures: figures.joules_per_request,
        _format_joules,
        is_predicted=False,
        admits=holds,
    ),
}
