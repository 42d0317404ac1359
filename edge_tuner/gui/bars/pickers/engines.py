"""The menu of engines."""

from functools import partial

from PySide6.QtWidgets import QWidget

from edge_tuner.gui.bars.pickers.models import ModelMenu
from edge_tuner.gui.dialogs.attaching import open_attach_dialog
from edge_tuner.gui.dialogs.installing import open_installer
from edge_tuner.gui.state.document import ProjectDocument
from edge_tuner.gui.widgets.picker import Picker
from edge_tuner.kinds.installation import Installation
from edge_tuner.kinds.kind import Kind
from edge_tuner.kinds.table import ENGINE_LABELS, KINDS
from edge_tuner.schema.plan.model import GGUF
from edge_tuner.schema.run.running import Running


def _installation_note(installation: Installation) -> str:
    if not installation.program:
        return "\tnot found"
    return "\tcontainer" if installation.image else ""


def fill_engines(parent: QWidget, document: ProjectDocument, models: ModelMenu, picker: Picker) -> None:
    setup = document.setup
    model = setup.resolved.model
    for name, kind in KINDS.items():
        installation = setup.host.installations[name]
        if installation.program and GGUF in kind.formats and not kind.serves(model):
            _add_engine_with_its_models(models, picker, kind)
            continue
        needs = f"It does not serve {model.name}. Choose a model for it first."
        picker.add(
            kind.label + _installation_note(installation),
            partial(document.choose_engine, name),
            chosen=name == setup.engine_name,
            why_disabled="" if kind.serves(model) else needs,
        )
    picker.add(
        ENGINE_LABELS[Running.SIMULATED.value],
        partial(document.choose_engine, Running.SIMULATED.value),
        chosen=setup.simulated,
    )
    picker.add(
        f"{ENGINE_LABELS[Running.ATTACHED.value]}…",
        partial(open_attach_dialog, parent, document),
        chosen=setup.attached,
    )
    picker.add_separator()
    picker.add("Install an engine…", partial(open_installer, parent, document))
    models.lists.read()


def _add_engine_with_its_models(models: ModelMenu, picker: Picker, kind: Kind) -> None:
    """Leads to an engine that is installed but cannot load the current model, through one that it can."""
    submenu = picker.add_submenu(f"{kind.label}, with another model")
    models.add_stored_models(picker, submenu, kind, engine=kind.name)
    picker.add("From a GGUF file…", partial(models.browse, GGUF, kind.name), under=submenu)
