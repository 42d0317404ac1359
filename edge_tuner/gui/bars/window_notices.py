"""The banner that floats over every page: what was done, what went wrong, and what is being read."""

import logging

from PySide6.QtCore import QTimer

from edge_tuner.app.project.services.setup import AnySetup
from edge_tuner.gui.state.document import ProjectDocument
from edge_tuner.gui.widgets.notices import Notice, NoticeAction, NoticeArea

_log = logging.getLogger(__name__)

_DISMISS = NoticeAction("Dismiss", lambda: None)
_READING_DELAY_MS = 400  # a notice of a shorter wait would only flicker


class WindowNotices(NoticeArea):
    """Shows one notice at a time over the foot of the current page.

    The main window makes it, and pages reach it through `PageContext.report`.
    """

    def __init__(self, document: ProjectDocument) -> None:
        super().__init__(buttons_across=4)
        self._document = document
        self._refused_setup: AnySetup | None = None  # what the notice is about
        self._reading_notices: list[Notice] = []
        self._reading_delay = QTimer(self)
        self._reading_delay.setSingleShot(True)
        self._reading_delay.setInterval(_READING_DELAY_MS)
        self._reading_delay.timeout.connect(self._show_reading)
        document.changed.connect(self._withdraw_refusal)
        document.reading.connect(self._note_reading)

    def report(self, notice: Notice) -> None:
        """Shows the notice until it is dismissed or one of its buttons is pressed."""
        self._refused_setup = None
        _log.log(logging.WARNING if notice.tone == "bad" else logging.INFO, "Said: %s", notice.text)
        self.show_until_answered(notice._replace(actions=[*notice.actions, _DISMISS]))

    def report_failure(self, text: str) -> None:
        self.report(Notice("bad", text))

    def refuse(self, notice: Notice) -> None:
        """Says why the set-up cannot start. The notice also goes once the set-up has changed."""
        self.report(notice)
        self._refused_setup = self._document.whole

    def dismiss(self) -> None:
        """Closes a notice that offers Dismiss. One about a reading stays, since it can only be cancelled."""
        if self.notices is not self._reading_notices:
            self.show_notices([])

    def withdraw_good_news(self) -> None:
        """Removes a notice of success, which needs no answer and so need not cover a part of every page."""
        if any(notice.tone == "good" for notice in self.notices):
            self.show_notices([])

    def _withdraw_refusal(self) -> None:
        if self._refused_setup not in (None, self._document.whole):
            self.show_notices([])
            self._refused_setup = None

    def _note_reading(self, what: str) -> None:
        if what or self.notices is self._reading_notices:  # what was said meanwhile stays
            self.show_notices([])
        cancel = NoticeAction("Cancel", self._document.cancel_reading)
        self._reading_notices = [Notice("plain", f"Reading {what}…", [cancel])]
        if what:
            self._reading_delay.start()
        else:
            self._reading_delay.stop()

    def _show_reading(self) -> None:
        if not self.notices:
            self.show_notices(self._reading_notices)
