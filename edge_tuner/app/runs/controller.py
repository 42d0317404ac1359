"""Decides what the worker does, for the window and the command line alike."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from msgspec.structs import replace

from edge_tuner.app.project.services.setup import AnySetup, ServicesSetup, with_each_engine_asked
from edge_tuner.app.project.setup import with_inspected_engine
from edge_tuner.app.runs.following.job_follower import JobFollower, Tracker
from edge_tuner.app.runs.orders import planned_identity, run_order, service_orders
from edge_tuner.app.runs.playground.commands import ask_command, turn_command
from edge_tuner.app.runs.progress import RunDescription, RunProgress
from edge_tuner.machine.machine import Machine
from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.schema.run.audio import Recording
from edge_tuner.schema.run.endpoints import Exposure
from edge_tuner.schema.run.running import Running
from edge_tuner.schema.run.workload import Message
from edge_tuner.schema.worker_messages import (
    ONLY_SERVICE,
    AskEnded,
    Command,
    JobOrder,
    ServiceOrder,
    StartRun,
    StartSeries,
    StartServing,
    StopAsking,
    StopEngines,
    StopRun,
)

T = TypeVar("T")

_PREPARING = "preparing"


class RunController(JobFollower[Tracker]):
    """Has a machine's worker do one thing at a time: runs in turn, serving, prompts or a search.

    The window's `Runner` and the command line's `RunConsole` each make one, and call it on the executor's
    thread only. `track` makes the record of each run: the window's keeps every request, and a command's
    keeps none.
    """

    _started_job = ""  # the id of the last job that this client started itself

    @property
    def preparing(self) -> bool:
        return self._executor.busy(_PREPARING)

    @property
    def running(self) -> bool:
        """A run that is being prepared counts, and so does a search between its trials. Prompts do not."""
        preparing_run = self.preparing and not self._prompts_are_unsent
        return preparing_run or self.job is not None

    @property
    def can_be_asked(self) -> bool:
        is_serving = bool(self.live and self.live.replay and self.live.replay.url) and not self.stopping
        return not self.asking and (is_serving or not self.running)

    @property
    def outlives_window(self) -> bool:
        """Tells whether there is a job that can go on without this client."""
        return self.job is not None and not self.machine.is_local

    @property
    def stop_is_unsent(self) -> bool:
        """Tells whether the job is going on in spite of a stop, which waits for the link."""
        return self.stopping and bool(self.link_down)

    def is_stale(self, setup: AnySetup) -> bool:
        """Tells whether any engines that are up were started from another plan."""
        ours = [service for service in self._services if service.session.running is not Running.ATTACHED]
        if not (ours and self.has_engines):
            return False
        planned = planned_identity(setup)
        return any(service.session.identity != planned.get(service.name) for service in ours)

    def use(self, machine: Machine) -> bool:
        """Turns to a machine, and stops its engines on the last one. Returns False while it has a job."""
        if machine is not self.machine:
            if self.job:
                return False
            self._drop_unsent_prompts()
            self._let_go("The device was changed.")
            self.machine = machine
            self._listener.changed()
        if not machine.is_local:
            self._connection()  # It finds any job that is open there.
        return True

    def forget_run(self) -> None:
        """Drops the last run or search, unless it is still going on. Engines that are up stay known."""
        if self.running:
            return
        self.live = None
        self.search = None
        if not (self.has_engines or self.asking):
            self.session = None
        self._listener.changed()

    def start_worker(self) -> None:
        """Lets the worker load ahead of its first use, which would otherwise start it."""
        self._connection()

    def start(self, *setups: AnySetup, force: bool = False, rounds: int = 1) -> None:
        """Plans each set-up once, whatever its earlier runs teach, and then runs them in turn."""
        if not self.running:
            self._drop_unsent_prompts()
            self._prepare(setups, partial(run_order, force=force), partial(self.run_in_turn, rounds=rounds))

    def run_in_turn(self, orders: Sequence[StartRun], rounds: int = 1) -> None:
        """Runs the orders one after another, `rounds` times over. A run that does not finish ends that."""
        self.start_job(StartSeries(tuple(orders), rounds))
        self._begin_run(0, orders[0].project, orders[0].services)

    def serve(self, setup: AnySetup, exposure: Exposure, *, force: bool = False) -> None:
        def order_for(ready: AnySetup) -> StartServing:
            services = service_orders(ready, force=force)
            # Clients call each service by itself, so there are no turns to record.
            project = replace(ready.project, pipeline=())
            return StartServing(project=project, services=services, exposure=exposure)

        def send(orders: list[StartServing]) -> None:
            self.start_job(orders[0])
            self._begin_run(0, orders[0].project, orders[0].services)

        if not self.running:
            self._drop_unsent_prompts()
            self._prepare([setup], order_for, send)

    def prepare_job(self, setup: AnySetup, order_for: Callable[[AnySetup], JobOrder]) -> None:
        """Starts a job whose order is slow to make. `order_for` gets the set-up with its engines asked."""
        if not self.running:
            self._drop_unsent_prompts()
            self._prepare([setup], order_for, lambda orders: self.start_job(orders[0]))

    def start_job(self, order: JobOrder) -> None:
        """Starts a job on the machine that is in use. The caller has made sure that none is `running`."""
        self._drop_unsent_prompts()
        job = self._connection().start(order)
        self._started_job = job.id
        self._begin_job(job)
        self._listener.changed()

    def follow(self) -> None:
        """Makes the job that was `found` this client's own to show and to stop, from its beginning."""
        if job := self.found:
            self._drop_unsent_prompts()
            self._executor.cancel(_PREPARING)
            self._connection().follow(job)
            self._begin_job(job)
            self._listener.changed()

    def stop_found(self) -> None:
        """Stops another client's job and its engines, and follows it to its end."""
        if self.found:
            self.follow()
            self.stop_engines()

    def ask(
        self,
        setup: AnySetup,
        prompts: tuple[tuple[Message, ...], ...],
        count_as: str = "",
        service: str = ONLY_SERVICE,
        recordings: tuple[Recording, ...] = (),
    ) -> None:
        """Sends the playground's prompts to one service. A transcriber takes a recording for each prompt."""
        self._ask(setup, partial(ask_command, setup, service, prompts, count_as, recordings))

    def ask_turn(
        self, setup: ServicesSetup, said: Recording | str, earlier: Sequence[tuple[str, str]] = ()
    ) -> None:
        """Takes a recording or a text through the pipeline. `earlier` pairs what was said with replies."""
        self._ask(setup, partial(turn_command, setup, said, earlier))

    def stop(self) -> None:
        """Ends the job. Engines that are serving stay warm."""
        self._stop_work(StopRun())

    def stop_engines(self) -> None:
        self._stop_work(StopEngines())

    def stop_asking(self) -> None:
        self._drop_unsent_prompts()
        if self._worker:
            self._worker.send(StopAsking())
        self._listener.changed()

    def leave(self) -> None:
        """Lets a far job go on without this client, which then finds it again as another's."""
        if self.outlives_window:
            self._let_go(f"It goes on, on {self.machine.label}.")
            self._listener.changed()

    def shut_down(self) -> None:
        """Returns when this client's own job and engines have gone, unless the link to them is down.

        A job that it only follows goes on.
        """
        self._executor.cancel(_PREPARING)
        if self._worker:
            if self.job and self.job.id == self._started_job and not self.machine.is_local:
                self._worker.stop(StopRun())
            self._worker.close()
            self._worker = None

    def _let_go(self, why: str) -> None:
        self._executor.cancel(_PREPARING)
        if self._worker:
            self._worker.close_in_background()
            self._worker = None
        self._end_all(EdgeTunerError(why))

    def _ask(self, setup: AnySetup, command_for: Callable[[Sequence[ServiceOrder]], Command]) -> None:
        """A run that is serving gets the command, whatever the plan has become."""

        def send(services: Sequence[ServiceOrder]) -> None:
            try:
                command = command_for(services)
            except EdgeTunerError as error:
                self._refuse(str(error))
                return
            if self.link_down:
                self._refuse(self.link_down)
                return
            self._prompts_are_unsent = False
            if not self.running:
                self._services = services
                self.session = RunProgress(RunDescription.of(setup.project, services))
            self._connection().send(command)

        if not self.can_be_asked:
            return
        if not self.running:
            self.use(setup.host.machine)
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

        self.use(setups[0].host.machine)
        if self.link_down:
            self._refuse(self.link_down)
        elif self.found:
            self._refuse(f"{self.machine.label} is busy with {self.found.description}.")
        else:
            self._executor.start(_PREPARING, work, done, self._refuse)
            self._listener.changed()

    def _refuse(self, message: str) -> None:
        if self._prompts_are_unsent:
            self._receive(AskEnded(error=message))
        else:
            self._listener.changed()
            self._listener.refused(message)

    def _drop_unsent_prompts(self) -> None:
        if self._prompts_are_unsent:
            self._executor.cancel(_PREPARING)
            self._receive(AskEnded())

    def _stop_work(self, command: StopRun | StopEngines) -> None:
        self._drop_unsent_prompts()
        self._executor.cancel(_PREPARING)
        if self._worker:
            self._worker.stop(command)
        self.stopping = self.running
        self._listener.changed()
