"""The life of one engine in a session."""

import asyncio
import logging
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import PurePath

from edge_tuner.engines.log import EngineFailure, EngineLog
from edge_tuner.engines.process import GuardedProcess
from edge_tuner.hardware.sensors import Sensors
from edge_tuner.kinds.kind import LogPatterns
from edge_tuner.kinds.table import ATTACHED_PROTOCOL, KINDS, protocol_of
from edge_tuner.protocols.protocol import EngineClient, ServedModel
from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.schema.run.records import EngineReading
from edge_tuner.schema.run.running import Running
from edge_tuner.schema.worker_messages import Endpoint, EngineState, EngineStatus, SessionOrder
from edge_tuner.session.engines.attaching import find_model, load_model
from edge_tuner.session.engines.launch import Launch
from edge_tuner.session.observer import Observer
from edge_tuner.sizing.ggml.slots import SlotSizing
from edge_tuner.tasks.reply import Reply, Watch
from edge_tuner.tasks.table import TASKS

_log = logging.getLogger(__name__)

_LOOPBACK = "127.0.0.1"
_POLL_S = 0.1
_CPU_WATCH_S = 0.5
_LEAST_WORKING_LOAD = 0.05  # of a core or a GPU. Answering the health checks takes less
_QUICK_EXIT_S = 5
_DYING_S = 3
_WARM_UP_AGAIN_S = 2
_MOST_FILLED_SLOTS = 32
_WARM_UP_TOKENS = 128
_WARMING_UP = "Warming up"
_SIMULATED_LOG = LogPatterns({r"KV cache size:": "Opening its port"}, r"KV cache size: ([\d,]+) tokens")


class Engine:
    """One engine, whether it is started, simulated or attached.

    The `Session` makes one for each start, and stops it. Runs and health checks use its `client`.
    """

    client: EngineClient  # once it is serving

    def __init__(self, index: int, order: SessionOrder, observer: Observer) -> None:
        kind = KINDS[order.plan.kind]
        self._protocol = kind.protocol if order.running is Running.STARTED else ATTACHED_PROTOCOL
        self._log_patterns = _SIMULATED_LOG if order.running is Running.SIMULATED else kind.log
        self.index = index
        self.log = EngineLog(self._log_patterns)
        self.status = EngineStatus(engine=index, state="waiting", phase="Waiting its turn")
        self.died = asyncio.Event()
        self._order = order
        self._observer = observer
        self._process: GuardedProcess | None = None
        self._port = 0
        self._has_closed_its_port = False
        self._connected = False

    @property
    def is_ours(self) -> bool:
        return self._process is not None

    @property
    def served_model(self) -> str:
        """An engine that we start knows its model by a path or a private name, which is of no use to show."""
        return self._order.plan.model.name if self.is_ours else self.client.model

    async def attach(self, endpoint: Endpoint) -> None:
        self._set("starting", "Connecting")
        self._protocol = protocol_of(endpoint.url)
        try:
            self._use(await find_model(self._connect(endpoint), self._order, endpoint.url))
        except EdgeTunerError as error:
            raise self._fail(EngineFailure(str(error), type(error))) from None
        await self._learn_context()
        self._set("serving", "Attached")

    async def join(self, endpoint: Endpoint) -> None:
        """Waits without limit for a planned engine that another tool starts, and warms it up."""
        self._protocol = KINDS[self._order.plan.kind].protocol
        self._set("starting", f"Waiting for {endpoint.url}")
        self._connect(endpoint)
        while failure := await self._warm_up():
            self._set("starting", failure.text)
            await asyncio.sleep(_WARM_UP_AGAIN_S)
        self._set("serving", "Attached")

    async def load_attached_model(self, stall_s: float) -> str:
        """Sends untimed requests, so that no timed one waits for a load. Returns a note if it was cold."""
        state = await self.client.load_state()
        if state is None or state.is_loaded:
            return await load_model(self.client, state, lambda: self.send_test_request(stall_s))
        self._set("starting", "Loading its model")
        within_s = max(stall_s, self._order.plan.init_timeout_s)
        try:
            return await load_model(self.client, state, lambda: self.send_test_request(within_s))
        finally:
            self._set("serving", "Attached")

    async def start(self, launch: Launch) -> None:
        """Returns once the engine has answered a request, or raises the error that its log shows."""
        self._set("starting", self.log.phase)
        self._process = await self._guarded(launch.command, launch, self._take_line, launch.clean_up)
        self._port = launch.port
        self._connect(Endpoint(f"{self._protocol.scheme}://{_LOOPBACK}:{launch.port}"))
        ended = self._process.ended
        began_s = asyncio.get_running_loop().time()
        timeout_s = self._order.plan.init_timeout_s
        preparing = asyncio.create_task(self._prepare(launch))
        try:
            await asyncio.wait([preparing, ended], timeout=timeout_s, return_when=asyncio.FIRST_COMPLETED)
            if preparing.done() and preparing.result():
                await asyncio.wait([ended], timeout=_DYING_S)  # if it is dying, its log has the real cause
        finally:
            preparing.cancel()
            await asyncio.wait([preparing])
        if ended.done():
            was_quick = asyncio.get_running_loop().time() - began_s < _QUICK_EXIT_S
            raise self._fail(self.log.cause_of_exit(ended.result(), was_quick=was_quick))
        if preparing.cancelled():
            late = f"It was not ready after {timeout_s} s. Its last phase: {self.log.phase}."
            raise self._fail(EngineFailure(late))
        if failure := preparing.result():
            raise self._fail(self.log.explained(failure))
        self._set("serving", "Serving")
        ended.add_done_callback(self._notice_death)

    async def stop(self) -> None:
        if self.status.state != "failed":
            self._set("stopping", "Stopping")
        if self._connected:
            self.client.close()
        if self._process:
            await self._process.stop()
        if self.status.state != "failed":
            self._set("stopped", "Stopped")

    def memory_bytes(self) -> int | None:
        return self._process.memory_bytes() if self._process else None

    def cpu_s(self) -> float | None:
        """Returns the time that it has computed for, if it runs as our child. Call it off the loop."""
        return self._process.cpu_s() if self._process else None

    async def readings(self) -> EngineReading:
        return await self.client.readings() if self.status.state == "serving" else EngineReading()

    async def is_alive(self, within_s: float) -> bool:
        """An engine in a long prefill may have no thread free to answer, but is still seen to compute.

        One of ours that has closed its port can never answer again, so this stops it, and it counts as dead.
        """
        if await self.client.answers(within_s):
            return True
        if not self._process:
            return False
        if await _is_refused(self._port):
            # llama.cpp does that at a SIGTERM, and then waits for ever on the requests that it had open.
            with suppress(asyncio.TimeoutError):  # if it is dying, its own status is the better cause
                await asyncio.wait_for(self.died.wait(), _DYING_S)
            self._has_closed_its_port = True
            await self._process.stop()
            return False
        before_s = await asyncio.to_thread(self._process.cpu_s)
        await asyncio.sleep(_CPU_WATCH_S)
        return await asyncio.to_thread(self._process.cpu_s) - before_s > _CPU_WATCH_S / 5

    async def is_suspended(self) -> bool:
        return self._process is not None and await asyncio.to_thread(self._process.is_suspended)

    async def may_be_working(self, over_s: float) -> bool:
        """Returns False only if the engine is seen to use no core, no disk and no GPU for that long."""
        if await self.is_suspended():
            return False
        process = self._process
        # A container's processes are out of sight, and a simulated engine works by sleeping.
        if not process or self._order.plan.image or self._order.running is Running.SIMULATED:
            return True
        cpu_before_s = await asyncio.to_thread(process.cpu_s)
        read_before = await asyncio.to_thread(process.read_bytes)
        await asyncio.sleep(over_s)
        if await asyncio.to_thread(process.cpu_s) - cpu_before_s > _LEAST_WORKING_LOAD * over_s:
            return True
        if await asyncio.to_thread(process.read_bytes) > read_before:  # as when its weights were paged out
            return True
        if not self._order.plan.device.has_gpu:
            return False
        gpu_load = (await asyncio.to_thread(Sensors().read)).gpu_load
        return gpu_load is None or gpu_load > _LEAST_WORKING_LOAD

    async def send_test_request(self, within_s: float, prompt_tokens: int = 2) -> Reply:
        """Sends the task's warm-up request, which no run counts. Its times are by `time.monotonic`."""
        first, *others = TASKS[self._order.plan.model.task].warm_up_requests(self._order, prompt_tokens)
        watch = Watch(time.monotonic, within_s)
        deadline_s = time.monotonic() + within_s
        reply = await self.client.send(first, watch)
        for request in others:
            # An attached server may lack a route that ours all have.
            if reply.error and not self.is_ours and time.monotonic() < deadline_s:
                reply = await self.client.send(request, watch)
        return reply

    def _connect(self, endpoint: Endpoint) -> EngineClient:
        self.client = self._protocol.connect(endpoint)
        self._connected = True
        return self.client

    def _use(self, model: ServedModel) -> None:
        self.client.model = model.name
        self.client.context_tokens = model.context_tokens

    async def _learn_context(self) -> None:
        """Asks for the context of a loaded model, if the list of models did not give it."""
        if self.client.context_tokens is None and (state := await self.client.load_state()):
            self.client.context_tokens = state.context_tokens

    async def _guarded(
        self,
        command: Sequence[str],
        launch: Launch,
        on_line: Callable[[str], None],
        clean_up: Sequence[str] = (),
    ) -> GuardedProcess:
        return await GuardedProcess.start(
            command,
            on_line,
            environment=launch.environment,
            cpus=launch.cpus,
            memory_floor_bytes=self._order.memory_floor_bytes,
            folder=launch.folder,
            clean_up=clean_up,
        )

    async def _prepare(self, launch: Launch) -> EngineFailure | None:
        """Takes a new process as far as its first reply, which would otherwise be slow for the first user."""
        if launch.after_start:
            await _wait_for_port(launch.port)
        for command in launch.after_start:
            if failure := await self._run_after_start(command, launch):
                return failure
        return await self._warm_up()

    async def _warm_up(self) -> EngineFailure | None:
        self._use(await self._wait_for_model())
        if self.status.phase != _WARMING_UP:  # Its log may have said so already.
            self._set("starting", _WARMING_UP)
        plan = self._order.plan
        prompt_tokens = min(_WARM_UP_TOKENS, plan.first_stage.max_model_len // 2)
        reply = await self.send_test_request(plan.init_timeout_s, prompt_tokens)
        if reply.shows_a_fault:
            return EngineFailure(f"Its first request failed. {reply.error}")
        await self._fill_slots()
        await self._learn_context()
        return None

    async def _fill_slots(self) -> None:
        """Leaves the chat template in every slot, or each slot's first user would have to wait for it.

        A first run on the engine is then like any later one. A model without a template refuses this.
        """
        plan = self._order.plan
        slots = min(_MOST_FILLED_SLOTS, plan.first_stage.max_num_seqs)
        is_real = self._order.running is not Running.SIMULATED
        if is_real and issubclass(KINDS[plan.kind].sizing, SlotSizing):
            *_, templated = TASKS[plan.model.task].warm_up_requests(self._order, 1)
            watches = (Watch(time.monotonic, plan.init_timeout_s) for _ in range(slots))
            await asyncio.gather(*(self.client.send(templated, watch) for watch in watches))

    async def _run_after_start(self, command: Sequence[str], launch: Launch) -> EngineFailure | None:
        own_output = EngineLog(self._log_patterns)

        def take_line(line: str) -> None:
            own_output.add(line)
            self._take_line(line)

        process = await self._guarded(command, launch, take_line)
        try:
            status = await asyncio.shield(process.ended)
        finally:
            await process.stop()
        if status == 0:
            return None
        cause = own_output.cause_of_exit(status)
        name = " ".join([PurePath(command[0]).name, *command[1:2]])
        return EngineFailure(f"`{name}` failed. {cause.text}", cause.error)

    async def _wait_for_model(self) -> ServedModel:
        while True:
            with suppress(EdgeTunerError):
                return (await self.client.list_models())[0]
            await asyncio.sleep(_POLL_S)

    def _take_line(self, raw: str) -> None:
        before = self.log.phase
        self._observer.add_log_line(self.index, self.log.add(raw))
        if self.log.phase != before and self.status.phase == before:
            self._set("starting", self.log.phase)

    def _notice_death(self, ended: "asyncio.Task[int]") -> None:
        if self.status.state == "serving" and not ended.cancelled():
            _log.warning("Engine %d died, with status %d.", self.index, ended.result())
            cause = self.log.cause_of_exit(ended.result()).text
            self._set("failed", "It closed its port." if self._has_closed_its_port else cause)
            self.died.set()

    def _fail(self, failure: EngineFailure) -> EdgeTunerError:
        """Marks the engine as failed, and returns the error to raise."""
        _log.warning("Engine %d did not start. %s", self.index, failure.text)
        self._set("failed", failure.text)
        opening = f"Engine {self.index} did not start. " if self._process else ""
        return failure.error(opening + failure.text)

    def _set(self, state: EngineState, phase: str) -> None:
        if state != self.status.state and state != "failed":
            _log.info("Engine %d is %s.", self.index, state)
        self.status = EngineStatus(engine=self.index, state=state, phase=phase, kv_tokens=self.log.kv_tokens)
        self._observer.announce(self.status)


async def _is_refused(port: int) -> bool:
    """Returns whether nothing listens there. Windows also refuses when a listener is busy, so cannot tell."""
    connecting = asyncio.get_running_loop().create_connection(asyncio.Protocol, _LOOPBACK, port)
    try:
        transport, _ = await asyncio.wait_for(connecting, 1)
    except (OSError, asyncio.TimeoutError) as error:
        return isinstance(error, ConnectionRefusedError) and sys.platform != "win32"
    transport.close()
    return False


async def _wait_for_port(port: int) -> None:
    loop = asyncio.get_running_loop()
    while True:
        with suppress(OSError):
            transport, _ = await loop.create_connection(asyncio.Protocol, _LOOPBACK, port)
            transport.close()
            return
        await asyncio.sleep(_POLL_S)
