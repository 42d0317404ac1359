"""A ranking as a table that fits 100 columns, and as JSON."""

import shlex
import textwrap
from collections.abc import Sequence
from itertools import groupby

from rich.cells import cell_len, set_cell_size

from edge_tuner.app.models.ranking.columns import Column, figure_columns, standing_label
from edge_tuner.app.models.ranking.rows import Ranking, Row, Standing
from edge_tuner.cli.output import printable, say
from edge_tuner.quality.wording import NOT_A_RANKING
from edge_tuner.schema.plan.model import CHAT, TRANSCRIBE
from edge_tuner.schema.units import count_of, format_bytes

_WIDTH = 100
_LEAST_NAME_WIDTH = 16
_MARKS = {"measured": "*", "reference": "*", "predicted": " ", "assumed": "?"}
_MOST_MISFITS = 3  # in a shortened table
_RECOMMENDED = "> "
_FIGURES = ("tokens_per_s", "ttfb_ms", "rtf", "voice_to_voice_ms", "within_targets", "users")

_Cells = list[str]


def print_models(ranking: Ranking, device: str, *, every_file: bool) -> None:
    """Unless `every_file`, each model has one row, for its best file, and few that do not fit are listed."""
    rows = ranking.rows if every_file else _best_files(ranking.rows)
    misfits = [row for row in rows if row.standing == Standing.DOES_NOT_FIT]
    shown = rows if every_file else rows[: len(rows) - len(misfits[_MOST_MISFITS:])]
    columns = _columns(ranking)
    has_quality = any(_quality_cell(row) for row in shown)
    header = ["Model", "Size", "Fit", *_titles(columns)]
    cells = [
        [row.offer.label, format_bytes(row.offer.size_bytes), *_shared_cells(row, columns)] for row in shown
    ]
    if has_quality:
        header.append("Loss " if ranking.task == CHAT else "WER ")
        cells = [[*own, _quality_cell(row) or "– "] for own, row in zip(cells, shown, strict=True)]

    _say_wrapped(f"Models for {ranking.service} on {device}" if ranking.service else f"Models for {device}")
    _say_wrapped(ranking.conditions)
    _print_rows(ranking, shown, header, cells)
    if has_quality and ranking.task == CHAT:
        _say_wrapped(f"Loss: {NOT_A_RANKING}")
    if len(shown) < len(ranking.rows):
        hidden = count_of(len(ranking.rows) - len(shown), "more file")
        _say_wrapped(f"Each model is shown with its best file. --all lists {hidden}.")
    if best := ranking.recommended:
        option = f"--set {ranking.service}.model=" if ranking.service else "--model "
        _print_advice(
            ranking, f"{best.offer.label}, on {best.engine_label}", option + shlex.quote(best.offer.reference)
        )
    else:
        _print_advice(ranking)


def print_devices(ranking: Ranking, models: str) -> None:
    columns = _columns(ranking)
    header = ["Device", "Memory", "Fit", *_titles(columns)]
    cells = [
        [
            f"{row.device} {row.power_mode}".strip(),
            format_bytes(row.memory_bytes),
            *_shared_cells(row, columns),
        ]
        for row in ranking.rows
    ]
    about = f". The figures are of {ranking.service}." if ranking.service else ""
    _say_wrapped(f"Devices for {models}{about}")
    _say_wrapped(ranking.conditions)
    _print_rows(ranking, ranking.rows, header, cells)
    if best := ranking.recommended:
        _print_advice(ranking, best.device_title, f"--device {shlex.quote(best.device)}")
    else:
        _print_advice(ranking)


def _columns(ranking: Ranking) -> list[Column]:
    """A pipeline's table has no share in target. The names need the room, and the headings tell the same."""
    left_out = "within_targets" if ranking.in_pipeline else ""
    return [column for column in figure_columns(ranking) if column.key != left_out]


def _best_files(rows: Sequence[Row]) -> Sequence[Row]:
    best: dict[str, Row] = {}
    for row in rows:
        best.setdefault(row.offer.family, row)
    return list(best.values())


def _titles(columns: Sequence[Column]) -> _Cells:
    return [f"{column.title} " for column in columns]  # The space stands over the marks.


def _shared_cells(row: Row, columns: Sequence[Column]) -> _Cells:
    cells = [row.fit.word + ("*" if row.fit.basis == "measured" else "")]
    for column in columns:
        figure = column.figure(row)
        cells.append(column.cell(row) + (_MARKS[figure.basis] if figure else " "))
    return cells


def _quality_cell(row: Row) -> str:
    quality = row.quality
    if not quality:
        return ""
    mark = _MARKS[quality.basis]
    if row.offer.model.task == TRANSCRIBE:
        return "" if quality.wer is None else f"{quality.wer:.1%}{mark}"
    if quality.basis == "reference":
        return f"ref.{mark}"
    return "" if quality.kl_divergence is None else f"{quality.kl_divergence:.3f}{mark}"


def _print_rows(ranking: Ranking, rows: Sequence[Row], header: _Cells, cells: Sequence[_Cells]) -> None:
    """Prints the rows under a heading for each standing. The names give way where the table is too wide."""
    if not rows:
        return
    widths = [
        max(cell_len(printable(cell)) for cell in column) for column in zip(header, *cells, strict=True)
    ]
    without_name = len(_line(_RECOMMENDED, ["", *header[1:]], [0, *widths[1:]]))
    widths[0] = min(widths[0], max(_LEAST_NAME_WIDTH, _WIDTH - without_name))
    say()
    say(_line("  ", header, widths).rstrip())
    for _, pairs in groupby(zip(rows, cells, strict=True), key=lambda pair: pair[0].standing):
        group = list(pairs)
        say(standing_label(*(row for row, _ in group)))
        for row, own in group:
            say(_line(_RECOMMENDED if row is ranking.recommended else "  ", own, widths).rstrip())
    say()
    _say_wrapped(f"* is measured and ? is assumed. {_about_predictions(rows)}")


def _line(marker: str, cells: _Cells, widths: Sequence[int]) -> str:
    """Each figure ends in its mark or in a space, so one more space keeps the figures apart."""
    name, size, fit, *figures = cells
    name = _shortened(" ".join(printable(name).split()), widths[0])
    aligned = (figure.rjust(width) for figure, width in zip(figures, widths[3:], strict=True))
    return f"{marker}{name}  {size:>{widths[1]}}  {fit:{widths[2]}}  {' '.join(aligned)}"


def _shortened(name: str, width: int) -> str:
    """Cuts from the middle, since the end of a name is its quantization."""
    if cell_len(name) <= width:
        return set_cell_size(name, width)
    end = name[-(width // 2) :]
    while cell_len(end) > width // 2:
        end = end[1:]
    return f"{set_cell_size(name, width - cell_len(end) - 1)}…{end}"


def _about_predictions(rows: Sequence[Row]) -> str:
    speeds = [row.speeds for row in rows if row.fit.fits]
    calibrated = sum(one != "rough" for one in speeds)
    if not calibrated:
        return "The rest is predicted roughly, with no calibration."
    if calibrated == len(speeds):
        return "The rest is predicted from calibrations."
    return (
        f"The rest is predicted: from a calibration in {count_of(calibrated, 'row')}, and otherwise roughly."
    )


def _print_advice(ranking: Ranking, name: str = "", option: str = "") -> None:
    say()
    if name:
        _say_wrapped(f"Recommended: {name}")
    _say_wrapped(f"{ranking.reason} {ranking.caveat}")
    if option:
        say(f"Use it with: {option}")


def _say_wrapped(text: str) -> None:
    say(textwrap.fill(text, _WIDTH, break_on_hyphens=False))


def ranking_json(ranking: Ranking) -> dict[str, object]:
    return {
        "task": ranking.task,
        "service": ranking.service or None,
        "conditions": ranking.conditions,
        "reason": ranking.reason,
        "caveat": ranking.caveat or None,
        "candidates": [_row_json(row, is_recommended=row is ranking.recommended) for row in ranking.rows],
        "skipped": [{"name": skipped.reference, "reason": skipped.reason} for skipped in ranking.skipped],
    }


def _row_json(row: Row, *, is_recommended: bool) -> dict[str, object]:
    figures = {key: getattr(row, key) for key in _FIGURES}
    quality = row.quality
    quality_basis = quality and ("assumed" if quality.basis == "assumed" else "measured")
    qualities = {key: getattr(quality, key, None) for key in ("kl_divergence", "wer")}
    return {
        "model": row.offer.reference,
        "device": row.device,
        "power_mode": row.power_mode or None,
        "engine": row.engine,
        "quantization": row.offer.quantization,
        "size_bytes": row.offer.size_bytes,
        "fits": row.fit.fits,
        "tight": row.fit.tight,
        "verdict": row.fit.sentence,
        "meets_targets": row.standing == Standing.MEETS_TARGETS,
        "recommended": is_recommended,
        **{key: figure and round(figure.value, 3) for key, figure in figures.items()},
        **qualities,
        "speeds": row.speeds if row.fit.fits else None,
        "basis": {
            "fits": row.fit.basis,
            **{key: figure.basis for key, figure in figures.items() if figure},
            **{key: quality_basis for key, value in qualities.items() if value is not None},
        },
    }
