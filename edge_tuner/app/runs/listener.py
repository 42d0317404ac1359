"""What the run controller tells the window or the command line."""

from pathlib import Path

from edge_tuner.app.project.services.setup import AnySetup
from edge_tuner.app.tuning.searches import SearchProgress
from edge_tuner.schema.run.jobs import OpenJob
from edge_tuner.schema.run.records import RunInfo
from edge_tuner.schema.worker_messages import AskEnded, Event, JobEnded, Replied, TurnReplied


class RunListener:
    """A face of the app overrides what it shows. Every method is called on the controller's thread."""

    def changed(self) -> None:
        """Some of the controller's state may be different."""

    def prepared(self, setup: AnySetup) -> None:
        """A set-up has been planned again with what its engine can do, and is about to be sent."""

    def refused(self, message: str) -> None:
        """A set-up could not be prepared, so there is no run to show."""

    def job_found(self, job: OpenJob) -> None:
        """The machine is busy with another client's job, which is now the controller's `found`."""

    def job_began(self, job: OpenJob) -> None:
        """A job has been sent to the worker, or is now being followed."""

    def searched(self, search: SearchProgress) -> None:
        """The job is a search, which has begun, has told of its state, or has ended."""

    def job_ended(self, job: OpenJob, ended: JobEnded) -> None:
        """The job has ended or was refused, or its worker has been lost."""

    def began(self) -> None:
        """One of the job's runs has begun. The controller's `live` now tells of it."""

    def progressed(self, event: Event) -> None:
        """The controller's `session` has taken in this event."""

    def stored(self, run: RunInfo) -> None:
        """A run has ended, whole or not, and has a folder."""

    def repeated(self, folders: list[Path]) -> None:
        """All of several runs that were asked for together have finished."""

    def mirrored(self, folders: list[Path], problems: list[str]) -> None:
        """A far machine's runs that ended without this client have been copied here, or could not be."""

    def searches_mirrored(self, folders: list[Path], problems: list[str]) -> None:
        """A far machine's calibrations have been copied, and its new searches into these folders."""

    def learned(self) -> None:
        """The memory or the speed that a run measured has been kept for later plans."""

    def learning_failed(self, message: str) -> None:
        """The memory or the speed that a run measured could not be kept."""

    def replied(self, reply: Replied) -> None:
        """The reply to one of the playground's prompts has grown."""

    def turn_replied(self, reply: TurnReplied) -> None:
        """The playground's turn through a pipeline has got further, or has ended."""

    def answered(self, ended: AskEnded) -> None:
        """All of the playground's prompts have ended."""
