"""Checks running devices against an export, as `edge-tuner verify` does."""

from functools import partial
from pathlib import Path
from threading import Event

from PySide6.QtGui import QKeySequence, QShortcut
from PySide6.QtWidgets import QApplication, QDialog, QProgressBar, QWidget

from edge_tuner.app.deploying.verifying import read_standard, save_verification, verify_devices
from edge_tuner.gui.dialogs import questions
from edge_tuner.gui.dialogs.shipping.check_form import CheckForm
from edge_tuner.gui.dialogs.shipping.verdicts import VerdictsCard
from edge_tuner.gui.state.background import Background
from edge_tuner.gui.state.runner import Runner
from edge_tuner.gui.widgets.building_blocks import GAP, button, column, row
from edge_tuner.gui.widgets.clamped_label import ClampedLabel
from edge_tuner.gui.widgets.disabling import enable_unless
from edge_tuner.results.verifying.standard import Standard
from edge_tuner.results.verifying.verdict import DeviceVerdict, Verification
from edge_tuner.results.verifying.wording import conclusion, verification_json
from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.schema.units import count_of
from edge_tuner.storage.files.document import to_json

_CHECKING = "checking"
_AT_WORK = "Wait for the check to end, or cancel it."


class CheckDialog(QDialog):
    """`ExportCommands` makes it once, so that the last table is still there when it is opened again.

    The replays run in a child process, which painting cannot delay. Closing the dialog ends that process.
    """

    def __init__(self, parent: QWidget, runner: Runner) -> None:
        super().__init__(parent)
        self.setWindowTitle("Check devices")
        self.verification: Verification | None = None
        self._runner = runner
        self._background = Background(self)
        self._cancelled = Event()
        self.form = CheckForm()
        self.verdicts = VerdictsCard()
        self.status = ClampedLabel(2, "")
        self.bar = QProgressBar()
        self.copy = button("Copy as JSON", "Copy every device's figures and reasons.", self._copy, "large")
        self.save = button("Save as JSON…", "Save every device's figures and reasons.", self._save, "large")
        self.cancel = button("Close", "", self._cancel_or_close, "large")
        self.check = button(
            "Check", "Replay the workload on every device (Ctrl+Return).", self._check, "primary"
        )
        self._lay_out()
        QShortcut(QKeySequence("Ctrl+Return"), self, self.check.click)
        self.form.changed.connect(self._refresh)
        runner.changed.connect(self._refresh)

    @property
    def is_checking(self) -> bool:
        return self._background.busy(_CHECKING)

    def open(self) -> None:
        self.form.show_remembered_folder()
        self._refresh()
        super().open()
        self.form.focus_first_gap()

    def done(self, result: int) -> None:
        """Ends the check that is going on. The devices that have been judged stay in the table."""
        self._cancelled.set()
        super().done(result)

    def _lay_out(self) -> None:
        self.bar.setTextVisible(False)
        self.bar.setAccessibleName("Progress")
        keeping_its_room = self.bar.sizePolicy()
        keeping_its_room.setRetainSizeWhenHidden(True)
        self.bar.setSizePolicy(keeping_its_room)
        for other in (self.copy, self.save, self.cancel):
            other.setAutoDefault(False)
        self.check.setDefault(True)
        for control in (self.cancel, self.check):
            control.setMinimumWidth(88)
        body = row(self.form, self.verdicts, spacing=GAP)
        foot = row(column(self.status, self.bar, spacing=2), self.copy, self.save, self.cancel, self.check)
        foot.setStretch(0, 1)
        foot.insertSpacing(1, GAP)
        layout = column(body, foot)
        layout.setContentsMargins(GAP, GAP, GAP, GAP)
        self.setLayout(layout)
        self.resize(1240, 620)

    def _refresh(self) -> None:
        at_work = _AT_WORK if self.is_checking else ""
        # A replay of the window's own would skew the check, and be skewed. Its gateway can be checked.
        why_busy = "" if self._runner.can_be_asked else self._runner.why_busy
        enable_unless(self.form, at_work)
        enable_unless(self.check, at_work or self.form.why_incomplete or why_busy)
        for control in (self.copy, self.save):
            enable_unless(control, at_work or ("" if self.verification else "Check some devices first."))
        self.copy.setText("Copy as JSON")
        self.cancel.setText("Cancel" if at_work else "Close")
        self.bar.setVisible(self.is_checking)

    def _check(self) -> None:
        form = self.form
        assert form.standard
        form.remember()
        self.verification = None
        self._cancelled = Event()
        self.verdicts.begin(form.standard, form.endpoints)
        self.verdicts.table.setFocus()  # or it would pass to Cancel, where a stray Space ends the check
        work = partial(self._verify, form.standard.deployment.folder, form.endpoints, form.key_path)
        self._background.start(_CHECKING, work, self._conclude, self._fail)
        self._show_progress(0, 0)
        self._refresh()

    def _verify(self, folder: Path, endpoints: list[str], key_file: str) -> Verification:
        """Runs off the GUI thread. It reads the folder again, whose targets may have been edited."""
        post = self._background.post
        standard = read_standard(folder)
        post(partial(self._show_standard, standard))
        return verify_devices(
            standard,
            endpoints,
            key_file=key_file,
            on_device=lambda verdict: post(partial(self._show_verdict, verdict)),
            on_progress=lambda done, total: post(partial(self._show_progress, done, total)),
            cancelled=self._cancelled.is_set,
        )

    def _show_standard(self, standard: Standard) -> None:
        self.form.show_standard(standard)
        self.verdicts.begin(standard, self.form.endpoints)

    def _show_verdict(self, verdict: DeviceVerdict) -> None:
        self.verdicts.add_verdict(verdict)
        self._show_progress(self.bar.value(), self.bar.maximum())

    def _show_progress(self, done: int, total: int) -> None:
        self.bar.setRange(0, total)
        self.bar.setValue(done)
        if not self._cancelled.is_set():
            devices = count_of(len(self.form.endpoints), "device")
            self.status.show_text(f"Checking {devices} side by side. Finished: {len(self.verdicts.judged)}.")

    def _conclude(self, verification: Verification) -> None:
        self.verification = verification
        has_failure = not all(device.passed for device in verification.devices)
        tone = "bad" if has_failure else "caution" if verification.stopped else "good"
        self._end(conclusion(verification), tone)

    def _fail(self, problem: str) -> None:
        self._end(problem, "bad")

    def _end(self, text: str, tone: str) -> None:
        self.verdicts.end()
        self.status.show_text(text, tone)
        self._refresh()

    def _cancel_or_close(self) -> None:
        if self.is_checking:
            self._cancelled.set()
            self.status.show_text("Cancelling…")
        else:
            self.reject()

    def _copy(self) -> None:
        assert self.verification
        QApplication.clipboard().setText(to_json(verification_json(self.verification)).decode())
        self.copy.setText("Copied")

    def _save(self) -> None:
        assert self.verification
        if path := questions.choose_new_file(self, "Save the check", Path("devices.json")):
            try:
                save_verification(self.verification, path)
            except EdgeTunerError as error:
                self.status.show_text(str(error), "bad")
            else:
                self.status.show_text(f"Wrote {path}")
