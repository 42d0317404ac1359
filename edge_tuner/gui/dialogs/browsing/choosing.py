"""Asks for a path of a machine: in the system's own dialog for this one, and in ours for a far one."""

import posixpath
from collections.abc import Collection

from PySide6.QtWidgets import QWidget

from edge_tuner.gui.dialogs import questions
from edge_tuner.gui.dialogs.browsing.browser import FolderBrowser
from edge_tuner.machine.machine import Machine
from edge_tuner.schema.plan.model import GGUF, PIPER_VOICE

_last_folders: dict[str, str] = {}  # by the machine's address


def choose_file_on(parent: QWidget, machine: Machine, title: str, filters: str = "") -> str | None:
    """`filters` are in Qt's form, such as "GGUF files (*.gguf);;All files (*)"."""
    if machine.is_local:
        return str(questions.choose_file(parent, title, filters) or "") or None
    return _browse(FolderBrowser(parent, machine, title, filters=filters), machine)


def choose_folder_on(parent: QWidget, machine: Machine, title: str) -> str | None:
    if machine.is_local:
        return str(questions.choose_folder(parent, title) or "") or None
    return _browse(FolderBrowser(parent, machine, title, wants_folder=True), machine)


def choose_model_on(parent: QWidget, machine: Machine, formats: Collection[str]) -> str | None:
    """Asks for a model in one of the formats: for a file if that is how such a model is named."""
    if GGUF in formats:  # An engine's own store keeps GGUF files without a suffix.
        return choose_file_on(parent, machine, "Choose a GGUF file", "GGUF files (*.gguf);;All files (*)")
    if PIPER_VOICE in formats:
        return choose_file_on(parent, machine, "Choose a Piper voice", "Piper voices (*.onnx)")
    return choose_folder_on(parent, machine, "Choose the folder with the model's config.json")


def _browse(browser: FolderBrowser, machine: Machine) -> str | None:
    browser.begin_at(_last_folders.get(machine.address, "~"))
    browser.exec()
    browser.deleteLater()
    if browser.chosen:
        _last_folders[machine.address] = posixpath.dirname(browser.chosen)
    return browser.chosen
