"""Finds how a device differs from its deployment, and what may have slowed it."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import NamedTuple

from edge_tuner.deploy.folder import Deployed
from edge_tuner.planning.power_modes import is_in_mode
from edge_tuner.results.summaries.conditions import memory_warnings
from edge_tuner.results.verifying.rule import MOST_NETWORK_MS
from edge_tuner.results.verifying.standard import Standard
from edge_tuner.schema.plan.disturbance import is_busy_machine
from edge_tuner.schema.run.running import Running
from edge_tuner.schema.run.serving_report import ReportedService, ServingReport
from edge_tuner.schema.run.verification import DeviceReplay
from edge_tuner.schema.units import count_of, format_bytes, format_ms
from edge_tuner.schema.worker_messages import with_service_name

ANOTHER_MODEL = "another model"
ANOTHER_DEPLOYMENT = "another deployment"

# A weights file or a repository of the Hub names one model. An alias or a folder may stand for any.
_TELLING_NAME = re.compile(r".*\.(gguf|onnx)|[\w.-]+/[\w.-]+", re.IGNORECASE)


class Cause(NamedTuple):
    name: str  # a few words, which the table shows and scripts may rely on
    text: str


def drift(standard: Standard, seen: DeviceReplay) -> Iterator[Cause]:
    """Yields each way in which the device serves something else. It then fails, however fast it is."""
    report = seen.before or seen.at_rest
    for name, deployed in standard.deployment.services.items():
        if not report:
            difference = _other_listed_model(standard, name, seen.served_models.get(name, ""))
        elif service := report.service(name):
            difference = _other_reported_model(deployed, standard.checks.fingerprints.get(name, ""), service)
        else:
            wanted = f"no service {name}" if name else "several services, and not one model"
            yield Cause(ANOTHER_DEPLOYMENT, f"It has {wanted}.")
            continue
        if difference:
            yield Cause(ANOTHER_MODEL, with_service_name(name, difference))
    for name, context_tokens in seen.fitted_to_tokens.items():
        if context_tokens < (needed_tokens := _needed_context_tokens(standard, name)):
            text = (
                f"Its context holds {context_tokens:,} tokens, where {needed_tokens:,} are needed. "
                "It was therefore sent less work."
            )
            yield Cause("smaller context", with_service_name(name, text))
    if report and report.deployment:
        ours = standard.identity
        theirs = report.deployment
        if theirs.digest != ours.digest:
            text = (
                f"It serves the deployment {theirs.name} ({theirs.digest}), not {ours.name} ({ours.digest})."
            )
            yield Cause(ANOTHER_DEPLOYMENT, text)
    if seen.before and seen.after and seen.after.started != seen.before.started:
        yield Cause("restarted", "Its gateway was started again during the replay.")


def circumstances(standard: Standard, seen: DeviceReplay) -> Iterator[Cause]:
    """Yields what may explain a slow device. None of these fails one that is fast enough."""
    if report := seen.before or seen.at_rest:
        yield from _of_setup(standard, seen.after or report)
    if seen.before and seen.after:
        yield from _of_replay(seen, seen.before, seen.after)
    load = seen.at_rest.device.sensors.cpu_load if seen.at_rest else None
    if is_busy_machine(load):
        yield Cause("busy", f"Its processor was {load:.0%} busy before the replay.")
    for warning in memory_warnings(seen.samples, None):
        yield Cause("short of memory", warning)
    if seen.round_trip_ms > MOST_NETWORK_MS:
        yield Cause(
            "slow network",
            f"A round trip to it takes {format_ms(seen.round_trip_ms)}, "
            f"of which only {format_ms(MOST_NETWORK_MS)} is allowed for.",
        )


def unknowns(standard: Standard, seen: DeviceReplay) -> Iterator[str]:
    """Yields a sentence for each thing that the device did not let us check."""
    if report := seen.at_rest:
        if not report.deployment:
            yield "It serves a project, and not a deployment folder, so its settings are unknown."
    elif seen.served_models:
        yield "It does not report what it serves, so its settings, power mode and throttling are unknown."
        for name, listed in seen.served_models.items():
            if not (_is_known_name(standard, name, listed) or _TELLING_NAME.fullmatch(listed)):
                yield with_service_name(
                    name, f"It calls its model {listed!r}, which does not show which it is."
                )


def _needed_context_tokens(standard: Standard, service: str) -> int:
    """Returns the size of the measured run's largest request, or else the planned context, or else 0."""
    measured = standard.checks.measured
    if measured and (records := measured.records.get(service)):
        return max(record.input_tokens + record.asked_tokens for record in records)
    deployed = standard.deployment.services[service]
    return 0 if deployed.deployment.running is Running.ATTACHED else deployed.plan.first_stage.max_model_len


def _other_reported_model(deployed: Deployed, fingerprint: str, service: ReportedService) -> str:
    """Returns how a gateway's model differs from ours, if it does. Weights count before names."""
    ours = deployed.plan.model
    theirs = service.model
    if service.engine == Running.SIMULATED.value and deployed.deployment.running is not Running.SIMULATED:
        return "Its engine is simulated."
    size = f" ({format_bytes(theirs.size_bytes)})" if theirs.size_bytes else ""
    served = f"{theirs.file or theirs.id}{size}"
    wanted = PurePosixPath(ours.file).name or ours.hub_id or ours.name
    if fingerprint and theirs.fingerprint:
        if fingerprint == theirs.fingerprint:
            return ""
        if wanted in (theirs.file, theirs.id):
            return f"Its {served} has other weights than the one that was exported."
    elif Running.ATTACHED.value in (service.engine, deployed.deployment.engine):
        if _is_named(deployed, theirs.id) or not _TELLING_NAME.fullmatch(theirs.id):
            return ""
    elif _is_named(deployed, theirs.id) and theirs.file == PurePosixPath(ours.file).name:
        revision = deployed.deployment.model.revision
        if revision and theirs.revision not in ("", revision):
            return f"It serves the revision {theirs.revision[:12]} of {wanted}, not {revision[:12]}."
        return ""
    return f"It serves {served}, not {wanted}."


def _other_listed_model(standard: Standard, service: str, listed: str) -> str:
    if not _TELLING_NAME.fullmatch(listed) or _is_known_name(standard, service, listed):
        return ""
    model = standard.deployment.services[service].plan.model
    return f"It serves {listed}, not {PurePosixPath(model.file).name or model.hub_id or model.name}."


def _is_known_name(standard: Standard, service: str, listed: str) -> bool:
    measured = standard.checks.measured
    as_measured = measured.served_models.get(service) if measured else None
    return listed in (service, as_measured) or _is_named(standard.deployment.services[service], listed)


def _is_named(deployed: Deployed, listed: str) -> bool:
    """Engines know a model by its repository, its title, or its file or folder in any place."""
    model = deployed.plan.model
    path = PurePosixPath(model.file or model.folder)
    names = (model.hub_id, model.name, path.name, path.stem, *deployed.deployment.model.served_as)
    spellings = {listed.casefold(), PurePosixPath(listed).name.casefold()}
    return any(name.casefold() in spellings for name in names if name)


def _of_setup(standard: Standard, report: ServingReport) -> Iterator[Cause]:
    measured = standard.checks.measured
    planned = next(iter(standard.deployment.services.values())).plan.device
    mode = report.device.sensors.power_mode
    if measured and measured.power_mode:
        if mode and mode != measured.power_mode:
            yield Cause("another power mode", f"It is in the power mode {mode}, not {measured.power_mode}.")
    elif mode and planned.power_mode and not is_in_mode(planned, mode):
        yield Cause("another power mode", f"It is in the power mode {mode}, not {planned.power_mode}.")
    hardware = report.device.hardware
    if measured and hardware and measured.hardware not in ("", hardware):
        yield Cause("other hardware", f"Its hardware is {hardware}, not {measured.hardware}.")
    for service in report.services:
        version = measured.engine_versions.get(service.name) if measured else None
        if version and service.engine_version not in ("", version):
            text = f"Its engine's version is {service.engine_version}, not {version}."
            yield Cause("another engine version", with_service_name(service.name, text))


def _of_replay(seen: DeviceReplay, before: ServingReport, after: ServingReport) -> Iterator[Cause]:
    if after.device.throttled_readings > before.device.throttled_readings:
        readings = (after.device.sensors, *(sample.sensors for sample in seen.samples))
        hottest = max(reading.temperature_c or 0 for reading in readings)
        heat = f", at up to {hottest:.0f} °C" if hottest else ""
        yield Cause("throttling", f"It was throttled during the replay{heat}.")
    ours = sum(
        record.dispatched_s is not None and not record.steps
        for records in seen.records.values()
        for record in records
    )
    others = before.open_requests + max(0, after.taken_requests - before.taken_requests - ours)
    if others:
        yield Cause("other traffic", f"It also served {count_of(others, 'request')} of other clients.")
    restarts = sum(service.restarts for service in after.services)
    if restarts > sum(service.restarts for service in before.services):
        yield Cause("restarted", "An engine died or hung during the replay, and was started again.")
