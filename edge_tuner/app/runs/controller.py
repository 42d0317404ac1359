"""Decides what the worker does, for the window and the command line alike."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Generic, TypeVar

from msgspec.structs import replace

from edge_tuner.app.project.models.learned_memory import learn_from
from edge_tuner.app.project.services.setup import AnySetup, ServicesSetup, with_each_engine_asked
from edge_tuner.app.project.setup import with_inspected_engine
from edge_tuner.app.runs.executor import Executor
from edge_tuner.app.runs.listener import RunListener
from edge_tuner.app.runs.orders import planned_identity, run_order, service_orders
from edge_tuner.app.runs.progress import RunDescription, RunProgress
from edge_tuner.app.tuning.rig import StopFlag
from edge_tuner.machine.local import LOCAL
from edge_tuner.machine.machine import ChildGone, WorkerLink
from edge_tuner.schema.child_messages import Progress
from edge_tuner.schema.errors import BadInputError, EdgeTunerError
from edge_tuner.schema.plan.model import TRANSCRIBE
from edge_tuner.schema.run.audio import Recording
from edge_tuner.schema.run.endpoints import Exposure
from edge_tuner.schema.run.records import RunInfo
from edge_tuner.schema.run.running import Running
from edge_tuner.schema.run.workload import Message
from edge_tuner.schema.worker_messages import (
    ONLY_SERVICE,
    Ask,
    AskEnded,
    AskTurn,
    Command,
    EngineStatus,
    Event,
    Replied,
    RunEnded,
    ServiceOrder,
    StartRun,
    StartServing,
    StopAsking,
    StopEngines,
    StopRun,
    TurnReplied,
)

T = TypeVar("T")
Tracker = TypeVar("Tracker", bound=RunProgress)

_PREPARING = "preparing"
_LEARNING = "learning"
_SERVING_ANOTHER = "The engines that are serving belong to another project. Stop them first."


@dataclass
class _Loan:
    """A search's hold on the worker."""

    stop: StopFlag
    trial: Future[RunEnded] | None = None  # the end of the run that the search is waiting for


class RunController(Generic[Tracker]):
    """Owns the worker, and does one thing with it at a time: runs in turn, serving, prompts or a search.

    The window's `Runner` and the command line's `RunConsole` each make one, and call it on the executor's
    thread only. `track` makes the record of each run: the window's keeps every request, and a command's
    keeps none.
    """

    def __init__(
        self, executor: Executor, listener: RunListener, track: Callable[[RunDescription], Tracker]
    ) -> None:
        self.live: Tracker | None = None  # the run that is going on, or else the last one
        self.session: RunProgress | None = None  # that run, or else the playground's start of engines
        self.stopping = False
        self.asking = False
        self.orders: list[StartRun] = []  # of the runs that were last asked for together
        self.folders: list[Path] = []  # of those that have ended
        self._executor = executor
        self._listener = listener
        self._track = track
        self._worker: WorkerLink | None = None
        self._services: Sequence[ServiceOrder] = ()  # those that the worker was last told to use
        self._loan: _Loan | None = None
        self._prompts_are_unsent = False

    @property
    def preparing(self) -> bool:
        return self._executor.busy(_PREPARING)

    @property
    def running(self) -> bool:
        """A run that is being prepared counts, and so does a search between its trials. Prompts do not."""
        preparing_run = self.preparing and not self._prompts_are_unsent
        run_is_open = self.live is not None and not self.live.ended
        return preparing_run or run_is_open or self._loan is not None

    @property
    def repeating(self) -> bool:
        return len(self.orders) > 1

    @property
    def can_be_asked(self) -> bool:
        is_serving = bool(self.live and self.live.replay and self.live.replay.url) and not self.stopping
        return not self.asking and (is_serving or not self.running)

    @property
    def has_engines(self) -> bool:
        statuses = self.session.statuses if self.session else ()
        return any(status.state in ("starting", "serving", "stopping") for status in statuses)

    def is_stale(self, setup: AnySetup) -> bool:
        """Tells whether any engines that are up were started from another plan."""
        ours = [service for service in self._services if service.session.running is not Running.ATTACHED]
        if not (ours and self.has_engines):
            return False
        planned = planned_identity(setup)
        return any(service.session.identity != planned.get(service.name) for service in ours)

    def start_worker(self) -> None:
        """Lets the worker load ahead of its first use, which would otherwise start it."""
        self._client()

    def start(self, *setups: AnySetup, force: bool = False, rounds: int = 1) -> None:
        """Plans each set-up once, whatever its earlier runs teach, and then runs them in turn."""
        if not self.running:
            self._drop_unsent_prompts()
            self._prepare(setups, partial(run_order, force=force), partial(self.run_in_turn, rounds=rounds))

    def run_in_turn(self, orders: Sequence[StartRun], rounds: int = 1) -> None:
        """Runs the orders one after another, `rounds` times over. A run that does not finish ends that."""
        self._queue_up(list(orders) * rounds)
        self._begin(self.orders[0])

    def serve(self, setup: AnySetup, exposure: Exposure, *, force: bool = False) -> None:
        def order_for(ready: AnySetup) -> StartServing:
            services = service_orders(ready, force=force)
            # Clients call each service by itself, so there are no turns to record.
            project = replace(ready.project, pipeline=())
            return StartServing(project=project, services=services, exposure=exposure)

        if not self.running:
            self._drop_unsent_prompts()
            self._queue_up([])
            self._prepare([setup], order_for, lambda orders: self._begin(orders[0]))

    def ask(
        self,
        setup: AnySetup,
        prompts: tuple[tuple[Message, ...], ...],
        count_as: str = "",
        service: str = ONLY_SERVICE,
        recordings: tuple[Recording, ...] = (),
    ) -> None:
        """Sends the playground's prompts to one service. A transcriber takes a recording for each prompt."""
        project = setup.services[service].project

        def command_for(services: Sequence[ServiceOrder]) -> Ask:
            sessions = {order.name: order.session for order in services}
            if service not in sessions:
                raise EdgeTunerError(_SERVING_ANOTHER)
            return Ask(
                session=sessions.pop(service),
                routing=project.routing,
                sampling=project.playground,
                api=project.workload.api,
                prompts=prompts,
                count_as=count_as,
                recordings=recordings,
                spoken_language=project.workload.spoken_language,
                beside=tuple(sessions.values()),
            )

        self._ask(setup, command_for)

    def ask_turn(
        self, setup: ServicesSetup, said: Recording | str, earlier: Sequence[tuple[str, str]] = ()
    ) -> None:
        """Takes a recording or a text through the pipeline. `earlier` pairs what was said with replies."""

        def command_for(services: Sequence[ServiceOrder]) -> AskTurn:
            tasks = {order.name: order.session.plan.model.task for order in services}
            pipeline = setup.project.pipeline
            if not pipeline:
                raise BadInputError("These services form no pipeline.")
            if any(tasks.get(name) != setup.services[name].task for name in pipeline):
                raise EdgeTunerError(_SERVING_ANOTHER)
            if isinstance(said, Recording) and tasks[pipeline[0]] != TRANSCRIBE:
                raise BadInputError("This pipeline has no service that transcribes. Type the words instead.")
            return AskTurn(project=setup.project, services=tuple(services), said=said, earlier=tuple(earlier))

        self._ask(setup, command_for)

    def lend(self, stop: StopFlag) -> Callable[[StartRun], RunEnded]:
        """Gives the worker to a search until `take_back`. Stopping then also sets the search's flag.

        The search calls the returned function for each trial. It blocks, and raises if the worker is lost.
        """
        loan = _Loan(stop)

        def begin_trial(order: StartRun, trial: Future[RunEnded]) -> None:
            if stop.is_set:
                trial.set_result(RunEnded())
                return
            loan.trial = trial
            self._begin(order)
            self._listener.changed()

        def run_trial(order: StartRun) -> RunEnded:
            trial = Future[RunEnded]()
            self._executor.post(partial(begin_trial, order, trial))
            return self._executor.wait_for(trial)

        self._drop_unsent_prompts()
        self._queue_up([])
        self._loan = loan
        self._listener.changed()
        return run_trial

    def take_back(self) -> None:
        self._loan = None
        self.stopping = False
        self._listener.changed()

    def stop(self) -> None:
        """Ends the run, its repeats or the search. Engines that are serving stay warm."""
        self._stop_work(StopRun())

    def stop_engines(self) -> None:
        self._stop_work(StopEngines())

    def stop_asking(self) -> None:
        self._drop_unsent_prompts()
        if self._worker:
            self._worker.send(StopAsking())
        self._listener.changed()

    def shut_down(self) -> None:
        """Returns when the worker and every engine have gone."""
        self._executor.cancel(_PREPARING)
        if self._loan:
            self._loan.stop.set()
        if trial := self._take_trial():
            trial.set_result(RunEnded())
        if self._worker:
            self._worker.close()
            self._worker = None

    def _client(self) -> WorkerLink:
        if not self._worker:
            self._worker = LOCAL.open_worker(lambda event: self._executor.post(partial(self._receive, event)))
        return self._worker

    def _queue_up(self, orders: list[StartRun]) -> None:
        self.orders = orders
        self.folders = []

    def _ask(self, setup: AnySetup, command_for: Callable[[Sequence[ServiceOrder]], Command]) -> None:
        """A run that is serving gets the command, whatever the plan has become."""

        def send(services: Sequence[ServiceOrder]) -> None:
            try:
                command = command_for(services)
            except EdgeTunerError as error:
                self._refuse(str(error))
                return
            self._prompts_are_unsent = False
            if not self.running:
                self._services = services
                self.session = RunProgress(RunDescription.of(setup.project, services))
            self._client().send(command)

        if not self.can_be_asked:
            return
        self.asking = True
        self._prompts_are_unsent = True
        if self.running and self._services:
            send(self._services)
        else:
            self._prepare([setup], service_orders, lambda orders: send(orders[0]))
        self._listener.changed()

    def _prepare(
        self, setups: Sequence[AnySetup], order_for: Callable[[AnySetup], T], send: Callable[[list[T]], None]
    ) -> None:
        """Asks the engines what they can do and makes the orders, which may take a minute."""

        def work() -> list[tuple[AnySetup, T]]:
            inspected = (with_each_engine_asked(setup, with_inspected_engine) for setup in setups)
            return [(ready, order_for(ready)) for ready in inspected]

        def done(prepared: list[tuple[AnySetup, T]]) -> None:
            for ready, _ in prepared:
                self._listener.prepared(ready)
            send([order for _, order in prepared])
            self._listener.changed()

        self._executor.start(_PREPARING, work, done, self._refuse)
        self._listener.changed()

    def _refuse(self, message: str) -> None:
        if self._prompts_are_unsent:
            self._receive(AskEnded(error=message))
        else:
            self._listener.changed()
            self._listener.refused(message)

    def _begin(self, order: StartRun | StartServing) -> None:
        self._client().send(order)
        self._services = order.services
        self.live = self._track(RunDescription.of(order.project, order.services))
        self.session = self.live
        self._listener.began()

    def _drop_unsent_prompts(self) -> None:
        if self._prompts_are_unsent:
            self._executor.cancel(_PREPARING)
            self._receive(AskEnded())

    def _stop_work(self, command: StopRun | StopEngines) -> None:
        self._drop_unsent_prompts()
        self._executor.cancel(_PREPARING)
        if self._loan:
            self._loan.stop.set()
        if self._worker:
            self._worker.send(command)
        self.stopping = self.running
        self._listener.changed()

    def _take_trial(self) -> Future[RunEnded] | None:
        """Returns the trial that a search is waiting for, which the caller must then settle."""
        if not self._loan:
            return None
        trial = self._loan.trial
        self._loan.trial = None
        return trial

    def _receive(self, event: Event | ChildGone) -> None:
        if isinstance(event, ChildGone):
            self._lose_worker(event.error)
        elif isinstance(event, Replied):
            self._listener.replied(event)
        elif isinstance(event, TurnReplied):
            self._listener.turn_replied(event)
        elif isinstance(event, AskEnded):
            self.asking = False
            self._prompts_are_unsent = False
            self._listener.answered(event)
        elif self.session and (self.session is self.live or isinstance(event, EngineStatus | Progress)):
            self.session.take(event)
            self._listener.progressed(event)
        if isinstance(event, RunEnded):
            self._end_run(event)
        self.stopping = self.stopping and self.running
        self._listener.changed()

    def _end_run(self, ended: RunEnded) -> None:
        if ended.run:
            self._learn_memory(ended.run)
            self._listener.stored(ended.run)
            self.folders.append(Path(ended.folder))
            if self.repeating and not (ended.run.partial or ended.error):
                self._begin_next_repeat()
        if trial := self._take_trial():
            trial.set_result(ended)

    def _begin_next_repeat(self) -> None:
        if len(self.folders) == len(self.orders):
            self._listener.repeated(self.folders)
        elif not self.stopping:
            self._begin(self.orders[len(self.folders)])

    def _learn_memory(self, run: RunInfo) -> None:
        def done(taught_something: bool) -> None:
            if taught_something:
                self._listener.learned()

        def learn() -> bool:
            lessons = [learn_from(service) for service in run.services.values() or [run]]
            return any(lessons)

        self._executor.start(_LEARNING, learn, done, self._listener.learning_failed)

    def _lose_worker(self, error: EdgeTunerError | None) -> None:
        """Ends all that was waiting for the worker. The next command starts a new one."""
        if error is None:  # It went because of `shut_down`, which has already let go of it.
            return
        self._worker = None
        statuses = self.session.statuses if self.session else []
        for status in statuses:  # The engines' guardians have ended them.
            self._receive(replace(status, state="stopped", phase="Stopped"))
        if self.live and not self.live.ended:
            self.live.take(RunEnded(error=str(error), exit_status=error.exit_status))
        if trial := self._take_trial():
            trial.set_exception(error)
        if self.asking and not self._prompts_are_unsent:
            self._receive(AskEnded(error=str(error)))
