"""Whether a set-up fits and can start, in a few words."""

from typing import Literal, NamedTuple

from edge_tuner.app.setup import Setup
from edge_tuner.schema.endpoints import parse_endpoint
from edge_tuner.schema.units import format_bytes

Tone = Literal["good", "caution", "bad", "plain"]
Fix = Literal["simulate", "allow_remote_code", "allow_endpoints", "choose_endpoints"]


class Verdict(NamedTuple):
    tone: Tone
    text: str


class Blocker(NamedTuple):
    """Why a set-up cannot be run."""

    summary: str  # follows "Fits, but"
    message: str
    fix: Fix


def blocker(setup: Setup) -> Blocker | None:
    kind = setup.inputs.kind
    if setup.kind.attached:
        return _endpoint_blocker(setup)
    if setup.kind.simulated:
        return None
    if obstacle := kind.obstacle(setup.plan.device):
        return Blocker(
            obstacle,
            f"A plan for {kind.label} can be exported or simulated, but not run from here.",
            "simulate",
        )
    if setup.subject.other_device:
        return Blocker(
            "on another device",
            "This plan is for another device, so it can only be simulated here.",
            "simulate",
        )
    if not (program := setup.host.programs[kind.name]).path:
        return Blocker(f"{kind.label} was not found", program.note, "simulate")
    return remote_code_blocker(setup)


def remote_code_blocker(setup: Setup) -> Blocker | None:
    if setup.plan.trust_remote_code or not setup.plan.model.needs_remote_code:
        return None
    message = f"{setup.plan.model.name} starts only if the engine may run code from the model's own files."
    return Blocker("needs its remote code", message, "allow_remote_code")


def _endpoint_blocker(setup: Setup) -> Blocker | None:
    urls = [parse_endpoint(url) for url in setup.project.endpoints]
    if not urls:
        return Blocker(
            "No URL to attach to", "Give the URL of at least one running engine.", "choose_endpoints"
        )
    if strange := [url for url in urls if url not in setup.host.settings.trusted_endpoints]:
        message = f"The project would send requests to {', '.join(strange)}, which you have not allowed."
        return Blocker("Its URLs need your consent", message, "allow_endpoints")
    return None


def verdict(setup: Setup) -> Verdict:
    plan, blocked = setup.plan, blocker(setup)
    if setup.kind.attached:
        return (
            Verdict("caution", blocked.summary) if blocked else Verdict("plain", "Attached: starts nothing")
        )
    if not plan.fits:
        return Verdict("bad", f"Does not fit: {format_bytes(plan.shortfall_bytes)} short")
    dtype = plan.first_stage.dtype
    known = plan.model.geometry is not None and all(stage.loaded_bytes(dtype) for stage in plan.model.stages)
    sure = known and plan.runtime_basis == "measured"
    fits = "Fits" if sure else "Probably fits"
    obstacle = blocked.summary if blocked else setup.inputs.kind.obstacle(plan.device)
    held = plan.first_stage.max_num_seqs
    clauses = [f"holds {held} of the {plan.asked_seqs} users asked for"] if held < plan.asked_seqs else []
    clauses += [f"but {obstacle}"] if obstacle else []
    if clauses:
        return Verdict("caution", ", ".join([fits, *clauses]))
    return Verdict("good" if sure else "caution", f"{fits}, {format_bytes(plan.spare_bytes)} spare")


def misfit_message(setup: Setup) -> str:
    plan = setup.plan
    short = f"The plan needs {format_bytes(plan.shortfall_bytes)} more memory than there is room for."
    return (
        short
        if plan.remedies
        else f"{short} No single change is enough: try fewer engines and a smaller model, or a 4-bit variant."
    )
