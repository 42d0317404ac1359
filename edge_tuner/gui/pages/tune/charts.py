"""The Tune page's two plots: candidates with their trade-off front, and latency against users."""

from collections.abc import Callable, Sequence

from PySide6.QtCore import Qt
from PySide6.QtGui import QColor

from edge_tuner.gui.shell.theme import colors
from edge_tuner.gui.widgets.building_blocks import ElidedLabel, as_tip, set_tip
from edge_tuner.gui.widgets.chart import ChartWidget, legend_entry, target_entries
from edge_tuner.schema.project.project import Project
from edge_tuner.schema.run.trials import CURRENT, Capacity, CapacityPoint, Figures, TuningRecord
from edge_tuner.schema.units import GIB
from edge_tuner.search.goals import holds, latency_name, latency_target_ms
from edge_tuner.search.tuner.findings import pareto_front, title_of
from edge_tuner.search.tuner.scores import Runs, goal_of, runs_of

# isort: split
import pyqtgraph as pg  # after PySide6, or it would choose PyQt6 where both are installed

Point = tuple[float, float]

_HEADROOM = 1.3  # over the set-ups that matter: an overloaded one would flatten them all


class _PointChart(ChartWidget):
    """A chart of a few points and lines, which is drawn anew each time and cannot be zoomed."""

    def __init__(self, suffix: str) -> None:
        self.title = ElidedLabel("title")
        super().__init__(self.title, suffix=suffix)
        self.plot.setMouseEnabled(x=False, y=False)
        self.plot.setLimits(minXRange=1e-4)

    def fit_height(self) -> None:
        """Keeps the range that `_frame` gave it, whatever its size."""

    def _add(self, item: pg.GraphicsObject) -> None:
        self.items.append(item)
        self.plot.addItem(item)

    def _clear(self) -> None:
        while self.items:
            self.plot.removeItem(self.items.pop())

    def _line(self, points: Sequence[Point], color: QColor | str, *, dashed: bool = False) -> None:
        style = Qt.PenStyle.DashLine if dashed else Qt.PenStyle.SolidLine
        pen = pg.mkPen(color, width=1.4, style=style)
        self._add(pg.PlotCurveItem([x for x, _ in points], [y for _, y in points], pen=pen, antialias=True))

    def _spots(
        self, points: Sequence[Point], color: QColor | str, size: int, symbol: str = "o"
    ) -> pg.ScatterPlotItem:
        across = [x for x, _ in points]
        up = [y for _, y in points]
        spots = pg.ScatterPlotItem(across, up, size=size, symbol=symbol, brush=color, pen=None)
        self._add(spots)
        return spots

    def _frame(self, left: float, right: float, top: float) -> None:
        self.plot.setXRange(max(0, left), right, padding=0)
        self.plot.setYRange(-0.06 * top, top, padding=0)


class CandidatesChart(_PointChart):
    def __init__(self) -> None:
        super().__init__(" GiB")
        self.plot.setAccessibleName("Candidates")
        set_tip(self.title, "A set-up is on the front if no other is better with as little memory.")

    def show_tuning(self, record: TuningRecord) -> None:
        theme = colors()
        shows_share = goal_of(record).higher_is_better
        figure, height_of = _plotted_figure(record)
        self.title.setText(f"{figure} against peak memory")

        def points(runs: Runs) -> list[Point]:
            heights = ((run.memory_bytes / GIB, height_of(run)) for run in runs if run)
            return [(across, up) for across, up in heights if up is not None]

        self._clear()
        predictions = [candidate.predicted for candidate in record.candidates]
        self._spots(points(predictions), theme.disabled, 5)
        eligible = points(_complete(predictions))
        front = [
            eligible[place] for place in pareto_front([(x, -y if shows_share else y) for x, y in eligible])
        ]
        self._line(front, theme.muted, dashed=True)
        in_view = front[-1:]
        losing = []
        for index in (CURRENT, *record.finalists):
            runs = runs_of(record, index)
            color, symbol = (theme.caution, "s") if index == CURRENT else (theme.link, "o")
            spots = self._spots(points(_complete(runs)), color, 10, symbol)
            spots.setToolTip(as_tip(title_of(record.candidates[index])))
            losing += points([run for run in runs if run and run.lost])
            in_view += points([*runs, record.candidates[index].predicted])
        self._spots(losing, theme.bad, 11, "x")
        across = [x for x, _ in in_view + front] or [1]
        top = _HEADROOM * max((y for _, y in in_view), default=0) or 1
        target_ms = latency_target_ms(record.project) if height_of is _wait_ms else 0
        target_in_view_ms = target_ms if target_ms < top else 0
        self.show_legend(
            [
                legend_entry("•", theme.disabled, "predicted"),
                legend_entry("╌", theme.muted, "front"),
                legend_entry("●", theme.link, "simulated" if record.simulated else "measured"),
                legend_entry("■", theme.caution, "current"),
                *([legend_entry("✕", theme.bad, "lost requests")] if losing else []),
                *target_entries(target_in_view_ms),
            ]
        )
        self.show_target(target_in_view_ms, "")
        self._frame(0.9 * min(across), 1.15 * max(across), top)


def _plotted_figure(record: TuningRecord) -> tuple[str, Callable[[Figures], float | None]]:
    """Returns the upright axis's title and figure. Energy has no predictions, so it waits for a trial."""
    if goal_of(record).higher_is_better:
        return "Within targets (%)", lambda run: 100 * run.attainment
    has_energy = any(trial.figures and trial.figures.joules_per_request for trial in record.trials)
    if record.project.search.goal == "energy" and has_energy:
        return "Mean energy of a request (J)", lambda run: run.joules_per_request
    return f"{latency_name(record.task)} (ms)", _wait_ms


def _wait_ms(run: Figures) -> float:
    return run.ttfb_p95_ms or 0


def _complete(runs: Runs) -> Runs:
    return [run for run in runs if run and not run.lost]


class CapacityChart(_PointChart):
    def __init__(self) -> None:
        super().__init__("")
        self.plot.setAccessibleName("Capacity")
        self.plot.getAxis("bottom").least_step = 1

    def show_capacity(self, found: Capacity, project: Project) -> None:
        def points(among: Sequence[CapacityPoint]) -> list[Point]:
            return [(point.users, point.figures.ttfb_p95_ms or 0) for point in among]

        self.title.setText(f"{latency_name(found.task)} (ms) against users at once")
        target_ms = latency_target_ms(project)
        theme = colors()
        self._clear()
        self._line(points(found.predicted), theme.muted, dashed=True)
        self._line(points(found.measured), theme.link)
        self._spots(points([point for point in found.measured if holds(point.figures)]), theme.link, 10)
        self._spots(
            points([point for point in found.measured if not holds(point.figures)]), theme.bad, 11, "x"
        )
        real = (
            [legend_entry("●", theme.link, "within targets"), legend_entry("✕", theme.bad, "not")]
            if found.measured
            else []
        )
        self.show_legend([legend_entry("╌", theme.muted, "predicted"), *real, *target_entries(target_ms)])
        self.show_target(target_ms, "")
        every = points((*found.predicted, *found.measured))
        top = 1.15 * max(target_ms, 1, *(y for _, y in every))
        self._frame(0.5, max((x for x, _ in every), default=1) + 0.5, top)
