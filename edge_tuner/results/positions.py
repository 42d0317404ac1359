"""Counts what a client has had of a job, as lines of the files in its runs' folders.

A run stores its ended requests, samples and log lines in the order in which it announces them. So these
counts say exactly where in each file a client that was away must go on.
"""

from edge_tuner.results.folder import REQUESTS_FILE, SAMPLES_FILE, log_file
from edge_tuner.schema.run.jobs import JobPosition
from edge_tuner.schema.worker_messages import ONLY_SERVICE, Event, RunBegan, RunEnded, RunUpdate


def advance(position: JobPosition, event: Event) -> None:
    """Moves the position past one of its job's events."""
    if isinstance(event, RunBegan):
        position.run = event.number
        position.lines = {}
    elif isinstance(event, RunEnded):
        position.run += 1
        position.lines = {}
    elif isinstance(event, RunUpdate):
        for service, update in {ONLY_SERVICE: event, **event.services}.items():
            _count_lines(position.lines.setdefault(service, {}), update)


def copy_of(position: JobPosition) -> JobPosition:
    lines = {service: dict(counts) for service, counts in position.lines.items()}
    return JobPosition(position.job, position.run, lines)


def _count_lines(counts: dict[str, int], update: RunUpdate) -> None:
    files = [REQUESTS_FILE for record in update.records if record.ended_s is not None]
    files += [SAMPLES_FILE] * len(update.samples)
    files += [log_file(line.engine) for line in update.log]
    for name in files:
        counts[name] = counts.get(name, 0) + 1
