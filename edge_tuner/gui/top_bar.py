"""Device, model, engine, the verdict, Run and Export: what is always in view."""

from collections.abc import Callable
from functools import partial

from PySide6.QtWidgets import QFrame

from edge_tuner.app.verdict import blocker, verdict
from edge_tuner.gui import dialogs, offers
from edge_tuner.gui.document import Document
from edge_tuner.gui.runner import Runner
from edge_tuner.gui.side_bar import SIDE_BAR_WIDTH
from edge_tuner.gui.widgets.basics import GAP, button, label, row, set_tip, set_tone
from edge_tuner.gui.widgets.notices import SIGNS
from edge_tuner.gui.widgets.picker import Picker
from edge_tuner.kinds.table import KINDS
from edge_tuner.schema.project import THIS_MACHINE
from edge_tuner.schema.units import format_bytes
from edge_tuner.storage.profiles import bundled_models


class TopBar(QFrame):
    def __init__(
        self,
        document: Document,
        runner: Runner,
        on_run: Callable[[], object],
        on_export: Callable[[], object],
    ) -> None:
        super().__init__()
        self.setObjectName("topBar")
        self._document, self._runner = document, runner
        brand = label("Edge Tuner", "brand")
        brand.setFixedWidth(SIDE_BAR_WIDTH - 10)
        self.device, self.model = Picker("Device", self._offer_devices), Picker("Model", self._offer_models)
        self.engine = Picker("Engine", self._offer_engines)
        self.verdict = label(role="pill")
        self.verdict.setFixedHeight(26)
        self.verdict.setMinimumWidth(120)
        self.run = button(
            "", "Start the engines and replay the workload, or stop doing so (Ctrl+R).", on_run, "primary"
        )
        self.run.setMinimumWidth(84)
        self.export = button(
            "Export deploy YAML", "Write the file that each engine starts from (Ctrl+E).", on_export, "large"
        )
        layout = row(
            brand, self.device, self.model, self.engine, self.verdict, None, self.run, self.export, spacing=10
        )
        layout.setContentsMargins(GAP, 7, GAP, 8)
        self.setLayout(layout)
        document.changed.connect(self._refresh)
        runner.changed.connect(self._refresh_run)
        self._refresh()
        self._refresh_run()

    def _refresh(self) -> None:
        setup = self._document.setup
        device, model = setup.plan.device, setup.plan.model
        self.device.show_value(
            device.title if setup.subject.other_device else f"This machine · {device.title}",
            f"The device to plan for: {device.title}.",
        )
        self.model.show_value(model.name, f"The model to serve: {model.location}. {model.source}")
        self.engine.show_value(setup.kind.label, "What Run starts, or attaches to.")
        tone, text = verdict(setup)
        self.verdict.setText(f"{SIGNS[tone]} {text}")
        set_tone(self.verdict, tone)
        blocked = blocker(setup)
        set_tip(self.verdict, f"{text}. {blocked.message if blocked else ''}")

    def _refresh_run(self) -> None:
        self.run.setText(
            "Stopping…" if self._runner.stopping else "■ Stop" if self._runner.running else "▶ Run"
        )

    def _offer_devices(self, picker: Picker) -> None:
        here = partial(self._document.choose, "this machine", device=THIS_MACHINE)
        picker.add(
            f"This machine · {self._document.setup.host.device.title}",
            here,
            chosen=not self._document.setup.subject.other_device,
        )
        picker.add_separator()
        picker.add("Another device's profile…", self._choose_device)

    def _offer_models(self, picker: Picker) -> None:
        for key, model in bundled_models().items():
            text = f"{model.name}\t{'speech · ' * model.speech}{format_bytes(model.file_bytes)}"
            picker.add(
                text,
                partial(self._document.choose, model.name, model=key),
                chosen=model == self._document.setup.plan.model,
            )
        picker.add_separator()
        picker.add("From a folder…", self._choose_model_folder)
        picker.add("From Hugging Face…", self._choose_hub_model)

    def _offer_engines(self, picker: Picker) -> None:
        setup = self._document.setup
        for name, kind in KINDS.items():
            program = setup.host.programs.get(name)
            text = kind.label + (
                "…" if kind.attached else "\tnot found" if program and not program.path else ""
            )
            choose = partial(self._document.choose, "the model", engine=name)
            picker.add(
                text,
                partial(offers.choose_endpoints, self, self._document) if kind.attached else choose,
                chosen=kind is setup.kind,
                why_disabled=""
                if kind.serves(setup.plan.model)
                else f"It does not serve {setup.plan.model.name}.",
            )

    def _choose_device(self) -> None:
        if path := dialogs.choose_file(
            self, "Open what `edge-tuner probe --json` printed there", "Profiles (*.json *.yaml *.yml)"
        ):
            self._document.choose(path.name, device=str(path))

    def _choose_model_folder(self) -> None:
        if path := dialogs.choose_folder(self, "Choose the folder with the model's config.json"):
            self._document.choose(path.name, model=str(path))

    def _choose_hub_model(self) -> None:
        question = "The model's id, such as Qwen/Qwen3-0.6B. Only its config and headers are read now."
        if hub_id := dialogs.ask_text(self, "Model from Hugging Face", question):
            self._document.choose(hub_id, model=hub_id.removeprefix("https://huggingface.co/").strip("/"))
