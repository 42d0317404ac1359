"""Starts a measurement of quality as a job of the worker, and follows it."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from edge_tuner.app.models.quality.measuring import quality_order, reference_among, why_not_measured
from edge_tuner.app.project.services.setup import AnySetup
from edge_tuner.app.project.setup import Setup
from edge_tuner.app.tuning.searches import PREPARING, SearchProgress
from edge_tuner.gui.state.runner import Runner
from edge_tuner.schema.models.offer import ModelOffer
from edge_tuner.schema.search_messages import QUALITY, SearchStatus


def reference_for(offer: ModelOffer, offers: Sequence[ModelOffer]) -> ModelOffer | None:
    """Returns the file on the device that this one would be measured against."""
    here = [other for other in offers if other.on_device and other.family == offer.family]
    model = reference_among(offer.model, [other.model for other in here])
    return next((other for other in here if other.model is model), None)


class QualityMeasurer(QObject):
    """The Models page makes it. A measurement that another window began is shown like its own."""

    changed = Signal()
    ended = Signal(str)  # with the error, if there was one

    def __init__(self, runner: Runner, parent: QObject) -> None:
        super().__init__(parent)
        self.status: SearchStatus | None = None  # None while nothing is being measured
        self._runner = runner
        runner.changed.connect(self._follow_runner)
        runner.searched.connect(self._show_job)
        if runner.search and not runner.search.ended:  # The page is made on first use.
            self._show_job(runner.search)

    def why_not(self, setup: Setup, offer: ModelOffer, reference: ModelOffer | None) -> str:
        """Returns why the file cannot be measured now, or nothing if it can."""
        if setup.resolved.other_device:
            return "To measure, choose a machine as the device. The result then holds on every device."
        if not offer.on_device:
            return "To measure this file, download it first."
        if reason := why_not_measured(setup.host, offer.model, reference.model if reference else None):
            return reason
        is_busy = self._runner.running or self._runner.found
        return "The machine is busy with another job. Wait for it, or stop it." if is_busy else ""

    def measure(
        self, setup: AnySetup, offer: ModelOffer, reference: ModelOffer | None, sample: Path | None
    ) -> None:
        against = reference.reference if reference else ""
        order_for = partial(quality_order, models=[offer.reference], reference=against, sample=sample)
        self._runner.prepare_job(setup, order_for)
        if self._runner.preparing:
            self._show_status(PREPARING)

    def cancel(self) -> None:
        self._runner.stop()

    def _follow_runner(self) -> None:
        """A job that was stopped or refused while it was being prepared has no end of its own."""
        if self.status and not self._runner.running:
            self._end("")
        else:
            self.changed.emit()

    def _show_job(self, job: SearchProgress) -> None:
        if job.kind != QUALITY:
            return
        if job.ended:
            self._end(str(job.error or ""))
        else:
            self._show_status(job.status)

    def _show_status(self, status: SearchStatus) -> None:
        self.status = status
        self.changed.emit()

    def _end(self, error: str) -> None:
        self.status = None
        self.ended.emit(error)
        self.changed.emit()
