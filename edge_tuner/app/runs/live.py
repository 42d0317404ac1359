"""A run with everything that the window draws of it, whether it is going on or was stored."""

from collections import deque
from collections.abc import Iterable, Mapping
from pathlib import Path

from msgspec.structs import replace

from edge_tuner.app.runs.progress import RunDescription, RunProgress
from edge_tuner.results.labels import RunLabel
from edge_tuner.results.stored import StoredRun, log_lines
from edge_tuner.results.summaries.services import tally_for, with_services
from edge_tuner.results.wording import SIMULATED
from edge_tuner.schema.plan.device import Reading
from edge_tuner.schema.run.records import RequestRecord, Summary
from edge_tuner.schema.worker_messages import ONLY_SERVICE, LogLine, ReplayStarted, RunEnded, RunUpdate

LOG_LINES_KEPT = 5000


class LiveRun(RunProgress):
    """The window makes one for each run that it starts or opens, and the Run page draws it."""

    services: "Mapping[str, LiveRun]"

    def __init__(self, about: RunDescription, service: str = ONLY_SERVICE) -> None:
        super().__init__(about, service)
        self.records: dict[int, RequestRecord] = {}  # in order of arrival
        self.open: dict[int, RequestRecord] = {}
        self.closed: list[RequestRecord] = []  # in order of ending
        self.tally = tally_for(about.project, about.engines)
        self.log: deque[LogLine] = deque(maxlen=LOG_LINES_KEPT)
        self.log_lines_seen = 0
        self.label = RunLabel()

    @classmethod
    def of_stored(cls, run: StoredRun) -> "LiveRun":
        info = run.info
        live = cls(RunDescription.of_stored(info))
        live.label = run.label
        live.take(
            ReplayStarted(
                requests=run.summary.requests.total,
                duration_s=None,
                reshaping=info.reshaping,
                served_model=info.model_name,
                served_models={name: service.model_name for name, service in info.services.items()},
            )
        )
        live.take(_as_update(run))
        live.take(RunEnded(run=replace(info, summary=run.summary), folder=str(run.folder), error=info.error))
        return live

    def is_stored_in(self, folder: Path) -> bool:
        return bool(
            self.ended and self.ended.folder and Path(self.ended.folder).resolve() == folder.resolve()
        )

    def by_service(self) -> "Mapping[str, LiveRun]":
        """Returns the parts that have engines: its services, or else itself."""
        return self.services or {ONLY_SERVICE: self}

    def still_open(self) -> Iterable[RequestRecord]:
        return () if self.ended else self.open.values()

    def summary(self) -> Summary:
        """Once the run has ended this is the worker's own, which misses nothing."""
        if self.ended and self.ended.run and self.ended.run.summary:
            return self.ended.run.summary
        services = {name: service.summary() for name, service in self.services.items()}
        self.tally.cover(service.tally for service in self.services.values())
        return with_services(self.tally.headline(), services, self.about.task)

    def latest_sensors(self) -> Reading | None:
        """Returns the sensors as the run last sampled them, or None before its first sample."""
        sampled = (part.tally.samples for part in (self, *self.services.values()) if part.tally.samples)
        return next((samples[-1].sensors for samples in sampled), None)

    def notes(self) -> list[str]:
        """Returns what a reader of its figures should know, warnings aside."""
        state = self.ended.run.state if self.ended and self.ended.run else ""
        changes = "; ".join(self.replay.reshaping) if self.replay else ""
        simulated = [name for name, service in self.about.services.items() if service.simulated]
        notes = {
            SIMULATED: self.about.simulated,
            f"Only {' and '.join(simulated)} ran simulated.": 0 < len(simulated) < len(self.services),
            f"Reshaped: {changes}.": changes,
            "Stopped early, and stored as a partial run.": state == "stopped",
            "It is a partial run.": state == "running",
        }
        return [note for note, applies in notes.items() if applies]

    def _take_progress(self, progress: RunUpdate) -> None:
        super()._take_progress(progress)
        self.tally.samples += progress.samples
        self.log += progress.log
        self.log_lines_seen += len(progress.log)
        for record in progress.records:
            self.records[record.id] = self.open[record.id] = record
            if record.ended_s is not None:
                self.closed.append(self.open.pop(record.id))
                self.tally.add_record(record)


def _as_update(run: StoredRun) -> RunUpdate:
    services = {name: _as_update(service) for name, service in run.services.items()}
    ends_s = (*(record.ended_s for record in run.records), *(update.now_s for update in services.values()))
    engines = range(run.info.engine_count)
    return RunUpdate(
        now_s=max(filter(None, ends_s), default=0),
        records=tuple(sorted(run.records, key=lambda record: record.arrival_s)),
        samples=tuple(run.tally.samples),
        log=tuple(LogLine(engine, line) for engine in engines for line in log_lines(run.folder, engine)),
        services=services,
    )
