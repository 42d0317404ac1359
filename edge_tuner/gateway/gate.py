"""Whether the gateway takes requests, and how many it has open, over all its ports."""

from collections.abc import Sequence

from edge_tuner.gateway.served_service import ServedService

STOPPING = "The gateway is stopping."


class Gate:
    """The gateway has one. Each request is counted as open for as long as it is inside `with gate`."""

    def __init__(self) -> None:
        self.services: Sequence[ServedService] = ()  # until their engines serve
        self.is_draining = False
        self.open_requests = 0
        self.taken_requests = 0

    def why_closed(self, *, even_while_stopping: bool = False) -> str:
        """Returns why a new request cannot be taken, or nothing if it can."""
        if self.is_draining and not even_while_stopping:
            return STOPPING
        return "" if self.services else "The engines are starting."

    def __enter__(self) -> None:
        self.open_requests += 1
        self.taken_requests += 1

    def __exit__(self, *_: object) -> None:
        self.open_requests -= 1
