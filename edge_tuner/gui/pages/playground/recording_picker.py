"""The button with which the Playground is given a recording in place of a typed text."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QPushButton

from edge_tuner.app.runs.playground.prompts import read_recording
from edge_tuner.gui.dialogs import questions
from edge_tuner.gui.state.background import Background
from edge_tuner.gui.widgets.building_blocks import set_tip
from edge_tuner.schema.run.audio import Recording
from edge_tuner.workloads.recordings.decoding import AUDIO_SUFFIXES

_FILES = f"Audio ({' '.join(f'*{suffix}' for suffix in AUDIO_SUFFIXES)});;All files (*)"
_TEXT = "Send a recording…"


class RecordingPicker(QPushButton):
    """Reads the chosen file in the background. `recording` is None until one has been read."""

    failed = Signal(str)
    chosen = Signal()

    def __init__(self) -> None:
        super().__init__(_TEXT)
        self.recording: Recording | None = None
        self.name = ""
        self._background = Background(self)
        set_tip(self, "WAV, FLAC, MP3, Ogg, or a phone's M4A.")
        self.clicked.connect(self._choose)

    def _choose(self) -> None:
        if path := questions.choose_file(self, "Choose a recording", _FILES):
            self.setText("Reading it…")
            self._background.start(
                "recording", partial(read_recording, path), partial(self._take, path), self._fail
            )

    def _take(self, path: Path, recording: Recording) -> None:
        self.recording = recording
        self.name = path.name
        self.setText(_TEXT)
        self.chosen.emit()

    def _fail(self, problem: str) -> None:
        self.setText(_TEXT)
        self.failed.emit(problem)
