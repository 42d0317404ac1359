"""Makes the order with which a machine's worker measures quality. The run controller follows that job."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from edge_tuner.app.project.edits import edited
from edge_tuner.app.project.services.setup import AnySetup
from edge_tuner.app.project.setup import Setup, set_up, with_inspected_engine
from edge_tuner.app.project.sources import Host, ResolvedProject, resolve_project
from edge_tuner.app.project.task_defaults import usual_load
from edge_tuner.app.runs.orders import run_order, session_order
from edge_tuner.app.runs.workloads import workload_of
from edge_tuner.kinds.kind import Kind
from edge_tuner.kinds.table import KINDS, kinds_serving
from edge_tuner.quality.intervals import LEAST_GROUPS
from edge_tuner.quality.texts import read_sample_text, too_short
from edge_tuner.quality.variants import not_one_model, why_not_variants
from edge_tuner.results.summaries.word_errors import word_errors
from edge_tuner.schema.errors import BadInputError, DoesNotFitError
from edge_tuner.schema.plan.model import CHAT, TRANSCRIBE, ModelProfile
from edge_tuner.schema.project.load import Load
from edge_tuner.schema.project.project import AUTO, Project, Tuning
from edge_tuner.schema.run.workload import Workload
from edge_tuner.schema.units import format_bytes
from edge_tuner.schema.worker_messages import (
    SessionOrder,
    StartDivergence,
    StartQuality,
    StartRun,
    StartWordErrors,
)
from edge_tuner.workloads.recordings.folder import holds_recordings

_NO_REFERENCE = "Name a larger file of the same model as the reference, best its F16 or BF16."
_ABOUT_AS_LARGE = 1.05  # as the F16 and the BF16 file of one model are
_ONE_AT_A_TIME = {"mode": "concurrency", "concurrency": 1, "think_s": 0}


class PlannedMeasurement(NamedTuple):
    """Each model as a project of its own, with one engine for one user. `plan_measurement` makes it."""

    models: dict[str, Setup]  # by what a project's `model` takes
    reference: Setup | None

    @property
    def setups(self) -> list[Setup]:
        return [*filter(None, [self.reference]), *self.models.values()]


def reference_among(model: ModelProfile, on_device: Iterable[ModelProfile]) -> ModelProfile | None:
    """Returns the largest file that is larger than the model's, and of the same shape and format."""
    larger = (
        other
        for other in on_device
        if other.file_bytes > model.file_bytes
        and other.weights_format == model.weights_format
        and not why_not_variants(model, other)
    )
    return max(larger, key=lambda other: other.file_bytes, default=None)


def why_not_measured(host: Host, model: ModelProfile, reference: ModelProfile | None) -> str:
    """Returns why this model's quality cannot be measured on the host, or nothing. It asks no machine."""
    if host.off_note:
        return f"{host.machine.label} cannot be reached."
    if reason := _why_not_of_this_sort(model):
        return reason
    if model.task == CHAT and reference is None:
        return "It is measured against a larger file of the same model, and the device has none."
    kinds = _measuring_kinds(model)
    if not any(host.installations[kind.name].program for kind in kinds):
        return f"It is measured with {kinds[0].label}, which is not installed on {host.machine.label}."
    return ""


def quality_order(
    setup: AnySetup, models: Sequence[str], reference: str = "", sample: Path | None = None
) -> StartQuality:
    """Returns the order for models on the machine of this set-up. It blocks, and raises EdgeTunerError.

    `sample` is a text, or for transcribers a folder of recordings. Without one, the bundled one is used.
    """
    if any(service.resolved.other_device for service in setup.services.values()):
        raise BadInputError("Quality is measured on a machine, and this project is for a device's profile.")
    return order_for(plan_measurement(setup.host, models, reference, setup.services.values()), sample)


def plan_measurement(
    host: Host, models: Sequence[str], reference: str, like: Iterable[Setup] = ()
) -> PlannedMeasurement:
    """Reads the models, and refuses those that cannot be compared.

    A service in `like` that has the measuring kind of engine lends its image and its choice of GPU.
    """
    names = dict.fromkeys(filter(None, (reference, *models)))
    if not (models and all(models)):
        raise BadInputError("Name at least one model to measure.")
    resolved = {
        name: resolve_project(Project(device=host.device_name, model=name), host.machine) for name in names
    }
    _check_comparable([own.model for own in resolved.values()], has_reference=bool(reference))
    services = list(like)
    setups = {}
    for name, own in resolved.items():
        setups[name] = _planned(host, name, own, services)
        host = setups[name].host
    return PlannedMeasurement({name: setups[name] for name in models}, setups.get(reference))


def order_for(
    planned: PlannedMeasurement, sample: Path | None = None, *, again: bool = False
) -> StartQuality:
    """Without `again`, a language model that has been measured in the same way is not measured anew."""
    if planned.setups[0].task == TRANSCRIBE:
        return _word_errors_order(planned, sample)
    assert planned.reference
    scorer = planned.reference.kind.scorer
    assert scorer
    if sample and os.path.isdir(sample):  # noqa: PTH112 (pathlib raises where it may not look)
        raise BadInputError(f"{sample} is a folder. A language model is measured on one text file.")
    described, text = read_sample_text(sample)
    least_tokens = LEAST_GROUPS * scorer.chunk_tokens
    if len(text.encode()) < least_tokens:  # No token is shorter than a byte. The scorer judges the rest.
        raise too_short(described, least_tokens)
    return StartDivergence(
        project=next(iter(planned.models.values())).project,
        reference=_scoring_order(planned.reference),
        models={name: _scoring_order(setup) for name, setup in planned.models.items()},
        sample=described,
        text=text,
        again=again,
    )


def _measuring_kinds(model: ModelProfile) -> list[Kind]:
    if model.task == TRANSCRIBE:
        return kinds_serving(model)
    return [kind for kind in KINDS.values() if kind.scorer and kind.serves(model)]


def _why_not_of_this_sort(model: ModelProfile) -> str:
    if model.task not in (CHAT, TRANSCRIBE):
        return f"{model.name} makes speech, whose quality Edge Tuner does not measure."
    if not _measuring_kinds(model):
        return f"{model.name} is not a GGUF file, and only those can be measured against each other."
    if model.task == CHAT and not (model.generates and model.vocabulary_size):
        return f"{model.name} does not generate text, so it has no predictions to compare."
    return ""


def _check_comparable(models: Sequence[ModelProfile], *, has_reference: bool) -> None:
    """The reference is the first, if there is one."""
    first, *others = models
    for model in models:
        if reason := _why_not_of_this_sort(model):
            raise BadInputError(reason)
        if model.task != first.task:
            raise BadInputError(
                f"{model.name} and {first.name} do different tasks: {model.task} and {first.task}."
            )
    if first.task == TRANSCRIBE:
        return  # A word error rate is against what was really said, so any two can be compared.
    if not has_reference:
        raise BadInputError(_NO_REFERENCE)
    for model in others:
        if reason := why_not_variants(model, first):
            raise BadInputError(not_one_model(model, first, reason))
        if model.file_bytes > first.file_bytes * _ABOUT_AS_LARGE:
            raise BadInputError(
                f"The reference, {first.name}, is smaller than {model.name}, so it cannot show what that "
                f"file loses. {_NO_REFERENCE}"
            )


def _planned(host: Host, name: str, resolved: ResolvedProject, like: Sequence[Setup]) -> Setup:
    kinds = _measuring_kinds(resolved.model)
    lender = next(
        (service for service in like if service.kind in kinds and service.starts_real_engines), None
    )
    installed = (kind for kind in kinds if host.installations[kind.name].program)
    kind = lender.kind if lender else next(installed, kinds[0])
    lent = lender.project if lender else Project()
    project = Project(
        device=host.device_name,
        model=name,
        engine=kind.name,
        image=lent.image,
        tuning=Tuning(engines=1, gpu_backend=lent.tuning.gpu_backend, gpus=lent.tuning.gpus),
    )
    setup = with_inspected_engine(set_up(project, host, resolved))
    project = edited(project, setup.hardware_class, max_num_seqs=1)
    if kind.scorer and setup.task == CHAT:
        tokens = kind.scorer.chunk_tokens
        project = edited(
            replace(project, reserved={kind.scorer.program: kind.scorer.working_bytes(resolved.model)}),
            setup.hardware_class,
            max_model_len_stage0=tokens,
            max_num_batched_tokens=tokens,
            kv_dtype=AUTO,
        )
    return set_up(project, setup.host, resolved)


def _scoring_order(setup: Setup) -> SessionOrder:
    if not setup.plan.fits:
        raise DoesNotFitError(
            f"{setup.plan.model.name} needs {format_bytes(setup.plan.shortfall_bytes)} more memory than "
            f"{setup.host.machine.label} can give. Take a smaller reference, such as the Q8_0, or measure on "
            "a larger computer: the result holds for the same files on any device."
        )
    return session_order(setup)


def _word_errors_order(planned: PlannedMeasurement, recordings: Path | None) -> StartWordErrors:
    if recordings and os.path.isfile(recordings) and not holds_recordings(recordings):  # noqa: PTH113
        raise BadInputError(
            f"{recordings} is not a folder of recordings, which a transcriber is measured on."
        )
    load = Load(source=str(recordings.absolute())) if recordings else usual_load(TRANSCRIBE)
    load = replace(load, **_ONE_AT_A_TIME)
    workload = workload_of(planned.setups[0], load)
    if recordings and _count_of_transcripts(workload) < LEAST_GROUPS:
        raise BadInputError(
            f"{recordings} has too few recordings with a transcript: a word error rate with an interval "
            f"takes at least {LEAST_GROUPS}. Put each one's words beside it, as NAME.txt."
        )

    def run_of(setup: Setup) -> StartRun:
        order = run_order(set_up(replace(setup.project, workload=load), setup.host, setup.resolved), workload)
        return replace(order, services=(replace(order.services[0], workload=None),))

    models = {name: run_of(setup) for name, setup in planned.models.items()}
    return StartWordErrors(
        project=next(iter(models.values())).project,
        reference=run_of(planned.reference) if planned.reference else None,
        models=models,
        workload=workload,
        sample_name=recordings.absolute().name if recordings else "the bundled voice commands",
    )


def _count_of_transcripts(workload: Workload) -> int:
    return sum(1 for recording in workload.recordings.values() if word_errors(recording.text, "").words)
