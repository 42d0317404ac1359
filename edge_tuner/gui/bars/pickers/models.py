"""The menu of models."""

from functools import partial
from pathlib import PurePath

from PySide6.QtWidgets import QMenu, QWidget

from edge_tuner.app.machines.sending import sendable, size_to_send
from edge_tuner.gui.bars.pickers.model_lists import ModelLists
from edge_tuner.gui.bars.pickers.model_search import ModelSearchEntry
from edge_tuner.gui.commands.model_commands import find_models, show_variants
from edge_tuner.gui.dialogs import questions
from edge_tuner.gui.dialogs.browsing.choosing import choose_model_on
from edge_tuner.gui.dialogs.browsing.sending import open_sender
from edge_tuner.gui.dialogs.browsing.sent_files import SentFilesDialog
from edge_tuner.gui.state.document import ProjectDocument
from edge_tuner.gui.state.rereading import read_models_again
from edge_tuner.gui.widgets.picker import Picker
from edge_tuner.kinds.kind import Kind
from edge_tuner.kinds.table import KINDS
from edge_tuner.schema.models.offer import LM_STUDIO
from edge_tuner.schema.plan.model import CTRANSLATE2, GGUF, PIPER_VOICE, SAFETENSORS, ModelProfile
from edge_tuner.schema.units import format_bytes
from edge_tuner.storage.profiles import bundled_models
from edge_tuner.tasks.table import TASKS

# The formats whose bundled models are many, and have a submenu.
_FAMILIES = {PIPER_VOICE: "Piper voices", CTRANSLATE2: "Whisper models"}
_MODEL_FILES = "Models (*.gguf *.onnx config.json);;All files (*)"


class ModelMenu:
    """Fills the model picker. The top bar makes it, and the engine menu borrows its lists."""

    def __init__(self, parent: QWidget, document: ProjectDocument) -> None:
        self._parent = parent
        self._document = document
        self.lists = ModelLists(parent, document)
        self.search = ModelSearchEntry(parent, partial(find_models, parent))

    def fill(self, picker: Picker) -> None:
        document = self._document
        current = document.setup.resolved.model
        self.search.add_to(picker.menu())
        picker.add("Which model should I take?", partial(find_models, self._parent))
        is_served = document.setup.attached and not current.location
        picker.add(
            "Quantized variants of this model…",
            partial(show_variants, self._parent),
            why_disabled="Only the server knows this model." if is_served else "",
        )
        picker.add_separator()
        self._add_bundled_models(picker)
        picker.add_separator()
        submenu = picker.add_submenu(
            "In the Hugging Face cache",
            why_disabled="" if self.lists.cached_sizes else "The cache holds no model that an engine serves.",
        )
        for name, size in self.lists.cached_sizes.items():
            choose = partial(document.choose_model, name, name)
            picker.add(
                f"{name}\t{format_bytes(size)}", choose, chosen=name == current.location, under=submenu
            )
        self._add_stores(picker)
        if self.lists.in_lm_studio:
            self._add_lm_studio(picker)
        is_far = not document.setup.host.machine.is_local
        if is_far:
            self._add_sent_models(picker)
        picker.add("From a folder…", partial(self.browse, SAFETENSORS))
        picker.add("From a GGUF file…", partial(self.browse, GGUF))
        picker.add("From a voice file…", partial(self.browse, PIPER_VOICE))
        picker.add("From Hugging Face…", partial(find_models, self._parent))
        if is_far:
            self._add_sending(picker)
        self.lists.read()

    def _add_bundled_models(self, picker: Picker) -> None:
        """A pipeline's service is offered only the models for its task, which then need no submenu."""
        document = self._document
        current = document.setup.resolved.model

        def add(key: str, model: ModelProfile, under: QMenu | None = None) -> None:
            text = f"{model.name}\t{TASKS[model.task].label.lower()} · {format_bytes(model.file_bytes)}"
            choose = partial(document.choose_model, model.name, key)
            picker.add(text, choose, chosen=model == current, under=under)

        is_in_pipeline = document.service in document.whole.project.pipeline
        for key, model in bundled_models().items():
            if model.task == current.task if is_in_pipeline else model.weights_format not in _FAMILIES:
                add(key, model)
        if is_in_pipeline:
            return
        for weights_format, title in _FAMILIES.items():
            submenu = picker.add_submenu(title)
            for key, model in bundled_models().items():
                if model.weights_format == weights_format:
                    add(key, model, submenu)

    def _add_stores(self, picker: Picker) -> None:
        """Adds a submenu for each engine that has models of its own. Choosing one also takes that engine."""
        setup = self._document.setup
        for kind in KINDS.values():
            if kind.name in self.lists.stored:
                submenu = picker.add_submenu(f"Stored by {kind.label}")
                takes_over = setup.host.installations[kind.name].program or setup.attached
                self.add_stored_models(picker, submenu, kind, engine=kind.name if takes_over else "")

    def add_stored_models(self, picker: Picker, submenu: QMenu, kind: Kind, *, engine: str) -> None:
        for model in self.lists.stored.get(kind.name, ()):
            picker.add(
                f"{model.name}\t{format_bytes(model.size_bytes)}",
                partial(self._document.choose_model, model.name, model.reference, engine),
                chosen=model.reference == self._document.project.model,
                under=submenu,
            )

    def _add_lm_studio(self, picker: Picker) -> None:
        submenu = picker.add_submenu(f"Stored by {LM_STUDIO}")
        for offer in self.lists.in_lm_studio:
            picker.add(
                f"{offer.label}\t{format_bytes(offer.size_bytes)}",
                partial(self._document.choose_model, offer.label, offer.reference),
                chosen=offer.reference == self._document.project.model,
                under=submenu,
            )

    def _add_sent_models(self, picker: Picker) -> None:
        models = [copy for copy in self.lists.sent if copy.is_usable_model]
        submenu = picker.add_submenu(
            "Sent from this computer", why_disabled="" if models else "No model has been sent to this device."
        )
        for copy in models:
            picker.add(
                f"{copy.title}\t{format_bytes(copy.size_bytes)}",
                partial(self._document.choose_model, copy.title, copy.source),
                chosen=copy.source == self._document.project.model,
                under=submenu,
            )

    def _add_sending(self, picker: Picker) -> None:
        document = self._document
        machine = document.setup.host.machine
        wanted = sendable(document.setup)
        picker.add("From this computer…", self._choose_here)
        picker.add_separator()
        picker.add(
            f"Send this model to {machine.label}" + (f"\t{size_to_send(wanted)}" if wanted else ""),
            partial(open_sender, self._parent, document, wanted),
            why_disabled="" if wanted else f"{machine.label} lacks nothing of it.",
        )
        picker.add(f"Files sent to {machine.label}…", self._show_sent_files)

    def _show_sent_files(self) -> None:
        machine = self._document.setup.host.machine
        SentFilesDialog(self._parent.window(), machine, partial(read_models_again, self._document)).open()

    def _choose_here(self) -> None:
        title = "Choose a model's file, or the config.json in its folder"
        if path := questions.choose_file(self._parent, title, _MODEL_FILES):
            named = path.parent if path.name == "config.json" else path
            self._document.choose_model(named.name, str(named))

    def browse(self, weights_format: str, engine: str = "") -> None:
        """Has the user choose a model among the files of the project's machine."""
        if path := choose_model_on(self._parent, self._document.setup.host.machine, [weights_format]):
            self._document.choose_model(PurePath(path).name, path, engine)
