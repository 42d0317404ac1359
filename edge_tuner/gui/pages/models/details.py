"""The selected row in words, with the buttons that take it, download it and delete it."""

from collections.abc import Callable, Iterator
from html import escape

from PySide6.QtGui import QHideEvent
from PySide6.QtWidgets import QTextBrowser

from edge_tuner.app.models.offers.downloads import why_not_delete, why_not_download
from edge_tuner.app.models.ranking.columns import figure_columns, standing_label
from edge_tuner.app.models.ranking.rows import Ranking, Row
from edge_tuner.gui.dialogs import questions
from edge_tuner.gui.pages.models.marks import BASIS_SIGNS
from edge_tuner.gui.pages.models.progress_line import ProgressLine
from edge_tuner.gui.pages.models.work.downloads import Downloads, FileWork
from edge_tuner.gui.pages.models.work.taking import RowTaker
from edge_tuner.gui.pages.page import PageContext
from edge_tuner.gui.shell.theme import colors
from edge_tuner.gui.widgets.building_blocks import Card, ElidedLabel, button, no_mnemonic, row, set_tip
from edge_tuner.gui.widgets.disabling import enable_unless
from edge_tuner.machine.machine import Machine
from edge_tuner.quality.wording import quality_cell
from edge_tuner.schema.models.offer import ModelOffer
from edge_tuner.schema.units import format_bytes

_NO_ROW = "Select a row first."


class DetailsCard(Card):
    """Everything that the table's tooltips say is here too, where the keyboard reaches it."""

    def __init__(
        self,
        context: PageContext,
        taker: RowTaker,
        downloads: Downloads,
        on_files: Callable[[ModelOffer], object],
    ) -> None:
        self.name = ElidedLabel("title")
        self.files = button(
            "All files", "List every quantization of this model.", lambda: on_files(self._offer), "quiet"
        )
        super().__init__(self.name, self.files)
        self.row: Row | None = None
        self._document = context.document
        self._runner = context.runner
        self._taker = taker
        self._downloads = downloads
        self._is_of_devices = False
        self._outcomes: dict[str, tuple[str, str]] = {}  # the tone and the text of a file's last work
        self._markup = ""
        self.take = button(
            "Take", "Put this row into the project (Return in the table).", self._take, "accent"
        )
        self.download = button("Download", "", self._download_or_pause)
        self.delete = button("Delete", "Delete this file from the device.", self._delete)
        self.undo = button("Undo", "Give the project back what it had (Ctrl+Z).", taker.undo, "quiet")
        self.line = ProgressLine("Download's progress")
        self.facts = QTextBrowser()
        self.facts.setAccessibleName("The selected row's figures")
        self.facts.setProperty("role", "bare")
        self.facts.document().setDocumentMargin(0)
        self.facts.setMinimumHeight(40)
        self.download.setMinimumWidth(88)
        buttons = row(self.take, self.download, self.delete, spacing=4)
        buttons.setStretch(0, 1)
        news = row(self.line, self.undo, spacing=2)
        news.setStretch(0, 1)
        self.body.setContentsMargins(14, 8, 10, 8)
        self.body.setSpacing(2)
        self.body.addLayout(buttons)
        self.body.addLayout(news)
        self.body.addSpacing(2)
        self.body.addWidget(self.facts, 1)
        downloads.progressed.connect(self._show_actions)
        downloads.ended.connect(self._note_outcome)
        context.runner.changed.connect(self._show_actions)

    def show_row(self, ranking: Ranking | None, shown: Row | None, *, is_of_devices: bool) -> None:
        name = "" if not shown else shown.device_title if is_of_devices else shown.offer.label
        scrolled = self.facts.verticalScrollBar().value() if name == self.name.text() else 0
        self.row = shown
        self._is_of_devices = is_of_devices
        self.name.setText(name or "Nothing selected")
        set_tip(self.name, name)
        markup = "".join(_facts(ranking, shown, is_of_devices=is_of_devices)) if ranking and shown else ""
        if markup != self._markup:
            self._markup = markup
            self.facts.setHtml(markup)
            self.facts.verticalScrollBar().setValue(scrolled)
        self._show_actions()

    def hideEvent(self, event: QHideEvent) -> None:
        self._outcomes.clear()  # A run may download what was deleted or paused.

    @property
    def _machine(self) -> Machine:
        return self._document.whole.host.machine

    @property
    def _offer(self) -> ModelOffer:
        assert self.row
        return self.row.offer

    @property
    def _work(self) -> FileWork | None:
        return self._downloads.on(self._machine).get(self._offer.reference)

    def _show_actions(self) -> None:
        for part in (self.files, self.download, self.delete):
            part.setVisible(not self._is_of_devices)
        if not self.row:
            for control in (self.take, self.files, self.download, self.delete):
                enable_unless(control, _NO_ROW)
            self.undo.hide()
            self.line.show_text("")
            return
        was_just_taken = self._taker.was_just_taken(self.row)
        self.undo.setVisible(was_just_taken)
        if was_just_taken and self.take.hasFocus():
            self.undo.setFocus()  # or it would pass to Download
        self.take.setText(no_mnemonic(self._taker.button_text(self.row, "Take")))
        enable_unless(self.take, self._taker.why_not(self.row))
        enable_unless(self.files, "")
        if self._is_of_devices:
            self.line.show_text(self._taker.news if was_just_taken else "", "good")
        else:
            self._show_file_buttons()
            self._show_file_news(was_just_taken=was_just_taken)

    def _show_file_buttons(self) -> None:
        assert self.row
        offer = self._offer
        work = self._work
        if work and work.is_download:
            self.download.setText("Pause")
            enable_unless(self.download, "")
            set_tip(self.download, "Stop the download. What has arrived is kept.")
        else:
            self.download.setText("Resume" if offer.arrived_bytes and not offer.on_device else "Download")
            why_not = "It is being deleted." if work else why_not_download(offer)
            enable_unless(self.download, why_not)
            left = format_bytes(offer.size_bytes - offer.arrived_bytes)
            set_tip(self.download, why_not or f"Download {left} from Hugging Face to {self._machine.label}.")
        why_kept = why_not_delete(offer)
        if work:
            why_kept = "Pause the download first." if work.is_download else "It is being deleted."
        elif not why_kept and (self._runner.has_engines or self._runner.running):
            why_kept = "An engine or a job may be using it. Stop those first, on the Run page."
        enable_unless(self.delete, why_kept)

    def _show_file_news(self, *, was_just_taken: bool) -> None:
        offer = self._offer
        if work := self._work:
            self.line.show_progress("Pausing…" if work.cancelled.is_set() else str(work.progress), work.share)
        elif outcome := self._outcomes.get(offer.reference):
            tone, text = outcome
            self.line.show_text(text, tone)
        elif was_just_taken:
            self.line.show_text(self._taker.news, "good")
        else:
            self.line.show_text(_whereabouts(offer, self._machine))

    def _note_outcome(self, offer: ModelOffer, tone: str, text: str) -> None:
        self._outcomes[offer.reference] = tone, text
        self._show_actions()

    def _take(self) -> None:
        if self.row:
            self._outcomes.pop(self._offer.reference, None)
            self._taker.take(self.row)

    def _download_or_pause(self) -> None:
        if work := self._work:
            self._downloads.cancel(work)
        else:
            self._downloads.download(self._machine, self._offer)

    def _delete(self) -> None:
        offer = self._offer
        machine = self._machine
        size = format_bytes(offer.size_bytes if offer.on_device else offer.arrived_bytes)
        if questions.ask(self, f"Delete {offer.label} ({size}) from {machine.label}?", "Delete"):
            self._downloads.delete(machine, offer)


def _whereabouts(offer: ModelOffer, machine: Machine) -> str:
    size = format_bytes(offer.size_bytes)
    if offer.on_device:
        return f"{size}, on {machine.label}: {offer.place}."
    if offer.arrived_bytes:
        return f"{format_bytes(offer.arrived_bytes)} of {size} have arrived."
    if offer.gated:
        return f"{size}. It is gated: accept its licence on Hugging Face, and log in, to download it."
    return f"{size} to download. You can plan and simulate without it."


def _facts(ranking: Ranking, shown: Row, *, is_of_devices: bool) -> Iterator[str]:
    standing = f"{standing_label(shown)}, on {shown.engine_label}"
    lacking = f"{shown.engine_label} is not installed yet." if shown.lacks_engine else ""
    yield _fact(standing, "", "", f"{shown.obstacle} {lacking}".strip())
    yield _fact("Memory", shown.fit.sentence, shown.fit.basis, "")
    last_note = ""
    for column in figure_columns(ranking):
        if figure := column.figure(shown):
            note = "" if figure.note == last_note else figure.note
            last_note = figure.note
            yield _fact(column.title, column.cell(shown), figure.basis, note)
    if is_of_devices:
        return
    if quality := shown.quality:
        basis = "assumed" if quality.basis == "assumed" else "measured"
        yield _fact("Quality loss", quality_cell(quality), basis, quality.note)
    yield _fact("Source", "", "", f"{shown.offer.reference}. {shown.offer.source}")


def _fact(name: str, value: str, basis: str, note: str) -> str:
    """Returns markup, in which every text is escaped."""
    muted = f'style="color:{colors().muted}"'
    line = f"{escape(name)}: <b>{escape(value)}</b>" if value else escape(name)
    if basis:
        line += f" <span {muted}>{BASIS_SIGNS[basis]}&nbsp;{basis}</span>"
    if note:
        line += f'<br><span style="color:{colors().muted}; font-size:11px">{escape(note)}</span>'
    return f'<p style="margin:0 0 3px; font-size:12px">{line}</p>'
