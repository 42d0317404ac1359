"""Paints a turn of a pipeline as a waterfall: a lane for each service, from the end of the user's speech."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from PySide6.QtCore import QLineF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen

from edge_tuner.gui.shell.theme import colors, sized_font
from edge_tuner.gui.widgets.chart import legend_entry
from edge_tuner.gui.widgets.ticks import round_step
from edge_tuner.results.summaries.turns import MORE_AUDIO, QUEUE, REST_OF_REPLY, waiting_phases, waterfall
from edge_tuner.schema.project.project import Project
from edge_tuner.schema.run.records import RequestRecord
from edge_tuner.schema.units import format_ms

_ROOM_AFTER_WAIT = 1.2
_MOST_TICKS = 7
_MARGIN_PX = 6
_AFTER_THE_WAIT = 0.35  # the strength of a service's colour


class Waterfall(NamedTuple):
    """The lanes and the time axis that several turns share, so that their bars can be compared."""

    project: Project
    span_s: float
    step_s: float  # between ticks

    @classmethod
    def around(cls, project: Project, turns: Iterable[RequestRecord], now_s: float) -> "Waterfall":
        """Leaves room for the target and the longest wait. What a turn does long after that is cut off."""
        waits_s = (phase.end_s - turn.arrival_s for turn in turns for phase in waiting_phases(turn, now_s))
        span_s = _ROOM_AFTER_WAIT * max(project.targets.voice_to_voice_ms / 1000, *waits_s, 0.1)
        step_s = round_step(span_s / _MOST_TICKS)
        least_growth_s = step_s / 4  # so that the axis does not creep
        return cls(project, math.ceil(span_s / least_growth_s) * least_growth_s, step_s)

    def paint_axis(self, painter: QPainter, area: QRectF) -> None:
        """Labels the ticks and the target. A tick gives way to the target's label."""
        theme = colors()
        painter.setFont(sized_font(11))
        taken = QRectF()
        if target_ms := self.project.targets.voice_to_voice_ms:
            text = f"target {format_ms(target_ms)}"
            taken = _label_box(painter, area, self._x(area, target_ms / 1000), text)
            painter.setPen(theme.bad)
            painter.drawText(taken, Qt.AlignmentFlag.AlignCenter, text)
        painter.setPen(theme.muted)
        for at_s in self._ticks():
            text = f"{at_s:,.6g} s"
            box = _label_box(painter, area, self._x(area, at_s), text)
            if not box.intersects(taken):
                painter.drawText(box, Qt.AlignmentFlag.AlignCenter, text)

    def paint_turn(self, painter: QPainter, area: QRectF, turn: RequestRecord, now_s: float) -> None:
        """The wait is in full colour, and ends at an upright stroke. The work after it is pale."""
        theme = colors()
        for at_s in self._ticks():
            self._paint_upright(painter, area, at_s, QPen(QColor(theme.border)))
        lanes = area.adjusted(0, 4, 0, -3)
        lane_px = lanes.height() / len(self.project.pipeline)
        for phase in waterfall(turn, now_s):
            if phase.service not in self.project.pipeline:  # The pipeline's own time shows as a gap.
                continue
            if phase.start_s - turn.arrival_s >= self.span_s:
                continue
            left, right = (self._x(area, at_s - turn.arrival_s) for at_s in (phase.start_s, phase.end_s))
            top = lanes.top() + lane_px * self.project.pipeline.index(phase.service)
            bar = QRectF(left, top, max(1, right - left - 1), lane_px - 1)
            painter.fillRect(bar.toRect(), _color_of(self.project, phase.service, phase.name))
        if target_ms := self.project.targets.voice_to_voice_ms:
            self._paint_upright(
                painter, area, target_ms / 1000, QPen(QColor(theme.bad), 1, Qt.PenStyle.DashLine)
            )
        if turn.ttfb_ms is not None:
            self._paint_upright(painter, lanes, turn.ttfb_ms / 1000, QPen(QColor(theme.text), 2))

    def _ticks(self) -> list[float]:
        return [step * self.step_s for step in range(math.ceil(self.span_s / self.step_s))]

    def _x(self, area: QRectF, at_s: float) -> float:
        share = min(1, at_s / self.span_s)
        return area.left() + _MARGIN_PX + share * (area.width() - 2 * _MARGIN_PX)

    def _paint_upright(self, painter: QPainter, area: QRectF, at_s: float, pen: QPen) -> None:
        x = round(self._x(area, at_s))
        painter.setPen(pen)
        painter.drawLine(QLineF(x, area.top(), x, area.bottom()))


def parts_as_legend(project: Project, turn: RequestRecord, now_s: float) -> str:
    """Returns markup that gives each part of a turn's wait in its colour."""
    return "&nbsp;&nbsp; ".join(
        legend_entry(
            "■",
            _color_of(project, phase.service, phase.name).name(),
            f"{phase.name} {format_ms(phase.length_ms)}",
        ).replace("> ", ">&nbsp;")
        for phase in waiting_phases(turn, now_s)
        if phase.service in project.pipeline and (phase.name != QUEUE or phase.length_ms >= 1)
    )


def _color_of(project: Project, service: str, phase: str) -> QColor:
    if phase == QUEUE:
        return QColor(colors().muted)
    strength = _AFTER_THE_WAIT if phase in (REST_OF_REPLY, MORE_AUDIO) else 1
    return colors().engine(list(project.services).index(service), strength)


def _label_box(painter: QPainter, area: QRectF, middle: float, text: str) -> QRectF:
    width = painter.fontMetrics().horizontalAdvance(text) + 6
    left = min(max(area.left(), middle - width / 2), area.right() - width)
    return QRectF(left, area.top(), width, area.height())
