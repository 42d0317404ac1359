"""The lines under the table: what is listed, what the signs mean, and how the search stands."""

from collections.abc import Sequence
from typing import NamedTuple

from edge_tuner.app.models.ranking.rows import Row, Standing
from edge_tuner.gui.pages.models.marks import BASIS_SIGNS
from edge_tuner.gui.pages.models.work.hub_search import HubSearch
from edge_tuner.schema.models.offer import Skipped
from edge_tuner.schema.units import count_of

_LEGEND = "   ".join(f"{sign} {basis}" for basis, sign in BASIS_SIGNS.items())
_MOST_REASONS = 8


class Status(NamedTuple):
    text: str
    tone: str = ""
    tip: str = ""
    button: str = ""  # the text of the one that asks Hugging Face again


def devices_status(rows: Sequence[Row], skipped: Sequence[Skipped]) -> Status:
    enough = sum(row.standing is Standing.MEETS_TARGETS for row in rows)
    counts = f"Enough: {enough} of {count_of(len(rows), 'bundled or saved device')}. {_left_out(skipped)}"
    return Status(f"{counts}\n{_LEGEND}", tip=_reasons(skipped))


def models_status(
    listed: Sequence[Row], admitted: Sequence[Row], search: HubSearch, unplanned: Sequence[Skipped], note: str
) -> Status:
    """`admitted` also has the rows that are folded away. `note` is what to know about the whole list."""
    skipped = [*search.skipped, *unplanned]
    tip = _reasons(skipped)
    if search.trouble:
        return Status(f"{search.trouble}\n{_LEGEND}", "caution", tip, "Try again")
    models = count_of(len({row.offer.family for row in listed}), "model")
    files = count_of(len(admitted), "file")
    counts = f"{files} of {models}."
    if folded := len(admitted) - len(listed):
        counts = f"{models}, with {count_of(folded, 'further file')} folded away."
    first_line = " ".join(filter(None, (note, counts, _search_news(search), _left_out(skipped))))
    second_line = f"{_LEGEND}   ·   Quality loss compares only files of one model."
    return Status(f"{first_line}\n{second_line}", tip=tip, button="More results" if search.has_more else "")


def _search_news(search: HubSearch) -> str:
    if search.is_busy:
        return "Searching Hugging Face…"
    return f"Hugging Face gave {len(search.offers) or 'none'}." if search.query else ""


def _left_out(skipped: Sequence[Skipped]) -> str:
    gated = sum(one.gated for one in skipped)
    others = len(skipped) - gated
    parts = [f"{gated} gated, which needs a login"] * bool(gated) + [f"{others} unusable"] * bool(others)
    return f"Left out: {', and '.join(parts)}." if parts else ""


def _reasons(skipped: Sequence[Skipped]) -> str:
    lines = [f"{one.reference}: {one.reason}" for one in skipped[:_MOST_REASONS]]
    if more := len(skipped) - len(lines):
        lines.append(f"And {more} more.")
    return "\n".join(lines)
