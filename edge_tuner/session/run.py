"""One run, from its folder and its engines to its summary."""

import asyncio
import time
from collections.abc import Sequence
from datetime import datetime

from msgspec.structs import replace

from edge_tuner import __version__
from edge_tuner.deploy.native import file_name, native_file
from edge_tuner.engines.client import EngineClient
from edge_tuner.kinds.table import kind_named
from edge_tuner.results.folder import RunWriter, claim_folder
from edge_tuner.results.tally import Tally
from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.schema.load import Load
from edge_tuner.schema.protocol import ReplayStarted, RunEnded, StartRun
from edge_tuner.schema.records import RunInfo
from edge_tuner.schema.workload import Request, Workload
from edge_tuner.session.engine import Engine
from edge_tuner.session.recorder import Recorder
from edge_tuner.session.replay import Replay
from edge_tuner.session.sampler import Sampler, is_busy
from edge_tuner.session.session import Session
from edge_tuner.session.transport import SpeechTransport, TextTransport, Transport
from edge_tuner.workloads.reshape import fit_to_context


class Run:
    def __init__(self, order: StartRun, session: Session, recorder: Recorder) -> None:
        self._order = order
        self._session = session
        self._recorder = recorder
        self._started = datetime.now().astimezone()
        kind = kind_named(order.session.kind)
        self._info = RunInfo(
            version=__version__,
            started=self._started.isoformat(timespec="milliseconds"),
            state="running",
            engine=kind.name,
            engine_version=order.session.engine_version,
            simulated=kind.simulated,
            project=order.project,
            plan=None if kind.attached else order.session.plan,
            speech=order.workload.spoken,
            reshaping=order.workload.changes,
        )
        self._tally = Tally(order.session.size, order.project.targets)
        self._origin_s = 0.0
        self._stop_asked = False
        self._work: asyncio.Task[None] | None = None

    def stop(self) -> None:
        """Cancels the work once only, so that a second Stop cannot interrupt the clean-up."""
        if self._work and not self._stop_asked:
            self._work.cancel()
        self._stop_asked = True

    async def execute(self) -> RunEnded:
        try:
            writer = await asyncio.to_thread(self._open_folder)
        except EdgeTunerError as error:
            return RunEnded(error=str(error), exit_status=error.exit_status)
        self._recorder.begin(writer, self._tally)
        self._work = asyncio.create_task(self._start_and_replay(writer))
        if self._stop_asked:
            self._work.cancel()
        await asyncio.wait([self._work])
        self._recorder.end()
        failure = None if self._work.cancelled() else self._work.exception()
        info = await asyncio.to_thread(self._conclude, failure, stopped=self._work.cancelled())
        try:
            await asyncio.to_thread(writer.close, info)
        except EdgeTunerError as error:
            info = replace(info, state="failed", error=str(error))
        if failure and not isinstance(failure, EdgeTunerError):
            raise failure
        status = failure.exit_status if isinstance(failure, EdgeTunerError) else int(bool(info.error))
        return RunEnded(run=info, folder=str(writer.folder), error=info.error, exit_status=status)

    def _open_folder(self) -> RunWriter:
        session, workload = self._order.session, self._order.workload
        files = {
            file_name(session.plan, index): native_file(session.plan, index, spec)
            for index, spec in enumerate(session.specs)
        }
        self._info = replace(
            self._info,
            workload_digest=workload.digest(),
            audio_digest=session.voice.audio_digest() if session.voice else "",
        )
        folder = claim_folder(self._order.folder, self._started)
        return RunWriter(folder, self._info, files, workload, session.voice)

    def _conclude(self, failure: BaseException | None, *, stopped: bool) -> RunInfo:
        error, counts = str(failure or ""), self._tally.counts
        if not error and 0 < counts.failed == counts.total:
            error = f"Every request failed. {self._tally.causes.most_common(1)[0][0][1]}"
        notes = tuple(note for note in self._info.notes if note != error)
        return replace(
            self._info,
            state="failed" if error else "stopped" if stopped else "finished",
            notes=notes,
            summary=self._tally.summary(notes),
            error=error,
        )

    def _clock(self) -> float:
        return time.perf_counter() - self._origin_s

    def _note(self, warning: str) -> None:
        if warning not in self._info.notes:
            self._info = replace(self._info, notes=(*self._info.notes, warning))

    async def _start_and_replay(self, writer: RunWriter) -> None:
        order, load = self._order, self._order.project.workload
        await self._session.ensure(order.session)
        clients = [engine.client for engine in self._session.engines]
        transport, workload = await self._prepare(clients)
        replay = await asyncio.to_thread(self._replay_of, workload, load, transport)
        sampler = Sampler(order.session, self._session, self._clock)
        at_rest = await sampler.at_rest()
        if any(map(is_busy, at_rest.engines)):
            self._note("An engine was busy with other requests when the run began.")
        self._info = replace(self._info, power_mode=at_rest.sensors.power_mode)
        writer.update(self._info)
        duration_s = workload.duration_s if load.mode == "trace" else load.duration_s or None
        self._origin_s = time.perf_counter()
        self._recorder.announce(
            ReplayStarted(requests=len(workload.requests), duration_s=duration_s, reshaping=workload.changes)
        )
        self._recorder.follow_clock(self._clock)
        self._recorder.add_sample(replace(at_rest, at_s=0))
        sampling = asyncio.create_task(sampler.forever(self._recorder.add_sample))
        try:
            if load.warmup:
                extra = replace(workload, requests=(_warm_up_like(workload),) * load.warmup)
                paced = Load(mode="concurrency", concurrency=len(clients))
                await self._play(self._replay_of(extra, paced, transport, warmup=True))
                self._recorder.add_sample(await sampler.sample())  # the engines' counts start again here
            await self._play(replay)
        finally:
            sampling.cancel()
            if refused := sorted({field for client in clients for field in client.refused}):
                self._note(f"An engine refused {' and '.join(refused)}, so its requests went without.")
        self._recorder.add_sample(await sampler.sample(last=True))

    async def _prepare(self, clients: Sequence[EngineClient]) -> tuple[Transport, Workload]:
        session, load, workload = self._order.session, self._order.project.workload, self._order.workload
        context = min(client.context_tokens or session.plan.first_stage.max_model_len for client in clients)
        transport: SpeechTransport | TextTransport
        if session.voice:
            transport = SpeechTransport(clients, load, self._clock, session.voice)
        else:
            transport = TextTransport(clients, load, self._clock)
            workload = await transport.prepare(workload, context)
        fitted = await asyncio.to_thread(fit_to_context, workload, context, load.too_long)
        digest = self._info.workload_digest if fitted is workload else await asyncio.to_thread(fitted.digest)
        self._info = replace(self._info, reshaping=fitted.changes, sent_digest=digest)
        return transport, fitted

    def _replay_of(
        self, workload: Workload, load: Load, transport: Transport, *, warmup: bool = False
    ) -> Replay:
        return Replay(
            workload,
            load,
            self._order.project.routing,
            engines=self._order.session.size,
            transport=transport,
            clock=self._clock,
            on_record=self._recorder.add_record,
            warmup=warmup,
        )

    async def _play(self, replay: Replay) -> None:
        engines = self._session.engines

        def take_out(engine: Engine) -> None:
            replay.router.remove_engine(engine.index)
            self._note(death := f"Engine {engine.index} stopped during the run. {engine.status.phase}")
            if all(each.status.state == "failed" for each in engines):
                replay.abort(EdgeTunerError(death))

        for engine in engines:
            engine.on_death = take_out
            if engine.status.state == "failed":
                take_out(engine)
        await replay.play()


def _warm_up_like(workload: Workload) -> Request:
    """As large as the first request, but with nothing that it could find in a prefix cache."""
    first = workload.requests[0]
    return Request(0, first.input_tokens, first.output_tokens, turn=first.turn if workload.spoken else None)
