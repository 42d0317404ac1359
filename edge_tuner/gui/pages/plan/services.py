"""The Plan page's cards for a project with several services: which there are, and how they share cores."""

from functools import partial

from PySide6.QtCore import QRect, Qt
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QMenu, QPushButton, QSizePolicy

from edge_tuner.app.project.services.composition import possible_pipelines, with_chosen_pipeline
from edge_tuner.app.project.services.setup import ServicesSetup
from edge_tuner.app.project.services.splits import AUTOMATIC_CORES, service_split_sliders
from edge_tuner.app.project.setup import Setup
from edge_tuner.app.project.splits import CoreSlider
from edge_tuner.gui.commands import service_commands
from edge_tuner.gui.shell.theme import TEXT_PX, colors, sized_font
from edge_tuner.gui.state.document import ProjectDocument
from edge_tuner.gui.widgets.building_blocks import Card, button, column, label, row, set_tip
from edge_tuner.gui.widgets.disabling import enable_unless
from edge_tuner.gui.widgets.editors import ChoiceEditor
from edge_tuner.gui.widgets.tunable_form import CONTROL_HEIGHT, SliderRow, TunableForm
from edge_tuner.schema.project.services import parse_pipeline
from edge_tuner.schema.units import count_of

_BUTTON_HEIGHT = 28
_TEXT_LEFT = 24


class ServiceButton(QPushButton):
    """One line of the list of services: its colour, its name and its model. Pressing it selects."""

    def __init__(self, document: ProjectDocument, color: int) -> None:
        super().__init__()
        self.name = ""
        self._model = ""
        self._color = color
        self.setProperty("role", "page")
        self.setCheckable(True)
        self.setAutoExclusive(True)
        self.setFixedHeight(_BUTTON_HEIGHT)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self.clicked.connect(lambda: document.select(self.name))

    def show_service(self, name: str, setup: Setup, *, selected: bool) -> None:
        self.name = name
        self._model = setup.plan.model.name
        self.setChecked(selected)
        self.setAccessibleName(f"Service {name}")
        engines = (
            "attached" if setup.attached else count_of(len(setup.plan.engines), f"{setup.kind.label} engine")
        )
        set_tip(self, f"{self._model}, {engines}. Select it to see and change its settings.")
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        theme = colors()
        area = self.rect().adjusted(_TEXT_LEFT, 0, -8, 0)
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(theme.engine(self._color))
            painter.drawRoundedRect(QRect(8, (self.height() - 10) // 2, 10, 10), 3, 3)
            painter.setPen(theme.text)
            painter.setFont(sized_font(TEXT_PX, bold=True))
            painter.drawText(area, Qt.AlignmentFlag.AlignVCenter, self.name)
            area.setLeft(area.left() + painter.fontMetrics().horizontalAdvance(self.name) + 10)
            painter.setPen(theme.muted)
            painter.setFont(sized_font(TEXT_PX - 1))
            model = painter.fontMetrics().elidedText(self._model, Qt.TextElideMode.ElideMiddle, area.width())
            painter.drawText(area, Qt.AlignmentFlag.AlignVCenter | Qt.AlignmentFlag.AlignRight, model)


class ServicesCard(Card):
    """Lists the services, selects one, and sets their pipeline and the split of the cores among them."""

    def __init__(self, document: ProjectDocument) -> None:
        self.more = button(
            "Add", "Add a service. The Model menu then changes its model.", self._offer_additions, "quiet"
        )
        self.rename = button("Rename", "Rename the selected service.", self._rename, "quiet")
        self.remove = button(
            "Remove",
            "Remove the selected service.",
            partial(service_commands.remove_service, document),
            "quiet",
        )
        super().__init__("Services", self.more, self.rename, self.remove)
        self.heading.setSpacing(0)
        self._document = document
        self.additions = QMenu(self)
        for text, add in service_commands.additions(document).items():
            self.additions.addAction(text, add)
        self.buttons: list[ServiceButton] = []
        self._list = column(spacing=0)
        self.body.addLayout(self._list)
        self.body.addSpacing(4)

        self.pipeline = ChoiceEditor({}, self._choose_pipeline)
        self.pipeline.setFixedHeight(CONTROL_HEIGHT)
        self.pipeline.setMinimumWidth(92)
        self.pipeline.setAccessibleName("Pipeline")
        set_tip(
            self.pipeline, "The services that each turn passes through. Without one, they work side by side."
        )
        self.body.addLayout(row(label("Pipeline"), None, self.pipeline))
        self.form = TunableForm(document, self, "core_sharing")
        self.sliders: list[SliderRow] = []
        self._splits: list[CoreSlider] = []

    def refresh(self) -> None:
        services = self._document.services
        self.setVisible(services is not None)
        self.form.refresh()
        if services:
            self._show_list(services)
            self._show_pipeline(services)
            self._show_sliders(services)

    def _show_list(self, services: ServicesSetup) -> None:
        while len(self.buttons) < len(services.services):
            self.buttons.append(ServiceButton(self._document, len(self.buttons)))
            self._list.addWidget(self.buttons[-1])
        for entry, (name, setup) in zip(self.buttons, services.services.items(), strict=False):
            entry.show_service(name, setup, selected=name == self._document.service)
        for index, entry in enumerate(self.buttons):
            entry.setVisible(index < len(services.services))
        enable_unless(self.remove, service_commands.why_not_removed(self._document))

    def _show_pipeline(self, services: ServicesSetup) -> None:
        choices = {",".join(names): " → ".join(names) for names in possible_pipelines(services)}
        self.pipeline.set_choices({**choices, "": "None"})
        self.pipeline.show_value(",".join(services.project.pipeline))

    def _show_sliders(self, services: ServicesSetup) -> None:
        self._splits = service_split_sliders(services)
        reset = partial(self._document.edit_services, AUTOMATIC_CORES)
        while len(self.sliders) < len(self._splits):
            move = partial(self._move, len(self.sliders))
            self.sliders.append(SliderRow("core_sharing", self._document, move, reset))
            self.add(self.sliders[-1])
        for slider, split in zip(self.sliders, self._splits, strict=False):
            slider.show_split(split, "automatic")
        for index, slider in enumerate(self.sliders):
            slider.setVisible(index < len(self._splits))

    def _move(self, index: int, position: int) -> None:
        split = self._splits[index]
        self._document.edit_services(split.values_at(split.nearest(position)))

    def _choose_pipeline(self, names: str) -> None:
        pipeline = tuple(parse_pipeline(names))
        self._document.change_services(lambda services: with_chosen_pipeline(services, pipeline))

    def _offer_additions(self) -> None:
        self.additions.popup(self.more.mapToGlobal(self.more.rect().bottomLeft()))

    def _rename(self) -> None:
        service_commands.rename_service(self, self._document)
