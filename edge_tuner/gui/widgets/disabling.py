"""The one way to disable a control or a menu entry, so that each says why it is disabled."""

from functools import cache

from PySide6.QtCore import QEvent, QObject
from PySide6.QtGui import QAction, QMouseEvent
from PySide6.QtWidgets import QMenu, QToolTip, QWidget

from edge_tuner.gui.widgets.building_blocks import as_tip

_REASON = "whyDisabled"
_USUAL_TIP = "usualTip"


class _PressExplainer(QObject):
    """Shows the reason as soon as a disabled control is pressed. Few people wait for a tooltip there."""

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.MouseButtonRelease and isinstance(event, QMouseEvent):
            assert isinstance(watched, QWidget)
            QToolTip.showText(event.globalPosition().toPoint(), watched.toolTip(), watched)
        return False


_press_explainer = cache(_PressExplainer)


def why_disabled(control: QWidget | QAction) -> str:
    """Returns the reason that `enable_unless` was last given for this control."""
    return str(control.property(_REASON) or "")


def enable_unless(control: QWidget | QAction, reason: str) -> None:
    """Disables the control for a reason, which replaces its tooltip. An empty reason enables it again.

    The reason is a sentence that says what is in the way, or what to do first. A menu entry must already be
    in its menu.
    """
    before = why_disabled(control)
    shows_reason = bool(before) and control.toolTip() == as_tip(before)
    if reason == before and (shows_reason or not reason):
        return
    if not shows_reason:
        is_only_its_text = isinstance(control, QAction) and control.toolTip() == control.iconText()
        control.setProperty(_USUAL_TIP, "" if is_only_its_text else control.toolTip())
    control.setProperty(_REASON, reason)
    control.setEnabled(not reason)
    control.setToolTip(as_tip(reason) or control.property(_USUAL_TIP))
    if isinstance(control, QAction):
        for menu in control.associatedObjects():
            if isinstance(menu, QMenu):
                menu.setToolTipsVisible(True)
        return
    control.setAccessibleDescription(reason)
    if reason:
        control.installEventFilter(_press_explainer())
    else:
        control.removeEventFilter(_press_explainer())
