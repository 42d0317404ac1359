"""How the thread of a search reaches the worker."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from edge_tuner.schema.project.load import Load
from edge_tuner.schema.search_messages import SearchEvent
from edge_tuner.schema.worker_messages import RunEnded, StartRun
from edge_tuner.search.rig import StopFlag


class SearchContext(NamedTuple):
    """What a search's job gives the thread that does its thinking."""

    run: Callable[[StartRun], RunEnded]  # It blocks, so no thinking goes on while a trial is timed.
    announce: Callable[[SearchEvent], object]
    stop: StopFlag
    files: Mapping[str, str] = {}  # this machine's path of each file that the project names by the client's
    workload_encoding: str = ""

    def located(self, load: Load) -> Load:
        """Returns the load with this machine's copy of its file."""
        if load.source not in self.files:
            return load
        return replace(load, source=self.files[load.source], encoding=load.encoding or self.workload_encoding)
