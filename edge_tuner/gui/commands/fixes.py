"""Notices of what keeps a set-up from running, with the buttons that fix it."""

from collections.abc import Iterable
from functools import partial

from PySide6.QtWidgets import QWidget

from edge_tuner.app.machines.sending import Wanted, needed, size_to_send
from edge_tuner.app.project.services.remedies import services_headroom_remedies, services_remedies
from edge_tuner.app.project.services.verdict import services_blocker, services_misfit_message
from edge_tuner.app.project.setup import Setup
from edge_tuner.app.project.verdict import Blocker, Fix, blocker, misfit_message, tight_message
from edge_tuner.gui.commands.model_commands import find_models, show_variants
from edge_tuner.gui.dialogs.attaching import open_attach_dialog
from edge_tuner.gui.dialogs.browsing.sending import open_sender
from edge_tuner.gui.dialogs.connecting.address import open_connect_dialog
from edge_tuner.gui.dialogs.installing import open_installer
from edge_tuner.gui.state.document import ProjectDocument
from edge_tuner.gui.widgets.notices import Notice, NoticeAction
from edge_tuner.kinds.kind import Kind
from edge_tuner.kinds.table import kinds_serving
from edge_tuner.schema.plan.plan import Remedy
from edge_tuner.sizing.explanations import tight_sentence


def _remedy_actions(document: ProjectDocument, remedies: Iterable[Remedy]) -> list[NoticeAction]:
    return [NoticeAction(remedy.label, partial(document.edit, "", **remedy.settings)) for remedy in remedies]


def _services_remedy_actions(document: ProjectDocument, remedies: Iterable[Remedy]) -> list[NoticeAction]:
    return [
        NoticeAction(remedy.label, partial(document.edit_services, remedy.settings)) for remedy in remedies
    ]


def tight_notice(document: ProjectDocument) -> Notice:
    """Returns the notice of a tight plan, whose buttons make the plan keep to the headroom."""
    if services := document.services:
        actions = _services_remedy_actions(document, services_headroom_remedies(services))
        return Notice("caution", tight_sentence(services.pools[0]), actions)
    plan = document.setup.plan
    return Notice("caution", tight_message(plan), _remedy_actions(document, plan.headroom_remedies))


def misfit_notice(parent: QWidget, document: ProjectDocument) -> Notice:
    if services := document.services:
        for_any = services_remedies(services)
        message = services_misfit_message(services, has_remedies=bool(for_any))
        return Notice("bad", message, _services_remedy_actions(document, for_any))
    remedies = document.setup.plan.remedies
    actions = _remedy_actions(document, remedies)
    if not remedies and document.setup.plan.model.may_have_variants:
        actions.append(NoticeAction("Variants…", partial(show_variants, parent)))
    if not remedies:
        actions.append(NoticeAction("Models that fit…", partial(find_models, parent)))
    return Notice("bad", misfit_message(document.setup), actions)


def first_blocker_notice(parent: QWidget, document: ProjectDocument) -> Notice | None:
    """Returns the notice of the first thing that keeps the project from running, if there is one.

    Where that is in one of several services, each button selects that service before it acts.
    """
    if not (services := document.services):
        blocked = blocker(document.setup)
        return blocker_notice(parent, document, blocked) if blocked else None
    if not (found := services_blocker(services)):
        return None
    name, in_the_way = found

    def select_and_run(action: NoticeAction) -> None:
        document.select(name)
        action.run()

    notice = blocker_notice(parent, document, in_the_way)
    actions = [NoticeAction(action.text, partial(select_and_run, action)) for action in notice.actions]
    return notice._replace(actions=actions)


def blocker_notice(parent: QWidget, document: ProjectDocument, blocked: Blocker) -> Notice:
    by_fix: dict[Fix, NoticeAction] = {
        "simulate": NoticeAction("Simulate", document.simulate),
        "allow_remote_code": NoticeAction("Allow", document.allow_remote_code),
        "allow": NoticeAction("Allow", partial(document.host_state.allow, document.whole.missing_consents)),
        "reconnect": NoticeAction("Reconnect", document.mover.reconnect),
        "choose_endpoints": NoticeAction("Attach…", partial(open_attach_dialog, parent, document)),
    }
    actions = (
        [NoticeAction("Install…", partial(open_installer, parent, document))] if blocked.installable else []
    )
    if blocked.fix == "simulate" and document.setup.resolved.other_device:
        actions.append(NoticeAction("Connect over SSH…", partial(open_connect_dialog, parent, document)))
    if blocked.fix == "send":
        actions += send_actions(parent, document, needed(document.whole))
    if blocked.fix in by_fix:
        actions.append(by_fix[blocked.fix])
    return Notice("caution", blocked.message, actions)


def send_actions(parent: QWidget, document: ProjectDocument, wanted: Wanted) -> list[NoticeAction]:
    """Returns the button that sends models to a far device, if any are wanted."""
    text = f"Send to {document.whole.host.machine.label} ({size_to_send(wanted)})"
    return [NoticeAction(text, partial(open_sender, parent, document, wanted))] if wanted else []


def real_engine_actions(parent: QWidget, document: ProjectDocument) -> list[NoticeAction]:
    """Returns the button that leads from the simulated engine to a measurement, if there is one."""
    setups = document.whole.services
    kinds = {
        name: _installed_kind(setup)
        for name, setup in setups.items()
        if setup.simulated and not setup.resolved.other_device
    }
    engines = {name: kind.name for name, kind in kinds.items() if kind}
    if missing := [name for name in kinds if name not in engines]:

        def install() -> None:
            document.select(missing[0])
            open_installer(parent, document)

        return [NoticeAction("Install an engine…", install)]
    if engines and document.services:
        return [NoticeAction("Use real engines", partial(document.choose_engines, engines))]
    return [
        NoticeAction(f"Use {kind.label}", partial(document.choose_engine, kind.name))
        for kind in filter(None, kinds.values())
    ]


def _installed_kind(setup: Setup) -> Kind | None:
    for kind in (setup.kind, *kinds_serving(setup.plan.model)):
        installation = setup.installation if kind is setup.kind else setup.host.installations[kind.name]
        report = setup.host.reports.get(installation.key)
        if installation.program and not (report and report.problem):
            return kind
    return None
