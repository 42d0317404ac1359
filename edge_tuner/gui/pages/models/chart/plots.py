"""What the chart shows of a ranking. In every plot, better is up and to the right."""

from collections.abc import Mapping

from edge_tuner.app.models.ranking.rows import Row, Standing
from edge_tuner.gui.pages.models.chart.scatter import Dot, Plot
from edge_tuner.quality.wording import quality_cell
from edge_tuner.schema.plan.model import CHAT, SPEAK
from edge_tuner.schema.units import GIB, format_bytes

_SPEED_TITLES = {CHAT: "tokens a second for one user →", SPEAK: "times as fast as speech →"}
_OTHER_SPEED_TITLE = "1 ÷ the wait in seconds: faster →"
_NONE_FITS = "Nothing here fits, so there is no speed to draw."
_BILLION = 1e9


def quality_plot(rows: Mapping[str, Row], selected: Row, task: str) -> Plot:
    """Draws the files of the selected model alone, since a KL divergence compares no two models.

    Word error rates do compare models, so all that have one are drawn.
    """
    drawn = {key: row for key, row in rows.items() if row.quality and _speed(row)}
    rated = {key: row for key, row in drawn.items() if row.quality and row.quality.wer is not None}
    files = {key: row for key, row in drawn.items() if row.offer.family == selected.offer.family}
    dots = []
    for key, row in (rated or files).items():
        assert row.quality
        loss = 100 * (row.quality.wer or 0) if rated else row.quality.kl_divergence or 0
        basis = "assumed" if row.quality.basis == "assumed" else "measured"
        label = row.offer.title if rated else row.offer.quantization or "original"
        tip = f"{row.offer.label}\nQuality loss: {quality_cell(row.quality)}, {basis}"
        dots.append(Dot(key, _speed(row), loss, label, tip, basis, _tone(row)))
    title = selected.offer.title
    any_fits = any(row.fit.fits for row in rows.values() if row.offer.family == selected.offer.family)
    return Plot(
        sorted(dots, key=lambda dot: dot.y),
        _SPEED_TITLES.get(task, _OTHER_SPEED_TITLE),
        "↑ fewer word errors, in %" if rated else f"↑ less loss (KL), within {title}",
        is_loss=True,
        is_joined=not rated,
        emptiness=f"The quality of {title} is not known." if any_fits else f"No file of {title} fits.",
    )


def size_plot(rows: Mapping[str, Row], task: str) -> Plot:
    """Sets models against each other by their parameters, or by their files where those are not counted."""
    drawn = {key: row for key, row in rows.items() if _speed(row) and row.offer.size_bytes}
    are_counted = all(row.offer.model.parameters for row in drawn.values())
    dots = [
        Dot(
            key,
            _speed(row),
            row.offer.model.parameters / _BILLION if are_counted else row.offer.size_bytes / GIB,
            row.offer.title,
            f"{row.offer.label}\n{format_bytes(row.offer.size_bytes)}",
            _speed_basis(row),
            _tone(row),
        )
        for key, row in drawn.items()
    ]
    y_title = "↑ billions of parameters" if are_counted else "↑ GiB of weights"
    return Plot(dots, _SPEED_TITLES.get(task, _OTHER_SPEED_TITLE), y_title, emptiness=_NONE_FITS)


def device_plot(rows: Mapping[str, Row], task: str) -> Plot:
    dots = [
        Dot(
            key,
            _speed(row),
            row.memory_bytes / GIB,
            row.device_title,
            row.device_title,
            _speed_basis(row),
            _tone(row),
        )
        for key, row in rows.items()
        if _speed(row) and row.memory_bytes
    ]
    return Plot(dots, _SPEED_TITLES.get(task, _OTHER_SPEED_TITLE), "↑ GiB of memory", emptiness=_NONE_FITS)


def _speed(row: Row) -> float:
    """Returns 0 for a row without one."""
    if row.tokens_per_s:
        return row.tokens_per_s.value
    if row.rtf and row.rtf.value:
        return 1 / row.rtf.value
    is_waited_for = row.offer.model.task not in _SPEED_TITLES
    return 1000 / row.ttfb_ms.value if is_waited_for and row.ttfb_ms and row.ttfb_ms.value else 0


def _speed_basis(row: Row) -> str:
    figure = row.tokens_per_s or row.rtf or row.ttfb_ms
    return figure.basis if figure else "assumed"


def _tone(row: Row) -> str:
    return {Standing.MEETS_TARGETS: "good", Standing.MISSES_TARGETS: "caution"}.get(row.standing, "muted")
