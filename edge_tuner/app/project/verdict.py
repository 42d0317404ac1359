"""Whether a set-up fits and can start, in a few words."""

from typing import Literal, NamedTuple

from edge_tuner.app.project.models.smaller_models import smaller_model_advice
from edge_tuner.app.project.setup import Setup
from edge_tuner.kinds.extra_flags import flag_names
from edge_tuner.kinds.table import KINDS
from edge_tuner.schema.plan.plan import Plan
from edge_tuner.schema.plan.unsent import Unsent
from edge_tuner.schema.units import format_bytes
from edge_tuner.sizing.explanations import (
    MemoryAccount,
    assumptions_sentence,
    memory_sentences,
    shortfall_sentence,
    tight_sentence,
)

Tone = Literal["good", "caution", "bad", "plain"]
Fix = Literal["simulate", "allow", "allow_remote_code", "choose_endpoints", "edit", "reconnect", "send"]


class Verdict(NamedTuple):
    """The few words on a set-up that the top bar and `plan` show, with the tone that colours them."""

    tone: Tone
    text: str


class Blocker(NamedTuple):
    """Why a set-up cannot be run. The window offers its fix as a button, and a command as advice."""

    summary: str  # follows "Fits, but"
    message: str
    fix: Fix
    installable: bool = False  # installing an engine would lift it


def blocker(setup: Setup) -> Blocker | None:
    """Returns the first thing that keeps a set-up from running, or None. Memory is judged elsewhere."""
    if setup.host.off_note:
        return Blocker(f"{setup.host.machine.label} cannot be reached", setup.host.off_note, "reconnect")
    if setup.simulated:
        return None
    if setup.attached and not setup.project.endpoints:
        return Blocker("has no URL", "Give the URL of at least one running engine.", "choose_endpoints")
    if setup.attached or setup.missing_consents:
        return consent_blocker(setup)
    if setup.resolved.other_device:
        return Blocker(
            "on another device",
            "This plan is for a device's profile, so it can only be simulated here. "
            "To run it, connect to the device over SSH.",
            "simulate",
        )
    if setup.has_unread_files:
        return Blocker("is still reading files", "The files of the extra flags are still being read.", "edit")
    return _engine_blocker(setup) or send_blocker(setup) or remote_code_blocker(setup)


def _engine_blocker(setup: Setup) -> Blocker | None:
    """Returns what is wrong with the installed engine, or with what the plan asks of it."""
    kind = setup.kind
    report = setup.inputs.report
    if not setup.installation.program:
        missing = "Docker" if setup.installation.image else kind.label
        return Blocker(f"{missing} was not found", setup.installation.note, "simulate", kind.installable)
    if report.problem:
        return Blocker(f"{kind.label} cannot start", report.problem, "simulate", kind.installable)
    if setup.plan.refusals:
        return Blocker(f"{kind.label} would refuse it", " ".join(setup.plan.refusals), "edit")
    if unknown := _unknown_flags(setup):
        advice = "Update it, or leave that setting out."
        message = f"{kind.label} {report.version} does not know {', '.join(unknown)}. {advice}"
        return Blocker(f"{kind.label} lacks {unknown[0]}", message, "edit")
    return None


def _unknown_flags(setup: Setup) -> list[str]:
    report = setup.inputs.report
    if not report.flags:  # This spares rendering the plan.
        return []
    needed = (*setup.spec(0).flags, *flag_names(setup.plan.extra_flags))
    return [flag for flag in needed if report.lacks(flag)]


def consent_blocker(setup: Setup) -> Blocker | None:
    if not setup.missing_consents:
        return None
    message = (
        f"The project would {', and '.join(map(str, setup.missing_consents))}, which you have not allowed."
    )
    return Blocker("needs your consent", message, "allow")


def send_blocker(setup: Setup) -> Blocker | None:
    if not setup.resolved.unsent:
        return None
    where = setup.host.machine.label
    message = " ".join(_why_unsent(unsent, where) for unsent in setup.resolved.unsent)
    return Blocker(f"must be sent to {where}", message, "send")


def _why_unsent(unsent: Unsent, where: str) -> str:
    size = format_bytes(unsent.size_bytes)
    if unsent.arrived_bytes:
        return f"{where} has only {format_bytes(unsent.arrived_bytes)} of {unsent.title} ({size})."
    if unsent.has_older_copy:
        return f"{unsent.title} ({size}) has changed since it was sent to {where}."
    if unsent.hub_problem:
        cause = unsent.hub_problem.rstrip(".")
        return f"This computer can fetch {unsent.title} ({size}), but {where} cannot. It says: {cause}."
    return f"{unsent.title} ({size}) is on this computer, and not on {where}."


def remote_code_blocker(setup: Setup) -> Blocker | None:
    if setup.plan.trust_remote_code or not setup.plan.model.needs_remote_code:
        return None
    message = f"{setup.plan.model.name} starts only if the engine may run code from the model's own files."
    return Blocker("needs its remote code", message, "allow_remote_code")


def verdict(setup: Setup) -> Verdict:
    """Returns the verdict. It is green only for a plan that is certain to fit and has no caveat."""
    plan = setup.plan
    blocked = blocker(setup)
    if setup.attached and blocked:
        return Verdict("caution", f"Attached, but {blocked.summary}")
    if setup.attached:
        return Verdict("plain", "Attached: starts nothing")
    if not plan.fits:
        return Verdict("bad", refusal(plan))

    fits = "Fits" if plan.is_certain else "Probably fits"
    if plan.refusals:
        return Verdict("bad", f"{fits}, but {setup.kind.label} would refuse it")
    if not plan.model.generates:
        return Verdict("caution", f"{fits}, but it does not generate text")
    caveats = []
    if plan.tightness:
        caveats.append(f"tight: {format_bytes(plan.tightness.left_bytes)} left for other programs")
    if fewer := fewer_users(plan):
        caveats.append(fewer)
    if in_the_way := obstacles(setup):
        caveats.append(f"but {' and '.join(in_the_way)}")
    if caveats:
        return Verdict("caution", ", ".join([fits, *caveats]))
    return Verdict(
        "good" if plan.is_certain else "caution", f"{fits}, {format_bytes(plan.spare_bytes)} spare"
    )


def obstacles(setup: Setup) -> list[str]:
    """Returns what is doubtful about a set-up that fits, each in words that follow "but"."""
    plan = setup.plan
    blocked = blocker(setup)
    if setup.attached:
        return [blocked.summary] if blocked else []
    found = []
    if plan.cache_basis in ("assumed", "left to engine"):
        found.append("its cache cannot be sized" if plan.model.layers else "its architecture is unknown")
    if obstacle := setup.kind.obstacle(plan.device) or (blocked and blocked.summary):
        found.append(obstacle)
    return found


def fewer_users(plan: Plan) -> str:
    held = plan.first_stage.max_num_seqs
    return f"holds {held} of the {plan.asked_seqs} users asked for" if held < plan.asked_seqs else ""


def refusal(plan: MemoryAccount) -> str:
    short = f"{format_bytes(plan.shortfall_bytes)} short"
    return f"Does not fit: {short}" if plan.is_certain else f"Probably does not fit: {short}"


def verdict_reasons(setup: Setup) -> list[str]:
    """Returns the sentences that explain the verdict."""
    plan = setup.plan
    blocked = blocker(setup)
    memory = (
        () if setup.attached else (shortfall_sentence(plan), tight_sentence(plan), assumptions_sentence(plan))
    )
    return list(filter(None, (*memory, blocked.message if blocked else "")))


def tight_message(plan: Plan) -> str:
    """Returns the sentences that explain a tight plan."""
    fewer = fewer_users(plan)
    return f"{tight_sentence(plan)} It {fewer}." if fewer else tight_sentence(plan)


def misfit_message(setup: Setup) -> str:
    """Returns the sentences that explain a plan which does not fit."""
    plan = setup.plan
    sentences = memory_sentences(plan)
    if plan.pool.held_by == "other nodes":
        others = " or ".join(kind.label for kind in KINDS.values() if not kind.sizing.one_numa_node)
        sentences.append(f"{setup.kind.label} draws on only one NUMA node; {others} can use them all.")
    if plan.pool.held_by == "headroom" and setup.inputs.headroom_is_binding:
        headroom = format_bytes(setup.inputs.constants.headroom_bytes)
        sentences.append(f"You set the headroom to {headroom}, so the plan takes none of it.")
    if not plan.remedies:
        sentences.append(smaller_model_advice(plan.model))
    return " ".join(sentences)


def measured_message(setup: Setup) -> str:
    """Returns how the last real run compared with its prediction, or nothing if there was none."""
    learned = setup.plan.learned
    if not learned:
        return ""
    measured = format_bytes(learned.measured_bytes)
    predicted = format_bytes(learned.predicted_bytes)
    return f"Last real run: {measured} an engine measured, {predicted} predicted."
