"""One run, from its folder and its engines to its summary. What happens in between is a subclass's."""

import asyncio
import time
from abc import abstractmethod
from collections.abc import Callable, Sequence
from datetime import datetime

from msgspec.structs import replace

from edge_tuner.planning.power_modes import other_mode_warning
from edge_tuner.results.folder import claim_folder, service_folder
from edge_tuner.results.summaries.services import described_together, tally_for
from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.schema.project.project import Project
from edge_tuner.schema.run.records import RunState
from edge_tuner.schema.worker_messages import (
    ONLY_SERVICE,
    ReplayStarted,
    RunEnded,
    ServiceOrder,
    with_service_name,
)
from edge_tuner.session.engines.sessions import Sessions
from edge_tuner.session.runs.recorder import Recorders
from edge_tuner.session.runs.run_log import RunLog
from edge_tuner.session.runs.sampler import Sampler, is_busy
from edge_tuner.session.runs.service_run import ServiceRun
from edge_tuner.session.stoppable import Stoppable, Work, run_until_one_ends


class Run(Stoppable[RunEnded]):
    """A job of the worker's makes one for each order to run or to serve.

    All its services share one clock. A project with one model has one service, whose log is the run's.
    """

    def __init__(
        self,
        project: Project,
        orders: Sequence[ServiceOrder],
        folder: str,
        sessions: Sessions,
        recorders: Recorders,
    ) -> None:
        super().__init__()
        self.on_open: Callable[[str], object] = lambda _folder: None  # called before anything is recorded
        self._folder = folder
        self._sessions = sessions
        self._started = datetime.now().astimezone()
        self._origin_s = 0.0
        started = self._started.isoformat(timespec="milliseconds")
        self.services = {
            order.name: ServiceRun(order, sessions[order.name], recorders[order.name], self._clock, started)
            for order in orders
        }
        self._service_logs = {name: service.log for name, service in self.services.items()}
        if ONLY_SERVICE in self.services:
            self._log = self._service_logs.pop(ONLY_SERVICE)
        else:
            info = described_together(project, {name: log.info for name, log in self._service_logs.items()})
            self._log = RunLog(info, tally_for(project), recorders[ONLY_SERVICE], {})
        self._logs = [*self._service_logs.values(), self._log]
        self._sampler = Sampler(list(self.services.values()), sessions, self._log, self._clock)

    @abstractmethod
    async def _go(self) -> None:
        """Does the run's own work, once the engines are serving."""

    def _store_inputs(self) -> None:
        """Stores what the run was given. It is called off the loop, before the engines start."""

    async def _before_engines(self) -> None:
        """Does what must be done before the run's engines start, once its inputs are stored."""

    def _finish(self) -> None:
        """Stores what the run has gathered. It is called off the loop, before the summary is made."""

    def _is_whole(self, *, stopped: bool) -> bool:
        return not stopped

    async def execute(self) -> RunEnded:
        try:
            await asyncio.to_thread(self._open_folders)
        except EdgeTunerError as error:
            return RunEnded(error=str(error), exit_status=error.exit_status)
        self.on_open(str(self._log.writer.folder))
        for log in self._logs:
            log.recorder.begin(log.writer, log.tally)
        stopped, failure = await self._run_stoppably(self._start_and_go())
        if self._service_logs and (failure or any(service.is_lost for service in self.services.values())):
            await self._sessions.stop()  # The others are of no use without the one that failed.
        for log in self._logs:
            log.recorder.end()
        await asyncio.to_thread(self._conclude, failure, stopped=stopped)
        if failure and not isinstance(failure, EdgeTunerError):
            raise failure
        info = self._log.info
        if isinstance(failure, EdgeTunerError):
            status = failure.exit_status
        else:
            status = EdgeTunerError.exit_status if info.error else 0
        return RunEnded(run=info, folder=str(self._log.writer.folder), error=info.error, exit_status=status)

    def _open_folders(self) -> None:
        folder = claim_folder(self._folder, self._started)
        self._log.open(folder)
        opened = [self._log]
        try:
            for name, log in self._service_logs.items():
                log.open(claim_folder(str(service_folder(folder, name)), self._started))
                opened.append(log)
        except EdgeTunerError as error:
            for log in opened:
                log.close("failed", str(error))
            raise

    async def _start_and_go(self) -> None:
        await asyncio.to_thread(self._store_inputs)
        await self._before_engines()
        await self._sessions.ensure([service.order for service in self.services.values()])
        for service in self.services.values():
            await service.meet_engines()
        await self._go()

    def _conclude(self, failure: BaseException | None, *, stopped: bool) -> None:
        error = str(failure or "") or self._log.total_failure()
        for name, log in self._service_logs.items():
            if not error and (total_failure := log.total_failure()):
                error = with_service_name(name, total_failure)
        try:
            self._finish()
        except EdgeTunerError as problem:
            error = error or str(problem)
        state: RunState = "finished" if self._is_whole(stopped=stopped) else "stopped"
        for log in self._service_logs.values():
            log.close("failed" if error else state, error)
            error = log.info.error
        self._describe_services()
        self._log.tally.cover(log.tally for log in self._service_logs.values())
        self._log.close("failed" if error else state, error)

    def _describe_services(self) -> None:
        if infos := {name: log.info for name, log in self._service_logs.items()}:
            served_model = ", ".join(filter(None, (info.served_model for info in infos.values())))
            self._log.describe(services=infos, served_model=served_model)

    def _clock(self) -> float:
        return time.perf_counter() - self._origin_s

    async def _start_clock(self, started: ReplayStarted) -> None:
        at_rest = await self._sampler.at_rest()
        for log, sample in at_rest.items():
            if any(map(is_busy, sample.engines)):
                log.note("An engine was busy with other requests when the run began.")
            log.describe(power_mode=sample.sensors.power_mode)
            plan = None if log.info.simulated else log.info.plan
            if plan and (warning := other_mode_warning(plan.device, sample.sensors.power_mode)):
                log.note(warning)
        self._describe_services()
        for log in self._logs:
            log.writer.update(log.info)
        self._origin_s = time.perf_counter()
        served_models = {name: log.info.served_model for name, log in self._service_logs.items()}
        self._log.recorder.announce(
            replace(started, served_model=self._log.info.served_model, served_models=served_models)
        )
        self._log.recorder.follow_clock(self._clock)
        for log, sample in at_rest.items():
            log.recorder.add_sample(replace(sample, at_s=0))

    async def _measure(self, *works: Work) -> None:
        """Records samples until one of the works ends: the run's own, or the watch on a service's health."""
        try:
            await run_until_one_ends(*works, self._sampler.forever())
        finally:
            await self._sampler.record(last=True)
