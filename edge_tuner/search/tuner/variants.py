"""Candidates that only a real run can judge, since no calibration predicts their changes."""

from collections.abc import Collection, Iterable, Iterator

from edge_tuner.kinds.table import KINDS
from edge_tuner.planning.sharing.cores import core_sharing
from edge_tuner.schema.project.project import DRAFT, NGRAM, OFF, SHARED, SPLIT
from edge_tuner.schema.project.services import service_projects
from edge_tuner.schema.run.trials import Candidate, Changes, TuningRecord
from edge_tuner.search.goals import GOALS, NOTABLE_GAIN
from edge_tuner.search.rig import Arrangement, Rig, key_of
from edge_tuner.search.tuner.scores import goal_of, mean_score, runs_of
from edge_tuner.search.tuner.space import SHARING_KEY, held_keys, is_held
from edge_tuner.tasks.table import TASKS

NO_TRANSCRIPTS = (
    "The recordings have no transcripts, so settings that could change what is heard were not tried."
)


def cannot_check_words(arrangement: Arrangement, rig: Rig) -> bool:
    """Returns whether a service transcribes a workload on which no word error rate can be measured."""
    if not any(TASKS[plan.model.task].takes_audio for plan in arrangement.plans.values()):
        return False
    requests = rig.workload(arrangement.project.workload).requests
    return not any(request.turn and request.turn.messages for request in requests)


def variants_of(
    base: Arrangement, rig: Rig, known: Collection[tuple[bytes, ...]], other_files: Iterable[Changes] = ()
) -> Iterator[Candidate]:
    """Gives the base with each such change, by itself. Other files of the model come first.

    It leaves out what is held, what has no effect, and a variant whose identity is among the `known`.
    """
    held = held_keys(base.project.search.hold)
    for changes in (*other_files, *_changes_to_measure(base, rig)):
        if any(map(rig.has_effect, changes)) and not any(is_held(key, held) for key in changes):
            variant = rig.arrange({**base.changes, **changes})
            if variant and variant.identity not in known:
                yield Candidate(changes=variant.changes, engines=variant.engine_count, predicted=None)


def _changes_to_measure(base: Arrangement, rig: Rig) -> Iterator[Changes]:
    if base.project.services:
        # Threads that share a core can hinder each other more than any simulation says.
        yield {SHARING_KEY: SPLIT if core_sharing(base.project).value == SHARED else SHARED}
    if not GOALS[base.project.search.goal].is_predicted:
        yield from _with_fewer_cores(base)
    for name, plan in base.plans.items():
        if TASKS[plan.model.task].takes_audio and cannot_check_words(base, rig):
            continue
        for changes in (*KINDS[plan.kind].changes_to_measure(plan), *_other_speculations(base, name, rig)):
            yield {key_of(name, key): value for key, value in changes.items()}


def _with_fewer_cores(base: Arrangement) -> Iterator[Changes]:
    """Cores that only wait for memory still draw power, which no simulation shows."""
    for name, plan in base.plans.items():
        if len(plan.engines) > 1:
            yield {key_of(name, "engines"): 1}
        cores = sum(len(engine.cpus) for engine in plan.engines)
        if not plan.device.has_gpu:
            for count in (cores // 2, cores // 4):
                if count >= len(plan.engines):
                    yield {key_of(name, "max_cpus"): count}


def _other_speculations(base: Arrangement, service: str, rig: Rig) -> Iterator[Changes]:
    """Gives each way to speculate that the base does not use. A draft that the user names is preferred."""
    if not KINDS[base.plans[service].kind].speculation:
        return
    tuning = service_projects(base.project)[service].tuning
    for method in (OFF, NGRAM):
        if method != tuning.speculation:
            yield {"speculation": method}
    if tuning.speculation == DRAFT:
        return
    if tuning.draft_model:
        yield {"speculation": DRAFT}
    elif draft := rig.draft_on_device(service):
        yield {"speculation": DRAFT, "draft_model": draft}


def joined_changes(record: TuningRecord) -> Changes | None:
    """Returns the changes of every variant that measured better than its base, where there are several.

    Where two variants set the same key, the better one decides.
    """
    if record.base is None:
        return None
    goal = goal_of(record)
    scores = {index: mean_score(goal, runs_of(record, index)) for index in (record.base, *record.finalists)}
    if not runs_of(record, record.base):
        return None
    base = record.candidates[record.base].changes
    gainers = [
        index
        for index in record.finalists
        if not record.candidates[index].predicted and scores[index] < scores[record.base] * (1 - NOTABLE_GAIN)
    ]
    joined = dict(base)
    for index in sorted(gainers, key=lambda index: -scores[index]):
        own = record.candidates[index].changes
        joined |= {key: value for key, value in own.items() if base.get(key) != value}
        # A variant may also have taken one of the base's changes back.
        joined = {key: value for key, value in joined.items() if key in own or key not in base}
    is_new = all(joined != record.candidates[index].changes for index in scores)
    return joined if is_new else None
