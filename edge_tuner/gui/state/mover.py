"""Takes the open project to another machine, or back to one that could not be reached."""

from typing import TYPE_CHECKING

from edge_tuner.app.machines.hosts import host_for
from edge_tuner.app.machines.pool import address_of, allow_host, machine_for
from edge_tuner.app.project.moving import MovedProject, moved
from edge_tuner.app.project.services.setup import AnySetup, read_and_set_up
from edge_tuner.app.project.sources import Host

if TYPE_CHECKING:
    from edge_tuner.gui.state.document import ProjectDocument


class ProjectMover:
    """Connects and reads the models in the background. The document makes it, and offers it as `mover`."""

    def __init__(self, document: "ProjectDocument") -> None:
        self._document = document

    def move_to(self, what: str, device: str, host: Host | None = None) -> None:
        """Changes the device, as one step that can be undone. It connects unless the `host` is given."""
        document = self._document
        before = document.whole
        is_saved = bool(document.path)
        known = document.host_state.newest(address_of(device))
        allow_host(device)

        def work() -> MovedProject:
            there = host or host_for(device, known if known and not known.off_note else None)
            return moved(before, device, there, is_saved=is_saved)

        def done(there: MovedProject) -> None:
            if document.whole.project != before.project:  # It was edited meanwhile.
                self.move_to(what, device, there.setup.host)
                return
            document.adopt(there.setup)
            if there.notes and document.whole.host.machine is there.setup.host.machine:
                document.remarked.emit(" ".join((*there.notes, "Undo takes the project back.")))

        document.read(what, work, done)

    def reconnect(self) -> None:
        """Makes the link again, which may need a password. A machine that was off is read anew."""
        document = self._document
        before = document.whole

        def work() -> AnySetup | None:
            machine_for(before.project.device)
            host = host_for(before.project.device, before.host, allow_off=False)
            return None if host is before.host else read_and_set_up(before.project, host)

        def done(read_anew: AnySetup | None) -> None:
            if read_anew:
                document.replace_host(read_anew.host)
                if document.whole.project == before.project:
                    document.adopt(read_anew)

        document.read(f"from {before.host.machine.label}", work, done)
