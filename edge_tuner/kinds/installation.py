"""An engine as it is installed on a machine."""

from typing import NamedTuple

from edge_tuner.kinds.kind import Kind


class Installation(NamedTuple):
    """Where a kind's engine is on a machine, or why there is none.

    `find_installation` makes it. Sessions start its program, and `doctor` reports on it.
    """

    kind: Kind
    program: str  # the engine's own, or Docker if there is an image. Empty if there is none to use
    note: str  # where it was found, or what is wrong
    image: str = ""
    changed_ns: int = 0  # when the program's file was last written, which an upgrade changes

    @property
    def key(self) -> str:
        """The name under which its report is kept."""
        return f"{self.kind.name} {self.program} {self.image or self.changed_ns}"
