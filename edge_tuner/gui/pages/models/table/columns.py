"""What each column of the table shows of a row, and how it sorts."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from edge_tuner.app.models.ranking.columns import Column, figure_columns, standing_label
from edge_tuner.app.models.ranking.rows import Ranking, Row, Standing
from edge_tuner.quality.wording import NOT_A_RANKING, quality_cell
from edge_tuner.schema.units import format_bytes

RECOMMENDED_SIGN = "★"
ON_DEVICE = "on device"  # a cell's mark, like the bases

_LOWER_IS_BETTER = ("ttfb_ms", "rtf", "voice_to_voice_ms")
_SHORT_TITLE = 9  # letters, which a figure's usual width holds
_SHOW_A_MISS = ("within_targets", "voice_to_voice_ms")

SortKey = tuple[float | str, ...]


class Cell(NamedTuple):
    text: str
    tip: str = ""
    mark: str = ""  # the figure's basis, or `ON_DEVICE`
    tone: str = ""  # the name of a colour of the theme
    is_bold: bool = False


class TableColumn(NamedTuple):
    title: str
    help: str
    cell: Callable[[Row], Cell]
    sort_key: Callable[[Row], SortKey | None]  # The best comes first, and a row without a key last.
    width_px: int = 0  # fixed, so that new rows move no column; 0 takes what is left
    is_figure: bool = False
    is_spare: bool = False  # left out of a narrow table


class RowFacts(NamedTuple):
    """What the cells show beyond the rows themselves. The page makes it."""

    recommended: Row | None
    is_taken: Callable[[Row], bool]
    arriving: Mapping[str, float]  # the share that has come, by the reference of each running download


def model_columns(ranking: Ranking, facts: RowFacts) -> list[TableColumn]:
    labels = Counter(row.offer.label for row in ranking.rows)

    def name(row: Row) -> Cell:
        offer = row.offer
        origin = offer.place or offer.model.hub_id.partition("/")[0]
        text = f"{offer.title} · {origin}" if labels[offer.label] > 1 and origin else offer.title
        return _name_cell(row, facts, text, offer.reference)

    about_names = f"{RECOMMENDED_SIGN} is recommended, and the project's own is bold."
    return [
        TableColumn("Model", about_names, name, lambda row: (row.offer.title.lower(), row.offer.size_bytes)),
        TableColumn(
            "Quant.",
            "The quantization. Fewer bits make a smaller and faster file, which loses more quality.",
            lambda row: Cell(row.offer.quantization or "–", row.offer.quantization, tone=_tone_of(row)),
            lambda row: (row.offer.quantization, row.offer.size_bytes) if row.offer.quantization else None,
            66,
        ),
        TableColumn(
            "Size",
            "The size of the download. A tick marks what is already there.",
            partial(_size_cell, facts),
            lambda row: (row.offer.size_bytes,),
            78,
            is_figure=True,
        ),
        *_judged_columns(ranking),
        TableColumn("Quality loss", NOT_A_RANKING, _quality_cell, _quality_key, 102, is_figure=True),
    ]


def device_columns(ranking: Ranking, facts: RowFacts) -> list[TableColumn]:
    return [
        TableColumn(
            "Device",
            f"{RECOMMENDED_SIGN} is recommended, and the project's own is bold.",
            lambda row: _name_cell(row, facts, row.device_title, row.device),
            lambda row: (row.device_title.lower(),),
        ),
        TableColumn(
            "Mode",
            "The power mode that the row is for.",
            lambda row: Cell(row.power_mode or "–", row.power_mode, tone=_tone_of(row)),
            lambda row: (row.power_mode,) if row.power_mode else None,
            92,
        ),
        TableColumn(
            "Memory",
            "The device's RAM, and its GPUs' own memory.",
            lambda row: Cell(format_bytes(row.memory_bytes), tone=_tone_of(row)),
            lambda row: (row.memory_bytes,),
            84,
            is_figure=True,
        ),
        *_judged_columns(ranking),
    ]


def sorted_rows(rows: Sequence[Row], column: TableColumn, *, is_reversed: bool) -> list[Row]:
    """Rows without the figure come last either way. Ties keep the ranking's order."""
    keyed = [row for row in rows if column.sort_key(row) is not None]
    keyed.sort(key=lambda row: column.sort_key(row) or (), reverse=is_reversed)
    return [*keyed, *(row for row in rows if column.sort_key(row) is None)]


def _judged_columns(ranking: Ranking) -> list[TableColumn]:
    fit = TableColumn(
        "Fit",
        "Whether the plan fits the device's memory.",
        lambda row: Cell(row.fit.word, _fit_tip(row), tone=_fit_tone(row)),
        lambda row: (not row.fit.fits, row.fit.tight, not row.fit.is_certain),
        96,
    )
    widths_px = {"users": 54, "within_targets": 72}
    figures = (
        TableColumn(
            column.title,
            column.help,
            partial(_figure_cell, column),
            partial(_figure_key, column),
            widths_px.get(column.key, 104 if len(column.title) > _SHORT_TITLE else 80),
            is_figure=True,
            is_spare=column.key == "within_targets",
        )
        for column in figure_columns(ranking)
    )
    return [fit, *figures]


def _tone_of(row: Row) -> str:
    return "muted" if row.standing >= Standing.UNSUITED else ""


def _name_cell(row: Row, facts: RowFacts, name: str, detail: str) -> Cell:
    is_recommended = row is facts.recommended
    is_taken = facts.is_taken(row)
    lines = (
        name,
        detail,
        "Recommended." if is_recommended else "",
        "The project has it." if is_taken else "",
    )
    return Cell(
        f"{RECOMMENDED_SIGN} {name}" if is_recommended else name,
        "\n".join(filter(None, lines)),
        tone="link" if is_recommended else _tone_of(row),
        is_bold=is_taken,
    )


def _size_cell(facts: RowFacts, row: Row) -> Cell:
    offer = row.offer
    size = format_bytes(offer.size_bytes)
    if (share := facts.arriving.get(offer.reference)) is not None:
        return Cell(f"↓ {share:.0%}", f"Downloading {size}.", tone="link")
    if offer.on_device:
        return Cell(size, f"It is there already: {offer.place}.", ON_DEVICE, _tone_of(row))
    if offer.arrived_bytes:
        tip = f"{format_bytes(offer.arrived_bytes)} of {size} have arrived."
        return Cell(f"↓ {offer.arrived_bytes / max(1, offer.size_bytes):.0%}", tip, tone="muted")
    return Cell(size, offer.source, tone=_tone_of(row))


def _fit_tone(row: Row) -> str:
    """Nearly every row on a GPU only probably fits, so amber is kept for those that are tight."""
    fit = row.fit
    if not fit.fits:
        return "bad"
    return _tone_of(row) or ("caution" if fit.tight else "good" if fit.is_certain else "")


def _fit_tip(row: Row) -> str:
    lines = (f"{standing_label(row)}.", row.fit.sentence, row.obstacle, f"Basis: {row.fit.basis}.")
    return "\n".join(filter(None, lines))


def _figure_cell(column: Column, row: Row) -> Cell:
    if not (figure := column.figure(row)):
        return Cell("–", row.obstacle or row.fit.sentence, tone="muted")
    is_a_miss = row.standing is Standing.MISSES_TARGETS and column.key in _SHOW_A_MISS
    tip = f"{figure.basis.capitalize()}.\n{figure.note}"
    return Cell(column.cell(row), tip, figure.basis, "caution" if is_a_miss else _tone_of(row))


def _figure_key(column: Column, row: Row) -> SortKey | None:
    if not (figure := column.figure(row)):
        return None
    return (figure.value if column.key in _LOWER_IS_BETTER else -figure.value,)


def _quality_cell(row: Row) -> Cell:
    if not (quality := row.quality):
        return Cell("–", "Nothing is known of this file's quality.", tone="muted")
    is_assumed = quality.basis == "assumed"
    tip = quality.note if quality.wer is not None else f"{quality.note}\n{NOT_A_RANKING}"
    text = quality_cell(quality).replace("about", "≈")
    return Cell(text, tip, "assumed" if is_assumed else "measured", "muted" if is_assumed else "")


def _quality_key(row: Row) -> SortKey | None:
    """A KL divergence orders only the files of one model, so those stay together, under the model's name."""
    if not (quality := row.quality):
        return None
    if quality.wer is not None:
        return "", "", quality.wer
    return row.offer.title.lower(), row.offer.family, quality.kl_divergence or 0
