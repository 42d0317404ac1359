"""The dialog that attaches the project to servers which are already running."""

from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QLineEdit, QListWidget, QWidget

from edge_tuner.app.runs.served_models import common_listing
from edge_tuner.gui.state.background import Background
from edge_tuner.gui.state.document import ProjectDocument
from edge_tuner.gui.widgets.building_blocks import (
    button,
    column,
    dialog_form,
    grow_to_fit,
    label,
    row,
    set_tip,
)
from edge_tuner.gui.widgets.disabling import enable_unless
from edge_tuner.gui.widgets.editors import ChoiceEditor
from edge_tuner.gui.widgets.notices import Notice, NoticeAction, NoticeArea
from edge_tuner.machine.parts.servers import ServerListing
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.run.endpoints import parse_endpoint
from edge_tuner.storage.settings import endpoints_of
from edge_tuner.tasks.table import TASKS

_TOPIC = "listing"
_FIELD_HEIGHT = 26
_EXAMPLE_URL = "http://127.0.0.1:8000"
_ABOUT = (
    "Measure servers that are already running and speak OpenAI's API or Wyoming. "
    "Edge Tuner sends them requests, and neither starts nor stops them."
)
_FROM_DEVICE = (
    "The requests come from {machine}, so give each URL as that sees it: 127.0.0.1 is {machine} itself."
)
_URL_TIP = (
    "One URL, or several with spaces between them to share the requests. "
    "A Wyoming server's is like tcp://127.0.0.1:10200."
)
_UNLISTED = "The server's own"
_NO_LIST = (
    "The server answers, but lists no model. That will do if it speaks or transcribes: choose its task."
)
_INVITATION = Notice("plain", "Give the server's URL, and press List models.")


def open_attach_dialog(parent: QWidget, document: ProjectDocument) -> None:
    AttachDialog(parent.window(), document).open()


class AttachDialog(QDialog):
    """Asks for the servers' URLs, their key, one of their models and its task.

    `open_attach_dialog` makes it. Attach puts the key into the user's settings, and the rest into the
    project. A URL may come from a stranger's project, so no server is asked until the user has typed a URL
    or pressed List models.
    """

    def __init__(self, parent: QWidget, document: ProjectDocument) -> None:
        super().__init__(parent)
        self.setWindowTitle("Attach to running servers")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._document = document
        self._background = Background(self)
        self._key_was_typed = False
        self._has_list = False
        self._may_ask = False  # whether the user has typed these URLs, or asked for their models
        self._focus_list_when_filled = False  # not for a user who has tabbed on to type the key
        self._asked: dict[str, str] = {}  # the keys, by URL, of the listing that is shown or under way
        self.urls = QLineEdit(" ".join(document.project.endpoints))
        self.key = QLineEdit()
        self.models = QListWidget()
        self.task = ChoiceEditor({name: task.label for name, task in TASKS.items()}, lambda _: None)
        self.notice_area = NoticeArea()
        self.list_button = button("List models", "Ask the servers which models they have.", self._list_again)
        self.attach = button("Attach", "Use these servers and the selected model.", self._attach, "primary")
        self.cancel = button("Cancel", "", self.reject, "large")
        self._lay_out()
        self.task.show_value(document.setup.task)
        self._show_stored_key()
        self._forget_listing()
        self.urls.textEdited.connect(self._note_typed_urls)
        self.key.textEdited.connect(self._note_typed_key)
        self.urls.editingFinished.connect(self._list_if_changed)
        self.key.editingFinished.connect(self._list_if_changed)
        self.models.itemSelectionChanged.connect(self._refresh_buttons)
        self.models.itemDoubleClicked.connect(lambda: self.attach.click())

    def _lay_out(self) -> None:
        self.urls.setPlaceholderText(_EXAMPLE_URL)
        self.key.setPlaceholderText("none")
        self.key.setEchoMode(QLineEdit.EchoMode.Password)
        self.models.setObjectName("servedModels")
        self.models.setFixedHeight(124)
        self.models.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.models.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        for control, name, tip in (
            (self.urls, "URLs", _URL_TIP),
            (self.key, "API key", "It is kept in your own settings, and never in the project."),
            (self.models, "Model", "The model that is measured."),
            (self.task, "Task", "What the model does. Not every server says."),
        ):
            control.setAccessibleName(name)
            set_tip(control, tip)
        for control in (self.urls, self.key, self.task):
            control.setFixedHeight(_FIELD_HEIGHT)
        fields = QWidget()
        form = dialog_form(fields)
        form.setContentsMargins(0, 0, 0, 0)
        form.addRow("URLs", self.urls)
        form.addRow("API key", row(self.key, self.list_button))
        form.addRow("Model", self.models)
        form.addRow("Task", self.task)
        buttons = row(None, self.cancel, self.attach)
        machine = self._document.setup.host.machine
        about = _ABOUT if machine.is_local else f"{_ABOUT} {_FROM_DEVICE.format(machine=machine.label)}"
        layout = column(label(about, "muted", wrap=True), fields, self.notice_area, None, buttons)
        layout.setContentsMargins(18, 16, 18, 14)
        self.setLayout(layout)
        self.setMinimumWidth(540)

    def _typed_urls(self) -> list[str]:
        urls = [parse_endpoint(text) for text in self.urls.text().replace(",", " ").split()]
        if not urls:
            raise BadInputError(f"Type the URL of a running server, such as {_EXAMPLE_URL}")
        return urls

    def _stored_keys(self) -> dict[str, str]:
        host = self._document.setup.host
        endpoints = endpoints_of(self._typed_urls(), host.settings, host.machine.address)
        return {endpoint.url: endpoint.api_key for endpoint in endpoints}

    def _keys_by_url(self) -> dict[str, str]:
        """Returns each URL's key. A typed key is for all, and a stored one only for its own URL."""
        if not self._key_was_typed:
            return self._stored_keys()
        key = self.key.text().strip()
        if not (key.isascii() and key.isprintable()):
            raise BadInputError("The key holds a character that cannot be sent. Paste it again.")
        return dict.fromkeys(self._typed_urls(), key)

    def _show_stored_key(self) -> None:
        try:
            keys = self._stored_keys()
        except BadInputError:  # the URL is not complete yet
            keys = {}
        self.key.setText(next(filter(None, keys.values()), ""))

    def _note_typed_urls(self) -> None:
        self._may_ask = bool(self.urls.text().strip())
        if not self._key_was_typed:
            self._show_stored_key()
        self._forget_listing()

    def _note_typed_key(self) -> None:
        self._key_was_typed = True
        self._forget_listing()

    def _forget_listing(self) -> None:
        self._background.cancel(_TOPIC)
        self._asked = {}
        self._focus_list_when_filled = False
        self.models.clear()
        self._show_notice(_INVITATION)

    def _list_again(self) -> None:
        self._may_ask = True
        if not self._background.busy(_TOPIC):
            self._forget_listing()
            self._list_if_changed()
        self._focus_list_when_filled = True

    def _list_if_changed(self) -> None:
        if not self._may_ask or self._asked:
            return
        try:
            self._asked = self._keys_by_url()
        except BadInputError as error:
            self._show_notice(Notice("bad", str(error)))
            return
        self._show_notice(Notice("plain", f"Asking {', '.join(self._asked)}…"))
        work = partial(common_listing, self._document.setup.host.machine, self._asked)
        self._background.start(_TOPIC, work, self._show_models, self._show_failure)

    def _show_models(self, listing: ServerListing) -> None:
        self._has_list = bool(listing.models)
        names = list(listing.models) or [_UNLISTED]
        self.models.addItems(names)
        current = self._document.project.model
        if len(names) == 1:
            self.models.setCurrentRow(0)
        elif current in names:
            self.models.setCurrentRow(names.index(current))
        if listing.tasks and self.task.currentData() not in listing.tasks:
            self.task.show_value(listing.tasks[0])
        if listing.models or listing.tasks:
            self._show_notice(
                Notice("good", "The server answers. Choose the model to measure, and its task.")
            )
        else:
            self._show_notice(Notice("caution", _NO_LIST))
        if self._focus_list_when_filled:
            self.models.setFocus()

    def _show_failure(self, problem: str) -> None:
        """Shows the problem. A server that is not up yet can be attached to under the project's model."""
        anyway = NoticeAction("Attach anyway", self._attach)
        self._show_notice(Notice("bad", problem, [anyway]))

    def _show_notice(self, notice: Notice) -> None:
        self.notice_area.show_notices([notice])
        self._refresh_buttons()
        grow_to_fit(self)

    def _refresh_buttons(self) -> None:
        """Makes the Return key list the models until one is selected, and attach after that."""
        has_model = bool(self.models.selectedItems())
        enable_unless(self.attach, "" if has_model else "Press List models, and choose one of them.")
        (self.attach if has_model else self.list_button).setDefault(True)

    def _attach(self) -> None:
        document = self._document
        selected = self.models.selectedItems()
        model = document.project.model
        if selected:
            model = selected[0].text() if self._has_list else ""
        if self._key_was_typed and not document.host_state.store_api_keys(self._asked):
            self.reject()  # the window says why the settings could not be written
            return
        document.attach(tuple(self._asked), model, self.task.currentData())
        self.accept()
