"""The figures that a ranking shows for its task, in the same words in the window and in the command."""

from collections.abc import Callable
from typing import NamedTuple

from edge_tuner.app.models.ranking.rows import Figure, Ranking, Row, Standing
from edge_tuner.app.tuning.ranges import format_share
from edge_tuner.results.measures import MEASURES
from edge_tuner.results.wording import format_rtf
from edge_tuner.schema.plan.model import CHAT, SPEAK
from edge_tuner.schema.units import format_ms, format_token_rate

_STANDING_LABELS = {  # where the fit is certain, and where it rests on assumed figures
    Standing.MEETS_TARGETS: ("Meets the targets", "Meets the targets"),
    Standing.MISSES_TARGETS: ("Fits, but misses the targets", "Probably fits, but misses the targets"),
    Standing.UNSUITED: ("Fits, but does not suit", "Probably fits, but does not suit"),
    Standing.DOES_NOT_FIT: ("Does not fit", "Probably does not fit"),
}


def standing_label(*rows: Row) -> str:
    """Names the standing that the rows share, and claims no more of their fit than their verdicts do."""
    certain, probable = _STANDING_LABELS[rows[0].standing]
    return certain if all(row.fit.is_certain for row in rows) else probable


class Column(NamedTuple):
    key: str  # the field of `Row`
    title: str
    help: str
    format: Callable[[float], str]

    def figure(self, row: Row) -> Figure | None:
        figure: Figure | None = getattr(row, self.key)
        return figure

    def cell(self, row: Row) -> str:
        figure = self.figure(row)
        return self.format(figure.value) if figure else "–"


_ONE_USER = Column(
    "tokens_per_s", "One user", "Tokens a second in a reply that has the device to itself.", format_token_rate
)
_RTF = Column("rtf", "RTF", "The median time that a second of speech takes to make, in seconds.", format_rtf)
_VOICE_TO_VOICE = Column(
    "voice_to_voice_ms",
    "Voice to voice",
    "The median wait of the whole pipeline, from the end of the user's speech to the answer.",
    format_ms,
)
_WITHIN_TARGETS = Column(
    "within_targets", "In target", "The share of the workload that meets the targets.", format_share
)
_USERS = Column("users", "Users", "How many users it holds at once within the targets.", "{:,.0f}".format)


def figure_columns(ranking: Ranking) -> list[Column]:
    first_output = MEASURES[ranking.task].first_output
    wait = Column(
        "ttfb_ms", first_output, "The median wait for the first output, under the workload.", format_ms
    )
    pace = {CHAT: [_ONE_USER], SPEAK: [_RTF]}.get(ranking.task, [])
    return [*pace, wait, *([_VOICE_TO_VOICE] if ranking.in_pipeline else []), _WITHIN_TARGETS, _USERS]
