"""Whether several services fit together and can start, and why each has the share that it has."""

from typing import NamedTuple

from edge_tuner.app.project.models.smaller_models import smaller_model_advice
from edge_tuner.app.project.services.setup import ServicesSetup
from edge_tuner.app.project.verdict import Blocker, Verdict, blocker, fewer_users, obstacles, refusal
from edge_tuner.planning.sharing.cores import core_sharing
from edge_tuner.schema.plan.plan import Plan
from edge_tuner.schema.project.project import TUNABLES
from edge_tuner.schema.units import count_of, format_bytes, name_cpus
from edge_tuner.sizing.explanations import (
    assumptions_sentence,
    memory_sentences,
    shortfall_sentence,
    tight_sentence,
)


class ShareRow(NamedTuple):
    """One value that the allocator decided, with its reason. `plan` and the Plan page list these."""

    setting: str
    value: str
    why: str


def services_blocker(setup: ServicesSetup) -> tuple[str, Blocker] | None:
    """Returns the first service that cannot be run and what is in its way, or None."""
    for name, service in setup.services.items():
        if blocked := blocker(service):
            is_about_device = blocked.fix == "reconnect" or (
                service.resolved.other_device and blocked.fix == "simulate"
            )
            message = blocked.message if is_about_device else f"Service {name}: {blocked.message}"
            return name, blocked._replace(message=message)
    return None


def services_verdict(setup: ServicesSetup) -> Verdict:
    """Returns the verdict on all services together, in the words of the verdict on one model."""
    blocked = services_blocker(setup)
    if not setup.pools:
        if blocked:
            return Verdict("caution", f"Attached, but {blocked[0]} {blocked[1].summary}")
        return Verdict("plain", "Attached: starts nothing")
    fullest = setup.pools[0]
    if not setup.fits:
        return Verdict("bad", refusal(fullest))

    is_certain = all(pool.is_certain for pool in setup.pools)
    fits = "Fits" if is_certain else "Probably fits"
    started = {name: setup.services[name] for name in setup.shares}
    for name, service in started.items():
        if service.plan.refusals:
            return Verdict("bad", f"{fits}, but {service.kind.label} would refuse {name}")
    caveats = []
    if fullest.tightness:
        caveats.append(f"tight: {format_bytes(fullest.tightness.left_bytes)} left for other programs")
    caveats += [
        f"{name} {fewer}" for name, service in started.items() if (fewer := fewer_users(service.plan))
    ]
    caveats += _first_obstacle(setup)
    if caveats:
        return Verdict("caution", ", ".join([fits, *caveats]))
    return Verdict("good" if is_certain else "caution", f"{fits}, {format_bytes(fullest.spare_bytes)} spare")


def _first_obstacle(setup: ServicesSetup) -> list[str]:
    """The verdict has room for one. It names the service, unless all of them have the same obstacle."""
    found = {name: obstacles(service) for name, service in setup.services.items()}
    for name, own in found.items():
        if own:
            is_common = all(own[0] in others for others in found.values())
            return [f"but {own[0]}" if is_common else f"but {own[0]} ({name})"]
    return []


def services_verdict_reasons(setup: ServicesSetup) -> list[str]:
    """Returns the sentences that explain the verdict."""
    sentences = [
        explain(pool)
        for pool in setup.pools
        for explain in (shortfall_sentence, tight_sentence, assumptions_sentence)
    ]
    if blocked := services_blocker(setup):
        sentences.append(blocked[1].message)
    return list(filter(None, sentences))


def services_misfit_message(setup: ServicesSetup, *, has_remedies: bool) -> str:
    """Returns the sentences that explain a set-up which does not fit."""
    fullest = setup.pools[0]
    by_size = sorted(fullest.held_bytes.items(), key=lambda item: -item[1])
    sentences = [
        *memory_sentences(fullest),
        f"The services need: {', '.join(f'{name} {format_bytes(size)}' for name, size in by_size)}.",
    ]
    if not has_remedies:
        largest = by_size[0][0]
        advice = smaller_model_advice(setup.services[largest].plan.model)
        sentences.append(f"{advice.removesuffix('.')} for {largest}.")
    if fullest.set_aside_bytes >= fullest.shortfall_bytes:
        sentences.append(f"Reserving {format_bytes(fullest.shortfall_bytes)} less would make room.")
    return " ".join(sentences)


def services_warnings(setup: ServicesSetup) -> list[str]:
    """Returns the refusals and warnings of every plan. Each names its service, unless all have it."""
    by_service = {
        name: (*setup.services[name].plan.refusals, *setup.services[name].plan.warnings)
        for name in setup.shares
    }
    warnings = []
    for name, own in by_service.items():
        for warning in own:
            is_common = len(by_service) > 1 and all(warning in others for others in by_service.values())
            warnings.append(warning if is_common else f"{name}: {warning}")
    return list(dict.fromkeys(warnings))


def share_rows(setup: ServicesSetup) -> list[ShareRow]:
    """Returns how the device is shared: each service's memory and cores, and then what is reserved."""
    sharing = core_sharing(setup.project)
    tunable = TUNABLES["core_sharing"]
    rows = [ShareRow(tunable.label, tunable.show(sharing.value), sharing.reason)]
    for name, service in setup.services.items():
        if name not in setup.shares:
            rows.append(
                ShareRow(name, "attached", "It is running already, so it gets no memory and no cores.")
            )
            continue
        plan = service.plan
        cpus = name_cpus(cpu for engine in plan.engines for cpu in engine.cpus) or "any"
        why_cpus = (
            setup.shares[name].why_these_cores if plan.rules == "fit" else "The class rules choose them."
        )
        rows.append(ShareRow(f"{name} memory", format_bytes(plan.predicted_bytes), _why_this_memory(plan)))
        rows.append(ShareRow(f"{name} CPUs", cpus, why_cpus))
    for where, reserved in (("RAM", setup.project.reserved), ("GPU memory", setup.project.reserved_gpu)):
        rows += [
            ShareRow(name, format_bytes(size), f"You reserved this much {where}.")
            for name, size in reserved.items()
        ]
    return rows


def _why_this_memory(plan: Plan) -> str:
    footprint = plan.engines[0].footprint
    engines = len(plan.engines)
    if plan.engines[0].kv_tokens:
        users = count_of(engines * plan.first_stage.max_num_seqs, "user")
        cache = format_bytes(engines * footprint.kv_bytes)
        reason = f"Weights and runtime, and then {cache} of cache for {users} from what the others leave."
    else:
        reason = "A fixed need: weights and runtime, which come before any cache."
    if engines > 1:
        reason += f" Each of its {engines} engines takes {format_bytes(footprint.total_bytes)}."
    if footprint.host_bytes:
        in_ram = format_bytes(engines * footprint.host_bytes)
        reason += f" This is on the GPU, with {in_ram} more in RAM."
    return reason
