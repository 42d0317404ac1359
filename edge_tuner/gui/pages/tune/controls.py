"""The Tune page's left column: the goal, and what is held."""

from contextlib import suppress
from functools import partial

from PySide6.QtWidgets import QCheckBox

from edge_tuner.app.models.quality.floor import has_files_to_search
from edge_tuner.app.tuning.readiness import groups_worth_holding
from edge_tuner.gui.state.document import ProjectDocument
from edge_tuner.gui.widgets.building_blocks import Card, label, set_tip
from edge_tuner.gui.widgets.editors import ChoiceEditor
from edge_tuner.gui.widgets.tunable_form import TunableForm
from edge_tuner.kinds.table import KINDS
from edge_tuner.results.comparisons.settings import load_title
from edge_tuner.results.measures import VOICE_TO_VOICE
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.run.records import PIPELINE
from edge_tuner.search.tuner.space import groups_for, held_keys
from edge_tuner.search.wording import goal_labels

_FLOOR = "max_kl_divergence"
_TARGETS = ("ttfb_ms", "tpot_ms", "e2e_ms", "rtf", "underrun_ms", VOICE_TO_VOICE)


class GoalCard(Card):
    def __init__(self, document: ProjectDocument) -> None:
        super().__init__("Goal")
        self._document = document
        self.form = TunableForm(document, self, "goal", "budget_min", _FLOOR, *_TARGETS)
        self._workload = label(role="small", wrap=True)
        self.add(self._workload)

    def refresh(self) -> None:
        self.form.refresh()
        is_pipeline = bool(self._document.whole.project.pipeline)
        goals = self.form.rows["goal"].findChild(ChoiceEditor)
        assert goals
        goals.set_choices(goal_labels(PIPELINE if is_pipeline else self._document.task.name))
        shown = (VOICE_TO_VOICE,) if is_pipeline else self._document.task.targets
        for key in _TARGETS:
            self.form.rows[key].setVisible(key in shown)
        whole = self._document.whole
        has_floor = bool(whole.project.search.max_kl_divergence)
        self.form.rows[_FLOOR].setVisible(has_floor or any(map(has_files_to_search, whole.services.values())))
        self._workload.setText(f"Workload, from the Run page: {load_title(self._document.project.workload)}.")


class HoldCard(Card):
    """Has a tick box for each group of settings that the tuner can be told to leave alone."""

    def __init__(self, document: ProjectDocument) -> None:
        super().__init__("Hold fixed")
        self._document = document
        self._groups = {name: group for kind in KINDS.values() for name, group in groups_for(kind).items()}
        self.boxes = {name: QCheckBox(group.label) for name, group in self._groups.items()}
        for name, box in self.boxes.items():
            set_tip(box, f"The tuner leaves this as it is.\n{', '.join(self._groups[name].keys)}")
            box.clicked.connect(partial(self._toggle, name))
        self.add(*self.boxes.values())

    def refresh(self) -> None:
        held: set[str] = set()
        with suppress(BadInputError):  # the tuner tells of it
            held = held_keys(self._document.project.search.hold)
        offered = groups_worth_holding(self._document.whole)
        for name, box in self.boxes.items():
            box.setVisible(name in offered)
            box.setChecked(held.issuperset(self._groups[name].keys))

    def _toggle(self, name: str, *_: object) -> None:
        names = self._document.project.search.hold.replace(",", " ").split()
        held = [other for other in names if other not in (name, *self._groups[name].keys)]
        if self.boxes[name].isChecked():
            held.append(name)
        self._document.edit(hold=", ".join(held))
