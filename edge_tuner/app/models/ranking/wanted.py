"""Finds the row of a ranking that the user has named."""

from edge_tuner.app.models.offers.words import matches
from edge_tuner.app.models.ranking.rows import Ranking, Row
from edge_tuner.schema.errors import BadInputError, EdgeTunerError, suggest
from edge_tuner.storage.devices import find_device

BEST = "best"


def wanted_model(ranking: Ranking, name: str) -> Row:
    """Takes `BEST`, a row's reference, or words that match one model. Of its files, the best is meant."""
    if name == BEST:
        return _recommended(ranking)
    exact = [row for row in ranking.rows if row.offer.reference == name]
    rows = exact or [row for row in ranking.rows if name.strip() and matches(row.offer, name)]
    if not rows:
        hint = suggest(name, [row.offer.label for row in ranking.rows])
        raise BadInputError(f"No row matches {name!r}. {hint}")
    titles = {row.offer.family: row.offer.title for row in rows}
    whole_names = [row for row in rows if name.lower() in (row.offer.title.lower(), row.offer.label.lower())]
    if len(titles) > 1 and not whole_names:
        raise BadInputError(f"{name!r} could be any of: {', '.join(titles.values())}.")
    return (whole_names or rows)[0]


def wanted_device(ranking: Ranking, name: str) -> Row:
    """Takes `BEST`, or a name as `--device` does."""
    if name == BEST:
        return _recommended(ranking)
    device = find_device(name).stem
    for row in ranking.rows:
        if row.device == device:
            return row
    raise BadInputError(f"{name} is not among the devices that were ranked.")


def _recommended(ranking: Ranking) -> Row:
    if not ranking.recommended:
        raise EdgeTunerError(
            "Nothing is recommended, so nothing was taken. Name a row to take it all the same."
        )
    return ranking.recommended
