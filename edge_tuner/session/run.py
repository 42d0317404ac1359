"""One run, from its folder and its engines to its summary."""

import asyncio
import time
from datetime import datetime

from msgspec.structs import replace

from edge_tuner import __version__
from edge_tuner.deploy.native import file_name, native_file
from edge_tuner.hardware.sensors import Sensors
from edge_tuner.kinds.kind import RealKind
from edge_tuner.kinds.table import kind_named
from edge_tuner.results.folder import RunWriter, claim_folder
from edge_tuner.results.metrics import summarize
from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.schema.protocol import ReplayStarted, RunEnded, StartRun
from edge_tuner.schema.records import RunInfo, Sample
from edge_tuner.schema.workload import Load, Request, Workload
from edge_tuner.session.engine import Engine
from edge_tuner.session.meter import pool_used_bytes
from edge_tuner.session.recorder import Recorder
from edge_tuner.session.replay import Replay
from edge_tuner.session.session import Session
from edge_tuner.session.transport import HttpTransport
from edge_tuner.workloads.reshape import fit_to_context

# Reading an engine's PSS walks its page tables, on a core that the engine is using.
_SAMPLE_EVERY_S = 2.0


class Run:
    def __init__(self, order: StartRun, session: Session, recorder: Recorder) -> None:
        self._order = order
        self._session = session
        self._recorder = recorder
        self._kind = kind_named(order.session.kind)
        self._started = datetime.now().astimezone()
        self._sensors = Sensors()
        self._origin_s = 0.0
        self._reshaping = order.workload.changes
        self._deaths: list[str] = []
        self._stop_asked = False
        self._work: asyncio.Task[None] | None = None

    def stop(self) -> None:
        """Cancels the work once only, so that a second Stop cannot interrupt the clean-up."""
        if self._work and not self._stop_asked:
            self._work.cancel()
        self._stop_asked = True

    async def execute(self) -> RunEnded:
        info = RunInfo(
            version=__version__,
            started=self._started.isoformat(timespec="seconds"),
            state="running",
            engine=self._kind.name,
            engine_version=self._order.session.engine_version,
            simulated=self._kind.simulated,
            project=self._order.project,
            plan=None if self._kind.attached else self._order.session.plan,
        )
        try:
            writer = await asyncio.to_thread(self._open_folder, info)
        except EdgeTunerError as error:
            return RunEnded(error=str(error), exit_status=error.exit_status)
        self._recorder.begin(writer)
        self._work = asyncio.create_task(self._start_and_replay())
        if self._stop_asked:
            self._work.cancel()
        await asyncio.wait([self._work])
        self._recorder.end()
        failure = None if self._work.cancelled() else self._work.exception()
        info = await asyncio.to_thread(self._conclude, info, failure, stopped=self._work.cancelled())
        try:
            await asyncio.to_thread(writer.close, info)
        except EdgeTunerError as error:
            info = replace(info, state="failed", error=str(error))
        if failure and not isinstance(failure, EdgeTunerError):
            raise failure
        status = failure.exit_status if isinstance(failure, EdgeTunerError) else int(bool(info.error))
        return RunEnded(run=info, folder=str(writer.folder), error=info.error, exit_status=status)

    def _open_folder(self, info: RunInfo) -> RunWriter:
        session = self._order.session
        files = {
            file_name(session.plan, index): native_file(session.plan, index, spec)
            for index, spec in enumerate(session.specs)
        }
        return RunWriter(claim_folder(self._order.folder, self._started), info, files)

    def _conclude(self, info: RunInfo, failure: BaseException | None, *, stopped: bool) -> RunInfo:
        recorder = self._recorder
        summary = summarize(
            recorder.records, recorder.samples, self._order.session.size, info.project.targets
        )
        error = str(failure or "")
        if not error and 0 < summary.requests.failed == summary.requests.total:
            error = f"Every request failed. {recorder.records[-1].error}"
        return replace(
            info,
            state="failed" if error else "stopped" if stopped else "finished",
            reshaping=self._reshaping,
            summary=replace(
                summary, warnings=(*(death for death in self._deaths if death != error), *summary.warnings)
            ),
            error=error,
        )

    def _clock(self) -> float:
        return time.perf_counter() - self._origin_s

    async def _start_and_replay(self) -> None:
        order, load = self._order, self._order.project.workload
        await self._session.ensure(order.session)
        clients = [engine.client for engine in self._session.engines]
        context = min(
            client.context_tokens or order.session.plan.first_stage.max_model_len for client in clients
        )
        workload = await asyncio.to_thread(fit_to_context, order.workload, context, load.too_long)
        transport = HttpTransport(clients, load, self._clock, speech=order.session.speech)
        await transport.prepare(workload.block_tokens)
        self._reshaping = workload.changes
        duration_s = workload.duration_s if load.mode == "trace" else load.duration_s or None
        await asyncio.to_thread(self._sensors.read)  # the first reading is slow, and only starts the averages
        self._origin_s = time.perf_counter()
        self._recorder.announce(
            ReplayStarted(requests=len(workload.requests), duration_s=duration_s, reshaping=workload.changes)
        )
        self._recorder.follow_clock(self._clock)
        sampling = asyncio.create_task(self._sample_forever())
        try:
            if load.warmup:
                first = workload.requests[0]
                extra = Workload(
                    requests=(Request(0, first.input_tokens, first.output_tokens),) * load.warmup
                )
                await self._replay(
                    extra, Load(mode="concurrency", concurrency=len(clients)), transport, warmup=True
                )
            await self._replay(workload, load, transport)
        finally:
            sampling.cancel()
        self._recorder.add_sample(await asyncio.to_thread(self._sample))

    async def _replay(
        self, workload: Workload, load: Load, transport: HttpTransport, *, warmup: bool = False
    ) -> None:
        engines = self._session.engines
        replay = Replay(
            workload,
            load,
            self._order.project.routing,
            engines=len(engines),
            transport=transport,
            clock=self._clock,
            on_record=self._recorder.add_record,
            warmup=warmup,
        )

        def take_out(engine: Engine) -> None:
            replay.router.remove_engine(engine.index)
            death = f"Engine {engine.index} stopped during the run. {engine.status.phase}"
            if death not in self._deaths:
                self._deaths.append(death)
            if all(each.status.state == "failed" for each in engines):
                replay.abort(EdgeTunerError(death))

        for engine in engines:
            engine.on_death = take_out
            if engine.status.state == "failed":
                take_out(engine)
        await replay.play()

    async def _sample_forever(self) -> None:
        while True:
            self._recorder.add_sample(await asyncio.to_thread(self._sample))
            await asyncio.sleep(_SAMPLE_EVERY_S)

    def _sample(self) -> Sample:
        # A simulated engine's own memory says nothing about the engine that it stands in for.
        real, session = isinstance(self._kind, RealKind), self._session
        sizes = tuple(engine.memory_bytes() if real else None for engine in session.engines)
        now = self._sensors.read()
        used = pool_used_bytes(self._order.session.plan, session.before_start, now, sizes) if real else None
        return Sample(at_s=self._clock(), sensors=now, pool_used_bytes=used, engine_memory_bytes=sizes)
