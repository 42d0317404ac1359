"""The engines on the project's machine, what is wrong with them, and where to look for them."""

from PySide6.QtWidgets import QApplication, QWidget

from edge_tuner.app.device.doctor import EngineDiagnosis, diagnose_engines, uninspected_engines
from edge_tuner.gui.dialogs import questions
from edge_tuner.gui.dialogs.browsing.choosing import choose_file_on
from edge_tuner.gui.dialogs.installing import open_installer
from edge_tuner.gui.shell.theme import code_font
from edge_tuner.gui.state.document import ProjectDocument
from edge_tuner.gui.widgets.building_blocks import Card, ElidedLabel, button, column, label, row, set_tone
from edge_tuner.gui.widgets.disabling import enable_unless
from edge_tuner.kinds.kind import Kind
from edge_tuner.kinds.table import KINDS, check_image
from edge_tuner.schema.errors import BadInputError


class EngineEntry(QWidget):
    """Shows where one kind's program was found, and lets the user point to another."""

    def __init__(self, document: ProjectDocument, kind: Kind) -> None:
        super().__init__()
        self._document = document
        self._kind = kind
        name = label(kind.label)
        name.setFixedWidth(90)
        self.state = ElidedLabel("muted")
        self.problems = label(role="small", wrap=True)
        self._command = ElidedLabel("muted")
        self._command.setFont(code_font())
        self.choose = button(
            "Program…", f"Point to {kind.program} in its own environment.", self._choose_program, "quiet"
        )
        self.image = button("Container…", "Run this engine in a Docker image.", self._choose_image, "quiet")
        self.forget = button(
            "Search instead", "Forget the chosen program or image, and search for one.", self._forget, "quiet"
        )
        copy = button(
            "Copy",
            "Copy its makers' install command.",
            lambda: QApplication.clipboard().setText(self._command.text()),
            "quiet",
        )
        self._install = QWidget()
        self._install.setLayout(row(label("By hand:", "small"), self._command, copy, None))
        heading = row(name, self.state, self.forget, self.choose, self.image)
        details = column(self.problems, self._install, spacing=0)
        heading.setStretch(1, 1)
        details.setContentsMargins(96, 0, 0, 0)
        self.setLayout(column(heading, details, spacing=0))
        no_container = (
            f"Edge Tuner starts {kind.label} only as a program. Attach to one that runs in a container."
        )
        enable_unless(self.image, "" if kind.runs_in_containers else no_container)

    def show_finding(self, finding: EngineDiagnosis, *, checking: bool) -> None:
        host = self._document.setup.host
        settings = host.settings
        where = finding.image or f"{finding.program} ({finding.origin})"
        if checking:
            version = "checking…"
        elif finding.version:
            version = finding.version
        else:
            version = "version unknown" if finding.usable else "not usable"
        self.state.setText(" · ".join((version, *finding.gpus, where)) if finding.program else "not found")
        self.problems.setText(" ".join(finding.problems))
        set_tone(self.problems, "caution" if finding.program else "")
        chosen = self._kind.program_setting in settings.programs or self._kind.name in settings.images
        only_absent = not (finding.program or finding.image or chosen or host.variables.get(self._kind.name))
        self.problems.setVisible(bool(finding.problems) and not only_absent)  # which would point to this page
        self._install.setVisible(bool(finding.problems))
        self._command.setText(finding.install_command)
        self.forget.setVisible(chosen)

    def _choose_program(self) -> None:
        machine = self._document.setup.host.machine
        if path := choose_file_on(self, machine, f"Choose the {self._kind.program} program"):
            self._store(program=path)

    def _choose_image(self) -> None:
        settings = self._document.setup.host.settings
        if image := questions.ask_text(
            self,
            "Container image",
            f"The name of an image on {self._document.setup.host.machine.label}:",
            settings.images.get(self._kind.name, ""),
        ):
            try:
                self._store(
                    program=settings.programs.get(self._kind.program_setting, ""), image=check_image(image)
                )
            except BadInputError as error:
                self._document.failed.emit(str(error))

    def _forget(self) -> None:
        self._store()

    def _store(self, *, program: str = "", image: str = "") -> None:
        settings = self._document.setup.host.settings
        programs = {**settings.programs, self._kind.program_setting: program}
        images = {**settings.images, self._kind.name: image}
        self._document.host_state.change_machine_settings(
            programs={name: path for name, path in programs.items() if path},
            images={name: chosen for name, chosen in images.items() if chosen},
        )


class EnginesCard(Card):
    """Lists every kind in the table. The Device page makes it."""

    def __init__(self, document: ProjectDocument) -> None:
        title = label(role="title")
        super().__init__(
            title,
            button(
                "Install an engine…",
                "Install or remove an engine and a starter model.",
                lambda: open_installer(self, document),
            ),
            button(
                "Check again",
                "Look for engines, and ask each what it is.",
                document.host_state.check_engines_again,
                "quiet",
            ),
        )
        self._document = document
        self._title = title
        self.entries = {kind.name: EngineEntry(document, kind) for kind in KINDS.values()}
        self.body.setSpacing(6)
        self.add(*self.entries.values())

    def refresh(self, *, is_measuring: bool) -> None:
        """Asking an engine what it is takes CPU and memory, so that waits while a job is measuring."""
        document = self._document
        host = self._document.setup.host
        self._title.setText(f"Engines on {host.machine.label}")
        if not is_measuring:
            document.host_state.check_engines(uninspected_engines(host))
        for finding in diagnose_engines(host):
            self.entries[finding.engine].show_finding(
                finding, checking=document.host_state.checking(host.installations[finding.engine])
            )
