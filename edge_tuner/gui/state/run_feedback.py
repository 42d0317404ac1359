"""Passes what runs find out to the document, and notes their starts and ends in the log."""

import logging

from PySide6.QtCore import QObject

from edge_tuner.app.project.services.setup import AnySetup
from edge_tuner.gui.state.document import ProjectDocument
from edge_tuner.gui.state.rereading import read_models_again
from edge_tuner.gui.state.runner import Runner
from edge_tuner.schema.run.records import RunInfo

_log = logging.getLogger(__name__)


class RunFeedback(QObject):
    """Listens to the runner on the document's behalf. The main window makes it, and nothing calls it."""

    def __init__(self, document: ProjectDocument, runner: Runner) -> None:
        super().__init__(document)
        self._document = document
        self._runner = runner
        self._has_downloaded = False
        document.replaced.connect(runner.forget_run)
        runner.started.connect(self._note_start)
        runner.changed.connect(self._note_weights)
        runner.learned.connect(lambda: document.host_state.reload_measurements(runner.machine))
        runner.learning_failed.connect(document.failed)
        runner.ended.connect(self._note_end)

    def _note_start(self, whole: AnySetup) -> None:
        for setup in whole.services.values():
            _log.info("Starting %s on %s", setup.plan.model.name, setup.engine_label)
            if report := whole.host.reports.get(setup.installation.key):
                self._document.host_state.note_report(whole.host.machine, setup.installation.key, report)

    def _note_weights(self) -> None:
        is_of_the_project = self._runner.machine is self._document.whole.host.machine
        if is_of_the_project and (live := self._runner.live) and live.replay:
            for service in live.by_service().values():
                if service.about.plan and not service.about.simulated:
                    self._has_downloaded |= self._document.note_weights_here(service.about.plan.model)

    def _note_end(self, run: RunInfo) -> None:
        ended = self._runner.live and self._runner.live.ended
        # An error's text stays out of the log, since an engine's error may quote a prompt.
        _log.info("A run ended as %s. %s", run.state, ended.folder if ended else "")
        if self._has_downloaded:  # The file's own header now takes the place of a catalogue entry.
            self._has_downloaded = False
            read_models_again(self._document)
