"""Questions to the user."""

from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFileDialog, QInputDialog, QMessageBox, QWidget

YAML_FILES = "YAML files (*.yaml *.yml);;All files (*)"
_ALIKE = ((".yaml", ".yml", ".json", ".sh"), (".png", ".svg"))


def choose_file(parent: QWidget, title: str, kinds: str = "") -> Path | None:
    name, _ = QFileDialog.getOpenFileName(parent, title, "", kinds)
    return Path(name) if name else None


def choose_folder(parent: QWidget, title: str) -> Path | None:
    name = QFileDialog.getExistingDirectory(parent, title)
    return Path(name) if name else None


def choose_new_file(parent: QWidget, title: str, suggestion: Path) -> Path | None:
    """A name typed without a suffix gets the suggestion's."""
    name, _ = QFileDialog.getSaveFileName(
        parent, title, str(suggestion), f"*{suggestion.suffix};;All files (*)"
    )
    if not name or name.lower().endswith(
        next((each for each in _ALIKE if suggestion.suffix in each), suggestion.suffix)
    ):
        return Path(name) if name else None
    path = Path(name + suggestion.suffix)  # not the name that the dialog asked about replacing
    return path if may_replace(parent, [path]) else None


def choose_item(parent: QWidget, title: str, question: str, items: list[str]) -> int | None:
    answer, accepted = QInputDialog.getItem(parent, title, question, items, 0, False)
    return items.index(answer) if accepted else None


def may_replace(parent: QWidget, paths: list[Path]) -> bool:
    taken = [path.name for path in paths if path.exists()]
    return not taken or ask(parent, f"Replace {', '.join(taken)}?", "Replace") is not None


def ask_text(parent: QWidget, title: str, question: str, text: str = "") -> str | None:
    answer, accepted = QInputDialog.getText(parent, title, question, text=text)
    return answer.strip() if accepted and answer.strip() else None


def ask(parent: QWidget, question: str, *answers: str) -> str | None:
    """One of the answers, or None for Cancel."""
    box = QMessageBox(
        QMessageBox.Icon.NoIcon, "Edge Tuner", question, QMessageBox.StandardButton.Cancel, parent
    )
    box.setTextFormat(Qt.TextFormat.PlainText)
    buttons = {box.addButton(answer, QMessageBox.ButtonRole.AcceptRole): answer for answer in answers}
    box.exec()
    box.deleteLater()
    return next((answer for pressed, answer in buttons.items() if pressed is box.clickedButton()), None)
