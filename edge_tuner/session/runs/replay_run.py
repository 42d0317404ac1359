"""A run that replays a workload: on one model, through a pipeline, or on several services side by side."""

import asyncio
from collections.abc import Sequence

from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.schema.run.running import Running
from edge_tuner.schema.run.workload import Workload
from edge_tuner.schema.worker_messages import ReplayStarted, StartRun, with_service_name
from edge_tuner.session.engines.health import Health
from edge_tuner.session.engines.sessions import Sessions
from edge_tuner.session.runs.passes import Passes, pipeline_passes, service_passes
from edge_tuner.session.runs.recorder import Recorders
from edge_tuner.session.runs.run import Run
from edge_tuner.session.runs.run_log import RunLog
from edge_tuner.session.runs.senders import TurnSender
from edge_tuner.session.runs.service_run import ServiceRun
from edge_tuner.session.runs.speaking import with_speech
from edge_tuner.session.stoppable import Work, run_until_one_ends


class ReplayRun(Run):
    def __init__(self, order: StartRun, sessions: Sessions, recorders: Recorders) -> None:
        super().__init__(order.project, order.services, order.folder, sessions, recorders)
        self._order = order
        self._turns = order.turns
        self._turn_sender: TurnSender | None = None
        self._workloads = {service.name: service.workload for service in order.services if service.workload}

    def _store_inputs(self) -> None:
        for name, service in self.services.items():
            service.log.store_inputs(self._workloads.get(name), service.task.stored_files(service.order))
        if self._order.turns:
            self._log.store_inputs(self._order.turns, {})

    async def _before_engines(self) -> None:
        if self._turns:
            self._turns = await self._as_heard_by(self._order.project.pipeline[0], self._turns)
        for name, workload in self._workloads.items():
            self._workloads[name] = await self._as_heard_by(name, workload)

    async def _as_heard_by(self, name: str, workload: Workload) -> Workload:
        """Returns the workload with its texts spoken, if that service needs real audio."""
        service = self.services[name]
        if not service.task.takes_audio or service.order.running is Running.SIMULATED:
            return workload
        return await with_speech(workload, self._order, self._sessions, service.log.recorder.announce)

    async def _go(self) -> None:
        if self._turns:
            passes = [await self._pipeline_passes(self._turns)]
        else:
            passes = [await self._service_passes(self.services[name]) for name in self._workloads]
        durations_s = [of_one.timed.duration_s for of_one in passes]
        await self._start_clock(
            ReplayStarted(
                requests=sum(of_one.timed.size for of_one in passes),
                duration_s=None if None in durations_s else max(filter(None, durations_s), default=0),
                reshaping=self._log.info.reshaping,
            )
        )
        try:
            await self._measure(self._play(passes), self._watch_services())
        finally:
            for service in self.services.values():
                for warning in (warning for client in service.clients for warning in client.warnings()):
                    service.log.note(warning)

    async def _play(self, passes: Sequence[Passes]) -> None:
        if any(of_one.warm_up.size for of_one in passes):
            await asyncio.gather(*(of_one.warm_up.play() for of_one in passes))
            await self._sampler.record()  # The engines' own counts are taken from here on.
        await asyncio.gather(*(of_one.timed.play() for of_one in passes))

    async def _watch_services(self) -> None:
        """Raises once a service is lost. The turns that are open then fail with the same cause."""
        watches: list[Work] = [_watch_health(service) for service in self.services.values()]
        if self._turn_sender:
            watches.append(self._turn_sender.pipeline.watch_for_hang())
        try:
            await run_until_one_ends(*watches)
        except EdgeTunerError as error:
            if self._turn_sender:
                self._turn_sender.loss = str(error)
            raise

    async def _service_passes(self, service: ServiceRun) -> Passes:
        workload = self._workloads[service.name]
        passes = await service_passes(service, workload, service.log.info.project.workload)
        await _describe_sent(service.log, passes)
        return passes

    async def _pipeline_passes(self, turns: Workload) -> Passes:
        passes = await pipeline_passes(
            self._order.project, self.services, turns, self._log.recorder.add_record
        )
        assert isinstance(passes.sender, TurnSender)
        self._turn_sender = passes.sender
        await _describe_sent(self._log, passes)
        return passes


async def _describe_sent(log: RunLog, passes: Passes) -> None:
    sent = passes.sent
    is_unchanged = not (passes.was_fitted or sent.recordings)  # which may be newly spoken
    digest = log.info.workload_digest if is_unchanged else await asyncio.to_thread(sent.digest)
    log.describe(reshaping=sent.changes, sent_digest=digest)


async def _watch_health(service: ServiceRun) -> None:
    try:
        await Health(service.session, service.traffic, service.mark, serving=False).watch()
    except EdgeTunerError as error:
        raise EdgeTunerError(with_service_name(service.name, str(error))) from None
