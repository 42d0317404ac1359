"""Replays on a virtual clock: of requests to one service, or of turns through a pipeline."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import partial

from msgspec.structs import replace

from edge_tuner.pipeline.turns import Step, Turns
from edge_tuner.routing.prefixes import prefix_keys_of_messages, prefix_keys_of_request
from edge_tuner.scheduling.job import Job
from edge_tuner.schema.plan.model import CHAT, SPEAK, TRANSCRIBE
from edge_tuner.schema.project.load import Load
from edge_tuner.schema.project.project import Project
from edge_tuner.schema.run.records import RequestRecord
from edge_tuner.schema.run.workload import Message, Request, Workload
from edge_tuner.search.prediction.jobs import PromptJobs, conversation_job, sentence_job, speech_job
from edge_tuner.search.prediction.services import PredictedService, VirtualServices
from edge_tuner.simulation.answers import ANSWER_TOKENS, answer_text
from edge_tuner.tasks.table import TASKS
from edge_tuner.workloads.reshape import fit_to_context
from edge_tuner.workloads.schedule import UNDRAINED, Schedule, opening_record

OnEnd = Callable[[RequestRecord], object]


class VirtualReplay(ABC):
    """Follows one workload's schedule. A prediction plays one, or one for each service side by side."""

    def __init__(self, workload: Workload, load: Load, services: VirtualServices, on_end: OnEnd) -> None:
        self.schedule = Schedule(workload, load)
        self._requests = workload.requests
        self._services = services
        self._on_end = on_end

    @abstractmethod
    def send(self, index: int, arrival_s: float) -> None:
        """Sends the workload's request with this index, which is due."""

    @abstractmethod
    def give_up(self) -> None:
        """Accounts for the requests that were never sent, once the schedule is over."""

    def _note(self, record: RequestRecord) -> None:
        if record.ended_s is not None:
            self._on_end(record)
            self.schedule.request_ended(record.id, self._services.now, rejected=record.state == "rejected")


class RequestReplay(VirtualReplay):
    def __init__(
        self,
        name: str,
        service: PredictedService,
        workload: Workload,
        services: VirtualServices,
        on_end: OnEnd,
    ) -> None:
        load = service.project.workload
        context_tokens = service.plan.first_stage.max_model_len
        fitted = fit_to_context(workload, context_tokens, load.too_long)
        super().__init__(fitted, load, services, on_end)
        self._name = name
        self._task = TASKS[service.plan.model.task]
        self._prompt_jobs = PromptJobs(
            fitted, load, service.speeds, context_tokens, services.block_tokens(name)
        )
        services.follow(name, self._note)

    def send(self, index: int, arrival_s: float) -> None:
        request = self._requests[index]
        record = self._record_of(index, arrival_s)
        self._services.submit(self._name, record, self._job_of(request), prefix_keys_of_request(request))

    def give_up(self) -> None:
        for index in list(self.schedule.stranded()):
            self._services.note_unsent(self._name, self._record_of(index, self._services.now))

    def _record_of(self, index: int, arrival_s: float) -> RequestRecord:
        return opening_record(
            index,
            self._requests[index],
            arrival_s,
            self._services.now,
            forces_length=self._task.forces_length,
        )

    def _job_of(self, request: Request) -> Job:
        if self._task.replies_with_audio and request.turn:
            return speech_job(request.turn.messages[-1].content, request.input_tokens, request.output_tokens)
        if not self._task.shares_prefixes:
            return Job(max(1, request.input_tokens), request.output_tokens)
        return self._prompt_jobs.job_of(request)


class TurnReplay(VirtualReplay):
    """Drives the same `Turns` as a real run. Every transcript is right, and every answer has one length."""

    def __init__(
        self,
        project: Project,
        predicted: Mapping[str, PredictedService],
        workload: Workload,
        services: VirtualServices,
        on_end: OnEnd,
    ) -> None:
        super().__init__(workload, project.workload, services, on_end)
        self._predicted = predicted
        plans = {name: predicted[name].plan for name in project.pipeline}
        tasks = {name: plan.model.task for name, plan in plans.items()}
        contexts = (plan.first_stage.max_model_len for plan in plans.values() if plan.model.task == CHAT)
        self._turns = Turns(tasks, project.assistant, next(contexts, 0), self, self._note)
        self._listens = TRANSCRIBE in tasks.values()
        self._answer_tokens = min(ANSWER_TOKENS, project.assistant.max_reply_tokens)
        for name in tasks:
            services.follow(name, partial(self._turns.take_record, name))

    def send(self, index: int, arrival_s: float) -> None:
        typed = None if self._listens else _words_of(self._requests[index])
        self._turns.begin(self._record_of(index, arrival_s), typed)

    def give_up(self) -> None:
        now = self._services.now
        unsent = list(self.schedule.stranded())
        self._turns.end_all("cancelled", now, UNDRAINED)
        for index in unsent:
            self._on_end(
                replace(self._record_of(index, now), state="cancelled", ended_s=now, error=UNDRAINED)
            )

    def submit(self, step: Step) -> None:
        if step.task == TRANSCRIBE:
            self._submit_recording(step)
        elif step.task == SPEAK:
            self._services.submit(step.service, step.record, sentence_job(step.messages[0].content))
        else:
            self._submit_prompt(step)

    def cancel(self, step: Step, reason: str) -> None:
        self._services.cancel(step.service, step.record.id, reason)

    def _submit_recording(self, step: Step) -> None:
        assert step.record.turn is not None
        request = self._requests[step.record.turn]

        def take_transcript(_before: int, tokens: int) -> None:
            if tokens >= request.output_tokens:
                self._turns.take_text(step, _words_of(request), self._services.now)

        job = Job(request.input_tokens, request.output_tokens)
        self._services.submit(step.service, step.record, job, on_output=take_transcript)

    def _submit_prompt(self, step: Step) -> None:
        def take_tokens(before: int, tokens: int) -> None:
            self._turns.take_text(step, answer_text(before, tokens), self._services.now)

        answer = Message("assistant", answer_text(0, self._answer_tokens).strip())
        block_tokens = self._services.block_tokens(step.service)
        speeds = self._predicted[step.service].speeds
        job = conversation_job(step.messages, answer, self._answer_tokens, block_tokens, speeds)
        self._services.submit(
            step.service, step.record, job, prefix_keys_of_messages(step.messages), take_tokens
        )

    def _record_of(self, index: int, arrival_s: float) -> RequestRecord:
        return opening_record(
            index, self._requests[index], arrival_s, self._services.now, forces_length=False
        )

    def _note(self, record: RequestRecord) -> None:
        super()._note(record)
        if record.ended_s is not None and not self.schedule.continues(record.id):
            self._turns.end_conversation(record.conversation)


def _words_of(request: Request) -> str:
    """Returns what the user says. A recording with no transcript is given as many words as it would hold."""
    if request.turn and request.turn.messages:
        return request.turn.messages[-1].content
    return answer_text(0, request.output_tokens)
