"""The physical cores by speed tier and the GPUs, coloured by the engines or the services that have each."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import (
    QColor,
    QFontMetrics,
    QKeyEvent,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QPen,
    QResizeEvent,
)
from PySide6.QtWidgets import QWidget

from edge_tuner.app.device.facts import tier_title
from edge_tuner.app.project.gpu_uses import GpuUse
from edge_tuner.app.project.services.setup import ServicesSetup
from edge_tuner.gui.shell.theme import ON_ENGINE, colors, sized_font
from edge_tuner.planning.cores import Tier, usable_tiers
from edge_tuner.schema.plan.device import DeviceProfile
from edge_tuner.schema.plan.plan import Plan
from edge_tuner.schema.units import format_cpus

_SPACE = 4
_TIER_SPACE = 14
_CAPTION_HEIGHT = 20
_LARGE_TILE = (60, 40)
_SMALL_TILE = (30, 20)
_GPU_TILE = (92, 40)
_WIDEST_GPU_NAME = 220


class CoreUse(NamedTuple):
    """What a CPU is given to: a stage of an engine, or a service."""

    color: int
    stage: int
    name: str


def _paint_stripes(painter: QPainter, tile: QRectF, uses: list[CoreUse]) -> None:
    """Fills a tile with a stripe for each engine or service that runs on it."""
    first_uses = {use.color: use for use in reversed(uses)}
    width = tile.width() / len(first_uses)
    painter.save()
    painter.setPen(Qt.PenStyle.NoPen)
    for index, (color, use) in enumerate(sorted(first_uses.items())):
        painter.setClipRect(
            QRectF(tile.left() + index * width, tile.top(), width, tile.height()).toAlignedRect()
        )
        painter.setBrush(colors().engine(color, 0.68 if use.stage else 1))
        painter.drawRoundedRect(tile, 4, 4)
    painter.restore()


def _paint_tile(painter: QPainter, box: QRectF, uses: list[CoreUse], *, focused: bool = False) -> None:
    """Paints a core's or a GPU's tile, and leaves the painter with the pen for its text."""
    theme = colors()
    tile = box.adjusted(0.5, 0.5, -0.5, -0.5)
    if uses:
        _paint_stripes(painter, tile, uses)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(Qt.BrushStyle.NoBrush)
    else:
        painter.setPen(QColor(theme.outline))
        painter.setBrush(QColor(theme.field))
    if focused:
        painter.setPen(QPen(QColor(theme.text), 2))
    painter.drawRoundedRect(tile, 4, 4)
    painter.setPen(ON_ENGINE if uses else theme.muted)


class CoreMap(QWidget):
    """Draws a tile for each physical core and each GPU. The Plan page lets the user toggle the cores."""

    def __init__(self, on_toggle: Callable[[int], object] | None = None) -> None:
        """Without `on_toggle`, the map shows only the topology, as on the Device page."""
        super().__init__()
        self.uses: dict[int, list[CoreUse]] = {}  # by CPU
        self.tiles: dict[tuple[int, ...], QRectF] = {}  # by the core's CPUs
        self.gpus: Sequence[GpuUse] = ()
        self.gpu_tiles: list[QRectF] = []
        self._on_toggle = on_toggle
        self._tiers: list[Tier] = []
        self._captions: list[tuple[str, QRectF]] = []
        self._cursor = 0
        self.setAccessibleName("Cores")
        if on_toggle:
            self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
            self.setCursor(Qt.CursorShape.PointingHandCursor)

    def show_plan(self, plan: Plan) -> None:
        uses: dict[int, list[CoreUse]] = {}
        for engine in plan.engines if self._on_toggle else ():
            for index, stage in enumerate(engine.stages):
                name = (
                    plan.model.stage_names[index] if len(plan.model.stages) > 1 else f"engine {engine.index}"
                )
                for cpu in stage.cpus:
                    uses.setdefault(cpu, []).append(CoreUse(engine.index, index, name))
        self._show(plan.device, uses)

    def show_services(self, services: ServicesSetup) -> None:
        uses: dict[int, list[CoreUse]] = {}
        for color, (name, setup) in enumerate(services.services.items()):
            engines = () if setup.attached else setup.plan.engines
            for cpu in {cpu for engine in engines for cpu in engine.cpus}:
                uses.setdefault(cpu, []).append(CoreUse(color, 0, name))
        self._show(services.device, uses)

    def show_gpus(self, gpus: Sequence[GpuUse]) -> None:
        if gpus != self.gpus:
            self.gpus = gpus
            self._arrange()
            self.update()

    def _show(self, device: DeviceProfile, uses: dict[int, list[CoreUse]]) -> None:
        before = self.uses
        self.uses = uses
        if (tiers := usable_tiers(device)) != self._tiers:
            self._tiers = tiers
            self._cursor = 0
            self._arrange()
            self.update()
        for core, box in self.tiles.items():
            if any(before.get(cpu) != self.uses.get(cpu) for cpu in core):
                self.update(box.toAlignedRect().adjusted(-1, -1, 1, 1))

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._arrange()

    def _arrange(self) -> None:
        self.tiles = {}
        self._captions = []
        width, height = _LARGE_TILE if sum(len(tier.cores) for tier in self._tiers) <= 24 else _SMALL_TILE
        caption_width = QFontMetrics(sized_font(11)).horizontalAdvance
        per_row = max(1, (self.width() + _SPACE) // (width + _SPACE))
        x = y = bottom = 0
        for tier in self._tiers:
            title = tier_title(tier.cluster)
            # A tier too wide for one row is drawn small, as are the slow cores of a hybrid chip.
            small = len(tier.cores) > per_row and tier is not self._tiers[0]
            tile_width, tile_height = _SMALL_TILE if small else (width, height)
            columns = min(len(tier.cores), max(1, (self.width() + _SPACE) // (tile_width + _SPACE)))
            span = max(columns * (tile_width + _SPACE) - _SPACE, caption_width(title) + 2)
            if x and x + span > self.width():
                x = 0
                y = bottom + _SPACE
            for index, core in enumerate(tier.cores):
                top = y + index // columns * (tile_height + _SPACE)
                self.tiles[core] = QRectF(
                    x + index % columns * (tile_width + _SPACE), top, tile_width, tile_height
                )
            self._captions.append((title, QRectF(x, top + tile_height, span, _CAPTION_HEIGHT)))
            x = x + span + _TIER_SPACE
            bottom = max(bottom, top + tile_height + _CAPTION_HEIGHT)
        if not self._tiers:
            self._captions.append(
                ("This profile lists no CPUs.", QRectF(0, 0, self.width(), _CAPTION_HEIGHT))
            )
            y = bottom = _CAPTION_HEIGHT
        self.setFixedHeight(self._arrange_gpus(x, y, bottom))

    def _arrange_gpus(self, x: int, y: int, bottom: int) -> int:
        """Puts the GPUs after the last tier, which ends at `x`, and returns the height of the whole map."""
        self.gpu_tiles = []
        width, height = _GPU_TILE
        metrics = QFontMetrics(sized_font(11))
        for gpu in self.gpus:
            if x and x + width > self.width():
                x = 0
                y = bottom + _SPACE
            name = metrics.elidedText(
                gpu.name, Qt.TextElideMode.ElideLeft, min(_WIDEST_GPU_NAME, self.width() - x)
            )
            span = max(width, metrics.horizontalAdvance(name) + 2)
            self.gpu_tiles.append(QRectF(x, y, width, height))
            self._captions.append((name, QRectF(x, y + height, span, _CAPTION_HEIGHT)))
            x += span + _TIER_SPACE
            bottom = max(bottom, y + height + _CAPTION_HEIGHT)
        return bottom

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setFont(sized_font(11))
            for index, (core, box) in enumerate(self.tiles.items()):
                if event.region().intersects(box.toAlignedRect()):
                    self._paint_core(painter, core, box, focused=self.hasFocus() and index == self._cursor)
            for gpu, box in zip(self.gpus, self.gpu_tiles, strict=True):
                _paint_tile(painter, box, [CoreUse(user, 0, gpu.load) for user in gpu.users])
                load = painter.fontMetrics().elidedText(
                    gpu.load, Qt.TextElideMode.ElideRight, int(box.width()) - 4
                )
                painter.drawText(box, Qt.AlignmentFlag.AlignCenter, f"{gpu.title}\n{load}".strip())
            painter.setPen(colors().muted)
            for text, box in self._captions:
                painter.drawText(box, Qt.AlignmentFlag.AlignVCenter, text)

    def _paint_core(self, painter: QPainter, core: tuple[int, ...], box: QRectF, *, focused: bool) -> None:
        busy = [cpu for cpu in core if cpu in self.uses]
        uses = [use for cpu in busy for use in self.uses[cpu]]
        _paint_tile(painter, box, uses, focused=focused)
        if box.height() == _SMALL_TILE[1]:
            text = str(core[0])
        elif uses:
            name = uses[0].name if len(set(uses)) == 1 else "shared"
            name = painter.fontMetrics().elidedText(name, Qt.TextElideMode.ElideRight, int(box.width()) - 4)
            text = f"{name}\ncpu {format_cpus(busy)}"
        else:
            text = f"cpu {format_cpus(core)}" if len(core) == 1 else f"cpu\n{format_cpus(core)}"
        painter.drawText(box, Qt.AlignmentFlag.AlignCenter, text)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        for core, box in self.tiles.items():
            if (
                self._on_toggle
                and event.button() == Qt.MouseButton.LeftButton
                and box.contains(event.position())
            ):
                self._on_toggle(core[0])
                return

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if self.tiles and event.key() in (Qt.Key.Key_Left, Qt.Key.Key_Right):
            self._cursor = (self._cursor + (1 if event.key() == Qt.Key.Key_Right else -1)) % len(self.tiles)
            self.update()
        elif self.tiles and self._on_toggle and event.key() in (Qt.Key.Key_Space, Qt.Key.Key_Return):
            self._on_toggle(list(self.tiles)[self._cursor][0])
        else:
            super().keyPressEvent(event)
