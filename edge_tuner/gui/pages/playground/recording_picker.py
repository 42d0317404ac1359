"""The control with which the Playground is given a recording in place of a typed text."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from edge_tuner.app.runs.playground.prompts import read_recording
from edge_tuner.gui.dialogs import questions
from edge_tuner.gui.state.background import Background
from edge_tuner.gui.widgets.building_blocks import ElidedLabel, button, row
from edge_tuner.schema.run.audio import Recording
from edge_tuner.workloads.recordings.decoding import AUDIO_SUFFIXES

_FILES = f"Audio ({' '.join(f'*{suffix}' for suffix in AUDIO_SUFFIXES)});;All files (*)"
_INVITATION = "Choose a recording of speech, and press Send."


class RecordingPicker(QWidget):
    """Reads the chosen file in the background. `recording` is None until one has been read."""

    failed = Signal(str)
    chosen = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.recording: Recording | None = None
        self.name = ""
        self._background = Background(self)
        self.choose = button("Choose a recording…", "WAV, FLAC, MP3, Ogg, or a phone's M4A.", self._choose)
        self.description = ElidedLabel("muted")
        self.description.setText(_INVITATION)
        layout = row(self.choose, self.description)
        layout.setStretch(1, 1)
        self.setLayout(layout)

    def _choose(self) -> None:
        if path := questions.choose_file(self, "Choose a recording", _FILES):
            self.recording = None
            self.description.setText(f"Reading {path.name}…")
            self._background.start(
                "recording", partial(read_recording, path), partial(self._take, path), self._fail
            )

    def _take(self, path: Path, recording: Recording) -> None:
        self.recording = recording
        self.name = path.name
        self.description.setText(f"{path.name}, {recording.duration_s:.1f} s")
        self.chosen.emit()

    def _fail(self, problem: str) -> None:
        self.description.setText(_INVITATION)
        self.failed.emit(problem)
