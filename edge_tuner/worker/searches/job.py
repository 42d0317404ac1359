"""A search as a job: it thinks on a thread, and its trials are runs on the worker's loop."""

import asyncio
from contextlib import suppress

from edge_tuner.schema.search_messages import AnySearchOrder, SearchEvent
from edge_tuner.schema.worker_messages import RunEnded, StartRun
from edge_tuner.search.rig import StopFlag, StoppedError
from edge_tuner.worker.jobs.job import Job, Workbench
from edge_tuner.worker.searches.context import SearchContext


class SearchJob(Job):
    """The thread waits while a trial runs, so thinking never skews a timing. The loop stays free meanwhile.

    A process of its own would cost the device some 30 MiB more for as long as the search lasts.
    """

    def __init__(self, order: AnySearchOrder, bench: Workbench) -> None:
        super().__init__(bench)
        self._order = order
        self._stop_flag = StopFlag()

    def stop(self) -> None:
        self._stop_flag.set()
        super().stop()

    async def _go(self) -> None:
        loop = asyncio.get_running_loop()

        def run_trial(order: StartRun) -> RunEnded:
            return asyncio.run_coroutine_threadsafe(self._run(order), loop).result()

        def announce(event: SearchEvent) -> None:
            loop.call_soon_threadsafe(self._announce, event)

        order = self._order
        context = SearchContext(run_trial, announce, self._stop_flag, order.files, order.workload_encoding)
        with suppress(StoppedError):
            await asyncio.to_thread(self._search, context)

    def _search(self, context: SearchContext) -> None:
        # A worker that only runs and serves does without the tuner and the simulator.
        from edge_tuner.worker.searches.dispatch import search

        search(self._order, context)
