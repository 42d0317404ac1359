"""The list of exports, which is both in the File menu and beside the top bar's button."""

from collections.abc import Callable
from functools import partial

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QMenu

from edge_tuner.app.deploying.exports import EXPORTS
from edge_tuner.deploy.targets.target import Reach
from edge_tuner.gui.commands.export_commands import ExportCommands
from edge_tuner.gui.shell.theme import TEXT_PX, sized_font
from edge_tuner.gui.widgets.building_blocks import as_tip, no_mnemonic
from edge_tuner.gui.widgets.disabling import enable_unless


def fill_exports(menu: QMenu, commands: ExportCommands) -> None:
    """Lists the exports by what they are for. Each has a few words beside it, and a sentence as its tip."""

    def add(text: str, gist: str, tip: str, run: Callable[[], object]) -> None:
        action = QAction(no_mnemonic(f"{text}…\t{gist}"), menu)
        action.setToolTip(as_tip(tip))
        action.triggered.connect(lambda: run())
        menu.addAction(action)

    for reach in Reach:
        heading = menu.addAction(reach.value)
        heading.setFont(sized_font(TEXT_PX - 2, bold=True))
        enable_unless(heading, "Choose one of the entries below.")
        for name, export in EXPORTS.items():
            if export.reach is reach:
                add(export.label, export.gist, export.purpose, partial(commands.export, name))
        menu.addSeparator()
    add(
        "Check devices",
        "are they as fast as the one measured?",
        "Replay an export's workload against the devices that run it.",
        commands.check_devices,
    )
