"""One service's part in a run."""

import asyncio
from collections.abc import Callable

from edge_tuner import __version__
from edge_tuner.deploy.native import file_name, native_file
from edge_tuner.results.summaries.tally import Tally
from edge_tuner.schema.run.records import Mark, RunInfo
from edge_tuner.schema.run.running import Running
from edge_tuner.schema.worker_messages import ServiceOrder
from edge_tuner.session.engines.session import Session
from edge_tuner.session.live_service import LiveService
from edge_tuner.session.runs.recorder import Recorder
from edge_tuner.session.runs.run_log import RunLog
from edge_tuner.session.traffic import Traffic


class ServiceRun(LiveService):
    """A `Run` makes one for each service. It adds the service's own records and warnings."""

    def __init__(
        self,
        order: ServiceOrder,
        session: Session,
        recorder: Recorder,
        clock: Callable[[], float],
        started: str,
    ) -> None:
        engines = order.session
        plan = engines.plan
        super().__init__(
            engines, session, Traffic(engines.size, order.project.routing, clock, recorder.add_record)
        )
        self.marks: list[Mark] = []  # that no sample has yet
        info = RunInfo(
            version=__version__,
            started=started,
            state="running",
            engine=engines.engine_name,
            engine_version=engines.engine_version,
            simulated=engines.running is Running.SIMULATED,
            project=order.project,
            plan=None if engines.running is Running.ATTACHED else plan,
            task=self.task.name,
        )
        files = {
            file_name(plan, index): native_file(plan, index, spec) for index, spec in enumerate(engines.specs)
        }
        tally = Tally(engines.size, order.project.targets)
        self.log = RunLog(self.task.describe_run(info, engines), tally, recorder, files)

    def mark(self, engine: int, text: str) -> None:
        """Notes something that happened to an engine, on the time axis and among the warnings."""
        self.marks.append(Mark(self.traffic.clock(), engine, text))
        self.log.note(text)

    async def meet_engines(self) -> None:
        """Learns which model answers, and has attached servers load it. The engines must be serving."""
        names = list(dict.fromkeys(engine.served_model for engine in self.session.engines))
        self.log.describe(served_model=", ".join(names), weights_fingerprint=self.session.weights_fingerprint)
        if len(names) > 1:
            self.log.note(f"The engines serve different models, whose figures are mixed: {', '.join(names)}.")
        if self.order.running is Running.ATTACHED:
            await self._load_attached_models()

    async def _load_attached_models(self) -> None:
        stall_s = self.log.info.project.workload.stall_s
        notes = await asyncio.gather(
            *(engine.load_attached_model(stall_s) for engine in self.session.engines)
        )
        for index, note in enumerate(notes):
            if note:
                self.log.note(f"Engine {index}: {note}" if len(notes) > 1 else note)
