"""What a report of a fault should say. It holds no key and no prompt, and the home folder is `~`."""

import re
from contextlib import suppress

from edge_tuner.app.device.doctor import diagnose_engines
from edge_tuner.app.device.facts import accelerator_facts, memory_facts, processor_facts
from edge_tuner.app.project.setup import Setup
from edge_tuner.app.project.verdict import verdict
from edge_tuner.machine.local import LOCAL
from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.storage.log import without_keys

_LOG_LINES = 150


def diagnostics(setup: Setup | None, fault: str = "") -> str:
    """Blocks while a far machine is asked for its logs."""
    here = LOCAL.logs.ends(_LOG_LINES)
    sections = [here.system, fault.strip()]
    if setup:
        with suppress(Exception):  # the fault that is being reported may lie in there
            sections.append(_describe(setup))
    sections.append(f"The end of the log:\n{here.own_log}")
    if here.session_log:
        sections.append(f"The end of the session log:\n{here.session_log}")
    homes = [here.home]
    if setup and not (machine := setup.host.machine).is_local:
        try:
            there = machine.logs.ends(_LOG_LINES)
        except EdgeTunerError as error:
            sections.append(f"The log of {machine.label} cannot be had. {error}")
        else:
            sections.append(f"{machine.label} has {there.system}")
            sections.append(f"The end of the session log of {machine.label}:\n{there.session_log}")
            homes.append(there.home)
    text = without_keys("\n\n".join(filter(None, sections)))
    for home in filter(None, homes):
        text = re.sub(rf"(?<![\w.]){re.escape(home)}\b", "~", text)
    return text


def _describe(setup: Setup) -> str:
    device = setup.host.device
    machine = setup.host.machine
    facts = [("Machine", machine.label if machine.is_local else f"{machine.label}, over SSH")]
    facts += [*processor_facts(device), *memory_facts(device), *accelerator_facts(device)]
    for engine in diagnose_engines(setup.host):
        found = f"{engine.version or 'version unknown'}, {engine.image or engine.program}"
        facts.append((engine.label, " ".join((found, *engine.problems)) if engine.program else "not found"))
    plan = f"{len(setup.plan.engines)} × {setup.engine_label}, {setup.plan.model.name}"
    facts.append(("Plan", f"{plan} on {setup.plan.device.title}. {verdict(setup).text}"))
    return "\n".join(f"{name}: {value}" for name, value in facts)
