"""One run, or several in turn."""

from edge_tuner.schema.worker_messages import StartSeries
from edge_tuner.worker.jobs.job import Job, Workbench


class SeriesJob(Job):
    def __init__(self, order: StartSeries, bench: Workbench) -> None:
        super().__init__(bench)
        self._orders = order.orders * order.rounds

    async def _go(self) -> None:
        for order in self._orders:
            ended = await self._run(order)
            if self.stop_asked or ended.error or not ended.run or ended.run.partial:
                return
