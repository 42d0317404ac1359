"""Asks which quantized variant of the current model to take."""

from functools import partial

from PySide6.QtWidgets import QWidget

from edge_tuner.app.project.models.far_models import variants_for
from edge_tuner.gui.dialogs import questions
from edge_tuner.gui.state.document import ProjectDocument
from edge_tuner.kinds.table import KINDS
from edge_tuner.schema.plan.model import GGUF
from edge_tuner.schema.plan.variant import Variant
from edge_tuner.schema.units import format_bytes


def _where_they_run(task: str) -> str:
    kinds = [kind for kind in KINDS.values() if task in kind.tasks]
    for_gguf = " or ".join(kind.label for kind in kinds if GGUF in kind.formats)
    for_others = " or ".join(kind.label for kind in kinds if set(kind.formats) - {GGUF})
    if not for_gguf:
        return f"They run on {for_others}, which takes no GGUF file."
    return f"GGUF files run on {for_gguf}, the others on {for_others}."


def choose_variant(parent: QWidget, document: ProjectDocument) -> None:
    def ask(variants: list[Variant]) -> None:
        items = [
            f"{variant.label} · {format_bytes(variant.size_bytes)} · {variant.reference}"
            for variant in variants
        ]
        index = questions.choose_item(parent, "Variants", _where_they_run(document.setup.task), items)
        if index is not None:
            document.choose_model(variants[index].reference, variants[index].reference)

    hub_id = document.setup.plan.model.hub_id
    document.read(
        f"the variants of {hub_id}", partial(variants_for, document.setup.host.machine, hub_id), ask
    )
