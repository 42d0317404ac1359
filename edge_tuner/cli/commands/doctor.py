"""`edge-tuner doctor`."""

from edge_tuner.app.device.doctor import EngineDiagnosis, diagnose_engines, inspect_engines
from edge_tuner.cli.devices import DeviceOption, typed_host
from edge_tuner.cli.options import Json
from edge_tuner.cli.output import print_json, say, tell
from edge_tuner.cli.own_command import own_command
from edge_tuner.kinds.table import KINDS
from edge_tuner.schema.plan.device import DeviceProfile


def doctor(on: DeviceOption = None, as_json: Json = False) -> None:
    """List the engines on a machine, what is wrong with them, and how to install them."""
    host = typed_host(on)
    found = [installation for installation in host.installations.values() if installation.program]
    if found:
        tell(f"Asking {', '.join(installation.kind.label for installation in found)}…")
    engines = diagnose_engines(inspect_engines(host, found, again=True))
    device = host.device
    if as_json:
        print_json(
            {"hardware_class": device.hardware_class, "engines": [engine._asdict() for engine in engines]}
        )
        return
    say(f"{device.title} ({device.hardware_class})")
    for engine in engines:
        _print_engine(engine, device)
    say("\nThe simulated engine is built in.")
    if not any(engine.usable for engine in engines):
        there = f" --device {host.machine.address}" if host.machine.address else ""
        say(f"To install a real one, with a starter model: {own_command('setup')}{there}")


def _print_engine(engine: EngineDiagnosis, device: DeviceProfile) -> None:
    version = engine.version or "version unknown"
    say(f"\n{engine.label}: {version if engine.usable else 'not usable'}")
    if engine.program:
        place = f"{engine.image} with {engine.program}" if engine.image else engine.program
        say(f"  {place} ({engine.origin})")
    for gpu in engine.gpus:
        say(f"  {gpu}")
    for problem in engine.problems:
        say(f"  {problem}")
    if engine.problems:
        say(f"  To install it by hand: {engine.install_command}")
        if KINDS[engine.engine].is_installed_as_image(device):
            say("  Then name that image with --image, or on the Device page.")
