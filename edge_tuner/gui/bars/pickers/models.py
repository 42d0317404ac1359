"""The menu of models."""

from functools import partial
from pathlib import PurePath

from PySide6.QtWidgets import QMenu, QWidget

from edge_tuner.gui.dialogs import questions
from edge_tuner.gui.dialogs.browsing.choosing import choose_model_on
from edge_tuner.gui.dialogs.variants import choose_variant
from edge_tuner.gui.state.background import Background
from edge_tuner.gui.state.document import ProjectDocument
from edge_tuner.gui.widgets.picker import Picker
from edge_tuner.kinds.kind import Kind, StoredModel
from edge_tuner.kinds.table import KINDS
from edge_tuner.machine.local import LOCAL
from edge_tuner.models.cache import cached_models
from edge_tuner.schema.plan.model import CTRANSLATE2, GGUF, PIPER_VOICE, SAFETENSORS, ModelProfile
from edge_tuner.schema.units import format_bytes
from edge_tuner.storage.profiles import bundled_models
from edge_tuner.tasks.table import TASKS

# The formats whose bundled models are many, and have a submenu.
_FAMILIES = {PIPER_VOICE: "Piper voices", CTRANSLATE2: "Whisper models"}


class ModelMenu:
    """Fills the model picker. The top bar makes it, and the engine menu borrows its lists."""

    def __init__(self, parent: QWidget, document: ProjectDocument) -> None:
        self._parent = parent
        self._document = document
        self._background = Background(parent)
        self.cached_sizes: dict[str, int] = {}
        self.stored: dict[str, list[StoredModel]] = {}  # by the name of their kind
        self.read_lists()

    def fill(self, picker: Picker) -> None:
        document = self._document
        current = document.setup.resolved.model
        self._add_bundled_models(picker)
        picker.add_separator()
        submenu = picker.add_submenu("In the Hugging Face cache", enabled=bool(self.cached_sizes))
        for name, size in self.cached_sizes.items():
            choose = partial(document.choose_model, name, name)
            picker.add(
                f"{name}\t{format_bytes(size)}", choose, chosen=name == current.location, under=submenu
            )
        self._add_stores(picker)
        no_variants = "" if current.hub_id else "This model is not from Hugging Face."
        if current.hub_id and not current.may_have_variants:
            no_variants = "This model has no quantized variants."
        picker.add(
            "Quantized variants of this model…",
            partial(choose_variant, self._parent, document),
            why_disabled=no_variants,
        )
        picker.add("From a folder…", partial(self.browse, SAFETENSORS))
        picker.add("From a GGUF file…", partial(self.browse, GGUF))
        picker.add("From a voice file…", partial(self.browse, PIPER_VOICE))
        picker.add("From Hugging Face…", self._choose_hub_model)
        self.read_lists()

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
            submenu = picker.add_submenu(title, enabled=True)
            for key, model in bundled_models().items():
                if model.weights_format == weights_format:
                    add(key, model, submenu)

    def _add_stores(self, picker: Picker) -> None:
        """Adds a submenu for each engine that has models of its own. Choosing one also takes that engine."""
        setup = self._document.setup
        for kind in KINDS.values():
            if kind.name in self.stored:
                submenu = picker.add_submenu(f"Stored by {kind.label}", enabled=True)
                takes_over = setup.host.installations[kind.name].program or setup.attached
                self.add_stored_models(picker, submenu, kind, engine=kind.name if takes_over else "")

    def add_stored_models(self, picker: Picker, submenu: QMenu, kind: Kind, *, engine: str) -> None:
        for model in self.stored.get(kind.name, ()):
            picker.add(
                f"{model.name}\t{format_bytes(model.size_bytes)}",
                partial(self._document.choose_model, model.name, model.reference, engine),
                chosen=model.reference == self._document.project.model,
                under=submenu,
            )

    def read_lists(self) -> None:
        """Reads the lists for the next time that the menu opens, so that opening it waits for no disk."""
        on_error = self._document.failed.emit
        self._background.start("cache", cached_models, partial(setattr, self, "cached_sizes"), on_error)
        self._background.start("stores", LOCAL.models.stored, partial(setattr, self, "stored"), on_error)

    def browse(self, weights_format: str, engine: str = "") -> None:
        """Has the user choose a model among the files of the project's machine."""
        if path := choose_model_on(self._parent, self._document.setup.host.machine, [weights_format]):
            self._document.choose_model(PurePath(path).name, path, engine)

    def _choose_hub_model(self) -> None:
        question = "The model's id, such as Qwen/Qwen3-0.6B. Only its config and headers are read now."
        if hub_id := questions.ask_text(self._parent, "Model from Hugging Face", question):
            self._document.choose_model(hub_id, hub_id.removeprefix("https://huggingface.co/").strip("/"))
