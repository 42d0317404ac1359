"""The dialog for one question of ssh's: a password, a passphrase, or whether to trust a host's key."""

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QDialog, QLineEdit, QWidget

from edge_tuner.gui.widgets.building_blocks import button, column, grow_to_fit, label, row, set_tone
from edge_tuner.machine.ssh.prompts import REFUSED, Prompt

_WITHDRAWN_CHECK_MS = 200
_NOT_STORED = "It goes to ssh for this login, and is not stored."
_CHECK_THE_KEY = (
    "Trust the key only if its fingerprint is the device's own. There, this shows them:\n"
    "for key in /etc/ssh/*.pub; do ssh-keygen -lf $key; done"
)


class PromptDialog(QDialog):
    """Shows ssh's own words as plain text. `WindowAskers` opens it, and then reads `answer`."""

    def __init__(self, parent: QWidget, prompt: Prompt) -> None:
        super().__init__(parent)
        self.setWindowTitle(f"Logging in to {prompt.host}")
        self.prompt = prompt
        self.text = label(prompt.text.strip(), wrap=True)
        self.field = QLineEdit()
        is_host_key = prompt.kind == "host_key"
        is_typed = not prompt.yes_or_no and prompt.kind != "notice"
        self.proceed = button("Trust this key" if is_host_key else "Continue", "", self.accept, "primary")
        self.cancel = button("Cancel", "", self.reject, "large")
        advice = label(_CHECK_THE_KEY if is_host_key else _NOT_STORED, "small", wrap=True)
        self.refusal = label(REFUSED)
        set_tone(self.refusal, "bad")
        buttons = row(None, self.cancel, self.proceed)
        layout = column(self.refusal, self.text, self.field, advice, None, buttons)
        layout.setContentsMargins(18, 16, 18, 16)
        self.setLayout(layout)
        self.field.setAccessibleName(prompt.text.strip())
        self.field.setMinimumHeight(30)
        self.field.setEchoMode(QLineEdit.EchoMode.Password if prompt.secret else QLineEdit.EchoMode.Normal)
        self.field.setVisible(is_typed)
        self.refusal.setVisible(prompt.is_repeated)
        advice.setVisible(is_typed or is_host_key)
        self.proceed.setVisible(prompt.kind != "notice")
        # The Return that was meant for the address must not trust a key.
        (self.proceed if is_typed else self.cancel).setDefault(True)
        (self.field if is_typed else self.cancel).setFocus()
        self.resize(600 if is_host_key else 440, 1)
        grow_to_fit(self)
        timer = QTimer(self)
        timer.timeout.connect(self._close_if_withdrawn)
        timer.start(_WITHDRAWN_CHECK_MS)

    @property
    def answer(self) -> str:
        return "yes" if self.prompt.yes_or_no else self.field.text()

    def _close_if_withdrawn(self) -> None:
        if self.prompt.withdrawn.is_set():
            self.reject()
