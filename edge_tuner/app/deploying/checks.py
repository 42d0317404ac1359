"""Gathers what an export gives `edge-tuner verify`: the workload, the targets and the measured run."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from edge_tuner.app.deploying.device_files import spoken_texts, weights_fingerprint
from edge_tuner.app.deploying.measured_runs import find_measured_run
from edge_tuner.app.project.services.setup import AnySetup
from edge_tuner.app.runs.workloads import has_real_text, load_workload, workload_of
from edge_tuner.deploy.checks import CHECKS_FOLDER, LONGEST_S, beginning_of
from edge_tuner.results.verifying.standard import DISTURBED_RUN, missed_by_measured_run, streams_of
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.project.assistant import Assistant
from edge_tuner.schema.run.verification import Checks
from edge_tuner.schema.run.workload import Workload
from edge_tuner.schema.worker_messages import ONLY_SERVICE
from edge_tuner.tasks.table import TASKS
from edge_tuner.workloads.recordings.listening import unspoken_texts, with_recordings


class _Gathered(NamedTuple):
    checks: Checks
    requests: int = 0  # in the whole workloads, of which the checks may have only the beginning
    problem: str = ""  # why the workload could not be read


def checks_of(whole: AnySetup) -> Checks:
    """A workload that cannot be read stops no export, since serving does not need it."""
    return _gather(whole).checks


def checks_hint(whole: AnySetup) -> str:
    """Returns what an export's message says of verifying: which run it carries, and what of the user's."""
    gathered = _gather(whole)
    if gathered.problem:
        return f"It holds no workload, so `edge-tuner verify` cannot check it. {gathered.problem}"
    return " ".join((*_about_standard(whole, gathered.checks), *_about_workload(whole, gathered)))


def _gather(whole: AnySetup) -> _Gathered:
    project = whole.project
    load = project.workload
    limited = replace(project, workload=replace(load, duration_s=min(load.duration_s, LONGEST_S)))
    try:
        workloads = _workloads_of(whole)
    except BadInputError as error:
        return _Gathered(Checks(project=limited, workloads={}), problem=str(error))
    fingerprints = {name: weights_fingerprint(setup) for name, setup in whole.services.items()}
    carried = {name: _carried(whole, name, workload) for name, workload in workloads.items()}
    checks = Checks(
        project=limited,
        workloads=carried,
        fingerprints={name: fingerprint for name, fingerprint in fingerprints.items() if fingerprint},
        measured=find_measured_run(whole, workloads, carried, fingerprints),
    )
    return _Gathered(checks, sum(len(workload.requests) for workload in workloads.values()))


def _workloads_of(whole: AnySetup) -> dict[str, Workload]:
    """Returns what a run would replay, named as `Records` are."""
    project = whole.project
    if project.pipeline or not project.services:
        return {ONLY_SERVICE: workload_of(whole)}
    return {
        name: load_workload(TASKS[setup.task].default_load(project.workload), task=setup.task)
        for name, setup in whole.services.items()
    }


def _is_heard(whole: AnySetup, name: str) -> bool:
    receiver = whole.project.pipeline[0] if whole.project.pipeline else name
    return TASKS[whole.services[receiver].task].takes_audio


def _carried(whole: AnySetup, name: str, workload: Workload) -> Workload:
    """A transcriber's texts go with the very audio that the machine's runs have heard, if there is any."""
    workload = beginning_of(workload)
    if _is_heard(whole, name) and (texts := unspoken_texts(workload)):
        with suppress(KeyError):  # Some have never been spoken.
            workload = beginning_of(with_recordings(workload, spoken_texts(whole.host.machine, texts)))
    return workload


def _about_standard(whole: AnySetup, checks: Checks) -> Iterator[str]:
    streams = streams_of(checks.project, {name: setup.task for name, setup in whole.services.items()})
    if not (measured := checks.measured):
        has_targets = any(stream.targets for stream in streams)
        held_to = "only to the targets" if has_targets else "to nothing, since it has no targets either"
        yield (
            f"It carries no measured run, so `edge-tuner verify` can hold devices {held_to}. "
            "To include a run, measure this set-up and workload on real engines, and export again."
        )
        return
    yield f"It carries the run {measured.name}, which `edge-tuner verify` holds devices to."
    if measured.disturbed:
        yield DISTURBED_RUN
    if any(missed_by_measured_run(checks, stream) for stream in streams):
        yield (
            "That run missed the project's targets, so devices like it may fail. "
            "Set targets that it met, in the project or with --target, and export again."
        )


def _about_workload(whole: AnySetup, gathered: _Gathered) -> Iterator[str]:
    project = whole.project
    workloads = gathered.checks.workloads
    carried = sum(len(workload.requests) for workload in workloads.values())
    if carried < gathered.requests and not project.workload.duration_s:
        yield f"It holds the first {carried:,} of the workload's {gathered.requests:,} requests."
    private = []
    if project.workload.source and any(workload.recordings for workload in workloads.values()):
        private.append("recordings")
    if project.workload.source and any(map(has_real_text, workloads.values())):
        private.append("prompts")
    if project.pipeline and project.assistant.system_prompt != Assistant().system_prompt:
        private.append("system prompt")
    if private:
        yield f"Its {CHECKS_FOLDER} folder holds your {' and '.join(private)}, so mind who gets it."
    can_speak = any(TASKS[setup.task].replies_with_audio for setup in whole.services.values())
    if not can_speak and any(
        _is_heard(whole, name) and unspoken_texts(own) for name, own in workloads.items()
    ):
        yield "Its sentences have not been spoken. To check a real transcriber, run it and export again."
