"""Serving through the gateway, which goes on until it is stopped."""

from collections.abc import Mapping

from edge_tuner.gateway.serving_run import ServingRun
from edge_tuner.schema.worker_messages import StartServing
from edge_tuner.session.live_service import LiveService
from edge_tuner.storage.log import hide_in_log
from edge_tuner.worker.jobs.job import Job, Workbench


class ServingJob(Job):
    def __init__(self, order: StartServing, bench: Workbench) -> None:
        super().__init__(bench)
        hide_in_log(order.exposure.api_key)
        self._order = order
        self._serving = ServingRun(order, bench.sessions, bench.recorders)

    @property
    def open_services(self) -> Mapping[str, LiveService]:
        """The services that the playground's prompts can join. There are none unless the gateway is open."""
        return self._serving.services if self._serving.is_open else {}

    async def _go(self) -> None:
        await self._carry_out(self._serving, self._order)
