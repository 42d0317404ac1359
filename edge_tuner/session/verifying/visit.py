"""One device's part in a verification: meeting it, replaying on it, and watching it meanwhile."""

import asyncio
import logging
import secrets
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from datetime import datetime
from functools import partial

from msgspec.structs import replace

from edge_tuner.kinds.table import protocol_of
from edge_tuner.protocols.protocol import EngineClient
from edge_tuner.schema.errors import BadInputError, EdgeTunerError, KeyRefusedError, UnreachableError
from edge_tuner.schema.project.project import Project, Routing
from edge_tuner.schema.run.records import RequestRecord, Sample
from edge_tuner.schema.run.verification import Device, DeviceReplay, ReplayOnDevices, Trouble
from edge_tuner.schema.run.workload import Workload
from edge_tuner.schema.worker_messages import ONLY_SERVICE, with_service_name
from edge_tuner.session.engines.sessions import Sessions
from edge_tuner.session.live_service import LiveService
from edge_tuner.session.observer import Unobserved
from edge_tuner.session.runs.passes import Passes, pipeline_passes, service_passes
from edge_tuner.session.runs.replay import Replay
from edge_tuner.session.runs.speaking import spoken_by
from edge_tuner.session.stoppable import run_until_one_ends
from edge_tuner.session.traffic import Traffic
from edge_tuner.storage.log import without_keys
from edge_tuner.tasks.speak import SpeakRequest, ordered_voice
from edge_tuner.workloads.recordings.listening import unspoken_texts, with_recordings

_log = logging.getLogger(__name__)

_ANSWER_WITHIN_S = 10.0
_ROUND_TRIPS = 4
_REST_S = 0.3  # over which the load of other programs is read
_WATCH_EVERY_S = 2.0
_MISSES_TO_GIVE_UP = 2
_TIMER_SLACK_S = 0.01


class _TroubleError(Exception):
    """Ends a visit early."""

    def __init__(self, trouble: Trouble, message: str) -> None:
        super().__init__(message)
        self.trouble = trouble


@contextmanager
def _blaming(otherwise: Trouble) -> Iterator[None]:
    """Gives an error its likely cause, which is `otherwise` unless the error's class tells a better one."""
    try:
        yield
    except KeyRefusedError as error:
        raise _TroubleError("wrong key", str(error)) from None
    except UnreachableError as error:
        raise _TroubleError("unreachable", str(error)) from None
    except EdgeTunerError as error:
        raise _TroubleError(otherwise, str(error)) from None


class DeviceVisit:
    """`replay_on_devices` makes one for each device. It connects only to that device's endpoints."""

    def __init__(self, order: ReplayOnDevices, device: Device) -> None:
        self._order = order
        self._device = device
        workloads = [order.turns] if order.turns else [service.workload for service in order.services]
        self.total = sum(len(workload.requests) for workload in workloads if workload)
        self.done = 0
        started = datetime.now().astimezone().isoformat(timespec="milliseconds")
        self._seen = DeviceReplay(device=device.name, started=started)
        self._sessions = Sessions(lambda _: Unobserved())
        self._origin_s = time.perf_counter()
        self._stalls: asyncio.Queue[str] = asyncio.Queue()
        self._heard_at_s: dict[str, float] = {}  # when each service last completed a request

    async def make(self, wait_for_start: Callable[[], Awaitable[None]]) -> DeviceReplay:
        """Returns what was seen. Whatever goes wrong is noted there, so that it touches no other device."""
        seen = self._seen
        endpoint = next(iter(self._device.endpoints.values()))
        try:
            with closing(protocol_of(endpoint.url).connect(endpoint)) as client:
                await self._visit(client, wait_for_start)
        except _TroubleError as error:
            seen.trouble = error.trouble
            seen.error = str(error)
        except Exception as error:  # a bug, or an answer that no reader expected
            _log.exception("A device could not be verified.")
            seen.trouble = "failing"
            seen.error = f"Unexpected error: {error!r}"
        finally:
            await self._sessions.stop()
        self.done = self.total
        self._hide_keys()
        return seen

    def _hide_keys(self) -> None:
        """A server may quote the key in an error, and verdicts end up in the logs of roll-outs."""
        keys = [endpoint.api_key for endpoint in self._device.endpoints.values()]
        seen = self._seen
        seen.error = without_keys(seen.error, keys)
        for records in seen.records.values():
            for place, record in enumerate(records):
                if record.error:
                    records[place] = replace(record, error=without_keys(record.error, keys))

    async def _visit(self, client: EngineClient, wait_for_start: Callable[[], Awaitable[None]]) -> None:
        seen = self._seen
        with _blaming("not ready"):
            seen.at_rest = await client.serving_report(_ANSWER_WITHIN_S)
            if seen.at_rest:
                await asyncio.sleep(_REST_S)
                seen.at_rest = await client.serving_report(_ANSWER_WITHIN_S)
        with _blaming("unreachable"):
            services = await self._attach()
        seen.round_trip_ms = await _round_trip_ms(client)
        with _blaming("failing"):
            await self._send_test_requests(services)
            passes = await self._prepare(services)
            seen.reshaping = tuple(dict.fromkeys(change for one in passes for change in one.sent.changes))
            await run_until_one_ends(_play([one.warm_up for one in passes]), self._watch_for_stall())
            await wait_for_start()
            seen.before = seen.at_rest and await client.serving_report(_ANSWER_WITHIN_S)
            self._origin_s = time.perf_counter()
            try:
                await run_until_one_ends(
                    _play([one.timed for one in passes]), self._watch_for_stall(), self._watch_device(client)
                )
            finally:
                with suppress(EdgeTunerError):
                    seen.after = seen.before and await client.serving_report(_ANSWER_WITHIN_S)

    async def _attach(self) -> dict[str, LiveService]:
        """The device's own router has the deployment's limits, so the one here has none."""
        orders = [
            replace(service.session, endpoints=(self._device.endpoints[service.name],))
            for service in self._order.services
        ]
        try:
            await self._sessions.ensure(orders)
        except BadInputError as error:  # Its advice, on what to name, is for a project that attaches.
            raise _TroubleError("another model", f"{str(error).partition('. ')[0]}.") from None
        services = {}
        for order in orders:
            name = order.service
            traffic = Traffic(1, Routing(), self._clock, partial(self._note_request, name))
            services[name] = LiveService(order, self._sessions[name], traffic)
            self._seen.served_models[name] = services[name].clients[0].model
        return services

    async def _send_test_requests(self, services: dict[str, LiveService]) -> None:
        """Has each model loaded before anything is timed, and finds a hung engine at the cost of one wait."""
        stall_s = self._order.project.workload.stall_s
        for name, service in services.items():
            began_s = time.monotonic()
            reply = await service.session.engines[0].send_test_request(stall_s)
            if reply.shows_a_fault:
                has_hung = time.monotonic() - began_s >= stall_s - _TIMER_SLACK_S
                message = with_service_name(name, f"It failed a test request. {reply.error}")
                raise _TroubleError("hung" if has_hung else "failing", message)

    async def _prepare(self, services: dict[str, LiveService]) -> list[Passes]:
        order = self._order
        if order.turns:
            turns = await _as_heard_by(services[order.project.pipeline[0]], order.turns, services)
            return [
                await pipeline_passes(_with_salted_prompt(order.project), services, turns, self._note_turn)
            ]
        passes = []
        for service in order.services:
            assert service.workload
            live = services[service.name]
            workload = await _as_heard_by(live, service.workload, services)
            passes.append(await service_passes(live, workload, order.project.workload))
            if passes[-1].was_fitted:
                self._seen.fitted_to_tokens[service.name] = live.context_tokens
        return passes

    def _clock(self) -> float:
        return time.perf_counter() - self._origin_s

    def _note_turn(self, record: RequestRecord) -> None:
        if record.ended_s is not None and not record.warmup:
            self._seen.records.setdefault(ONLY_SERVICE, []).append(record)
            self.done += 1

    def _note_request(self, service: str, record: RequestRecord) -> None:
        if record.ended_s is None:
            return
        if not record.warmup:
            self._seen.records.setdefault(service, []).append(record)
            self.done += 0 if self._order.turns else 1
        if record.state == "completed":
            self._heard_at_s[service] = time.perf_counter()
        elif record.state == "failed":
            silent_s = min(
                record.ended_s - (record.last_output_s or record.arrival_s),
                time.perf_counter() - self._heard_at_s.get(service, 0),
            )
            if silent_s >= self._order.project.workload.stall_s - _TIMER_SLACK_S:
                self._stalls.put_nowait(with_service_name(service, record.error))

    async def _watch_for_stall(self) -> None:
        """Raises once a service has been silent for the whole stall timeout. More would only wait."""
        raise _TroubleError("hung", f"It stopped giving output. {await self._stalls.get()}")

    async def _watch_device(self, client: EngineClient) -> None:
        """Keeps a gateway's readings of its device, and raises if it no longer answers."""
        if not self._seen.before:
            await asyncio.Event().wait()
        misses = 0
        while True:
            await asyncio.sleep(_WATCH_EVERY_S)
            try:
                report = await client.serving_report(_ANSWER_WITHIN_S)
            except EdgeTunerError as error:
                misses += 1
                if misses == _MISSES_TO_GIVE_UP:
                    raise _TroubleError("unreachable", f"It went away during the replay. {error}") from None
                continue
            misses = 0
            if report:
                sensors = report.device.sensors
                self._seen.samples.append(
                    Sample(at_s=self._clock(), sensors=sensors, pool_used_bytes=None, engine_memory_bytes=())
                )


async def _play(replays: Sequence[Replay]) -> None:
    """Waits for every replay's clean-up too, so that each request has its record when this ends."""
    playing = [asyncio.create_task(replay.play()) for replay in replays]
    try:
        await asyncio.gather(*playing)
    finally:
        await asyncio.wait(playing)


async def _round_trip_ms(client: EngineClient) -> float:
    """Returns the least time that a new connection and a trivial question take, as a request's own do."""
    times_s = []
    for _ in range(_ROUND_TRIPS):
        began_s = time.perf_counter()
        if not await client.answers(_ANSWER_WITHIN_S):
            break
        times_s.append(time.perf_counter() - began_s)
    return round(min(times_s, default=0) * 1000, 3)


def _with_salted_prompt(project: Project) -> Project:
    """Ends the system prompt anew each time, so that no turn is in a prefix cache from an earlier visit.

    The prompt itself is cached before the first turn, as in a run. Other workloads salt their own prompts.
    """
    prompt = f"{project.assistant.system_prompt} ({secrets.randbelow(10**6)})".lstrip()
    return replace(project, assistant=replace(project.assistant, system_prompt=prompt))


async def _as_heard_by(
    service: LiveService, workload: Workload, services: dict[str, LiveService]
) -> Workload:
    """Has the device's own voice say any text for which a transcriber's workload has no recording."""
    texts = unspoken_texts(workload) if service.task.takes_audio else []
    if not texts:
        return workload
    speaker = next(other for other in services.values() if other.task.replies_with_audio)
    voice = ordered_voice(speaker.order)
    recordings = {text: await spoken_by(speaker.clients[0], SpeakRequest(text, voice)) for text in texts}
    return await asyncio.to_thread(with_recordings, workload, recordings)
