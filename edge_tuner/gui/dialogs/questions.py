"""Modal questions to the user: file choosers, a line of text, and a choice of buttons."""

from collections.abc import Sequence
from pathlib import Path

from PySide6.QtCore import QStandardPaths, Qt
from PySide6.QtWidgets import QFileDialog, QInputDialog, QMessageBox, QWidget

from edge_tuner.app.faults.alerts import has_terminal
from edge_tuner.storage.window_state import last_folder, note_folder

DELETE = "Delete"  # an answer that Return alone does not give

_SIMILAR_SUFFIXES = ((".yaml", ".yml", ".json", ".sh"), (".png", ".svg"))
_WRITING = "Writing: "  # nothing is offered for saving among the models and traces that were read


def _start_folder(purpose: str) -> Path:
    """Returns the folder in which a file dialog for this purpose opens."""
    if folder := last_folder(purpose, like=_WRITING if purpose.startswith(_WRITING) else ""):
        return folder
    if has_terminal():
        return Path()
    # After a start from an icon, the current folder is none that the user chose.
    documents = Path(QStandardPaths.writableLocation(QStandardPaths.StandardLocation.DocumentsLocation))
    return documents if documents.is_dir() else Path.home()


def _remember_choice(purpose: str, name: str) -> Path | None:
    if not name:
        return None
    note_folder(purpose, Path(name).parent)
    return Path(name)


def choose_file(parent: QWidget, title: str, filters: str = "") -> Path | None:
    return _remember_choice(
        title, QFileDialog.getOpenFileName(parent, title, str(_start_folder(title)), filters)[0]
    )


def choose_folder(parent: QWidget, title: str) -> Path | None:
    return _remember_choice(title, QFileDialog.getExistingDirectory(parent, title, str(_start_folder(title))))


def choose_folder_to_fill(parent: QWidget, title: str) -> Path | None:
    if name := QFileDialog.getExistingDirectory(parent, title, str(_start_folder(_WRITING + title))):
        note_folder(_WRITING + title, Path(name))
    return Path(name) if name else None


def choose_new_file(
    parent: QWidget, title: str, suggestion: Path, suffixes: Sequence[str] = ()
) -> Path | None:
    """Asks for a file to write.

    A name gets the suggestion's suffix, unless it already ends in a similar one or in one of `suffixes`.
    """
    similar = suffixes or next((group for group in _SIMILAR_SUFFIXES if suggestion.suffix in group), ())
    filters = " ".join(f"*{suffix}" for suffix in dict.fromkeys((suggestion.suffix, *suffixes)))
    purpose = _WRITING + title
    name, _ = QFileDialog.getSaveFileName(
        parent, title, str(_start_folder(purpose) / suggestion), f"{filters};;All files (*)"
    )
    if not name or name.lower().endswith((suggestion.suffix.lower(), *similar)):
        return _remember_choice(purpose, name)
    name += suggestion.suffix  # not the name that the dialog asked about replacing
    return _remember_choice(purpose, name) if may_replace(parent, [Path(name)]) else None


def may_replace(parent: QWidget, paths: list[Path]) -> bool:
    taken = [path.name for path in paths if path.exists()]
    return not taken or ask(parent, f"Replace {', '.join(taken)}?", "Replace") is not None


def may_fill(parent: QWidget, folder: Path) -> bool:
    """Asks before a folder that holds anything gets files whose names the user has not chosen."""
    try:
        is_empty = all(path.name == ".DS_Store" for path in folder.iterdir())
    except OSError:  # It is new, or writing will say what is wrong with it.
        return True
    question = f"{folder} is not empty. Replace any of its files that have the names of the new ones?"
    return is_empty or ask(parent, question, "Replace") is not None


def ask_text(parent: QWidget, title: str, question: str, text: str = "") -> str | None:
    answer, accepted = QInputDialog.getText(parent, title, question, text=text)
    return answer.strip() if accepted and answer.strip() else None


def ask(parent: QWidget, question: str, *answers: str) -> str | None:
    """Returns the answer whose button was pressed, or None for Cancel."""
    box = QMessageBox(
        QMessageBox.Icon.NoIcon, "Edge Tuner", question, QMessageBox.StandardButton.Cancel, parent
    )
    box.setTextFormat(Qt.TextFormat.PlainText)
    buttons = {box.addButton(answer, QMessageBox.ButtonRole.AcceptRole): answer for answer in answers}
    if DELETE in answers:
        box.setDefaultButton(QMessageBox.StandardButton.Cancel)
    box.exec()
    box.deleteLater()
    return next((answer for pressed, answer in buttons.items() if pressed is box.clickedButton()), None)
