"""A spoken reply: its waveform, and the buttons that play and save it."""

import io
import wave
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QLineF
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from edge_tuner.gui.shell.theme import colors
from edge_tuner.gui.state.player import Player
from edge_tuner.gui.widgets.building_blocks import button, row

_HEIGHT = 36
_PLAY_WIDTH = 60  # the same for Play and Stop


class Waveform(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.levels: NDArray[np.int16] = np.zeros(0, np.int16)
        self._color = 0
        self.setFixedHeight(_HEIGHT)

    def show_audio(self, wav: bytes, color: int) -> None:
        with wave.open(io.BytesIO(wav)) as reader:
            self.levels = np.frombuffer(reader.readframes(reader.getnframes()), "<i2")
        self._color = color
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        if not len(self.levels):
            return
        starts = np.linspace(0, len(self.levels), self.width(), endpoint=False).astype(int)
        lows = np.minimum.reduceat(self.levels, starts) / 32768
        highs = np.maximum.reduceat(self.levels, starts) / 32768
        middle = self.height() / 2
        scale = middle / max(0.1, -lows.min(), highs.max())
        spans = zip(middle - scale * lows, middle - scale * highs, strict=True)
        with QPainter(self) as painter:
            painter.setPen(colors().engine(self._color))
            painter.drawLines([QLineF(x, low, x, high) for x, (low, high) in enumerate(spans)])


class SpokenReply(QWidget):
    """It is hidden until it has audio. Its Play button says Stop while that is being played."""

    def __init__(self, player: Player, on_save: Callable[[bytes], object]) -> None:
        super().__init__()
        self.wav = b""
        self._player = player
        self.play = button("Play", "Play this reply through the system's speakers.", self._play_or_stop)
        self.play.setFixedWidth(_PLAY_WIDTH)
        self.waveform = Waveform()
        self.save = button("Save as WAV…", "Save this reply's audio.", lambda: on_save(self.wav), "quiet")
        layout = row(self.play, self.waveform, self.save, spacing=10)
        layout.setStretch(1, 1)
        self.setLayout(layout)
        player.changed.connect(self._refresh)
        self.hide()

    def show_audio(self, wav: bytes, color: int) -> None:
        self.wav = wav
        self.waveform.show_audio(wav, color)
        self.show()

    def _play_or_stop(self) -> None:
        if self._player.playing is self:
            self._player.stop()
        else:
            self._player.play(self, self.wav)

    def _refresh(self) -> None:
        self.play.setText("Stop" if self._player.playing is self else "Play")
