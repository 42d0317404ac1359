"""Turns a project's choice of speculative decoding into its kind's flags, and checks the draft model."""

from collections.abc import Iterator

from msgspec.structs import replace

from edge_tuner.app.project.models.extra_files import UNREAD
from edge_tuner.kinds.kind import Kind
from edge_tuner.kinds.speculation import SpeculationFlags
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.plan.engine_report import EngineReport
from edge_tuner.schema.plan.extra_file import ExtraFile
from edge_tuner.schema.plan.model import CHAT, ModelProfile
from edge_tuner.schema.plan.plan import Plan
from edge_tuner.schema.project.project import DRAFT, NGRAM, OFF, Project
from edge_tuner.sizing.inputs import PlanInputs

_NO_DRAFT = "Speculation with a draft model needs one. Name it in draft_model."


def why_no_speculation(kind: Kind, model: ModelProfile) -> str:
    if model.task != CHAT:
        return "Only a text model can guess tokens ahead."
    return "" if kind.speculation else f"{kind.label} has no speculative decoding."


def speculation_flags(
    project: Project, kind: Kind, model: ModelProfile, report: EngineReport, users_flags: tuple[str, ...]
) -> tuple[str, ...]:
    """Returns the flags for the project's `speculation`. Raises BadInputError for a contradiction."""
    tuning = project.tuning
    if tuning.speculation == OFF or not kind.speculation or why_no_speculation(kind, model):
        return ()
    if kind.speculation.is_on_in(users_flags):
        raise BadInputError("Both speculation and extra_flags ask for speculative decoding. Keep only one.")
    if tuning.speculation == NGRAM:
        return kind.speculation.for_ngram()
    if project.trust_remote_code:
        raise BadInputError(
            "With trust_remote_code, the draft model's code would run too. "
            "Name it in extra_flags, which ask for your consent."
        )
    return kind.speculation.for_draft(tuning.draft_model, report) if tuning.draft_model else ()


def with_speculation_checked(plan: Plan, kind: Kind, inputs: PlanInputs, *, is_for_a_profile: bool) -> Plan:
    """Adds why the choice is left out, or cannot work. A profile's device may have files that we lack."""
    if inputs.tuning.speculation == OFF:
        return plan
    if reason := why_no_speculation(kind, plan.model):
        return replace(plan, warnings=(*plan.warnings, f"Speculation is left out. {reason}"))
    assert kind.speculation
    refusals = _draft_refusals(kind.speculation, inputs, is_for_a_profile)
    return replace(plan, refusals=(*plan.refusals, *refusals))


def _draft_refusals(speculation: SpeculationFlags, inputs: PlanInputs, may_be_absent: bool) -> Iterator[str]:
    if inputs.tuning.speculation != DRAFT:
        return
    if not inputs.tuning.draft_model:
        yield _NO_DRAFT
        return
    draft: ExtraFile = next(iter(inputs.extra_files.values()))  # Its flags come first.
    if not draft.model:
        if draft != UNREAD and not may_be_absent:
            yield f"The draft model cannot be used. {draft.problem}"
        return
    ours = inputs.model.vocabulary_size
    theirs = draft.model.vocabulary_size
    if ours and theirs and abs(ours - theirs) > speculation.vocabulary_slack:
        yield f"A draft model needs the model's own vocabulary, of {ours:,} tokens. This one has {theirs:,}."
