"""The `serve` command, which serves a deployment folder or a project, and prepares a folder."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer
from msgspec.structs import replace

from edge_tuner.app.deploying.attachments import attached_urls
from edge_tuner.app.deploying.deployments import deployed_running, deployment_consents
from edge_tuner.app.deploying.exposure import exposure_of, with_wyoming, wyoming_warning
from edge_tuner.app.project.consent import Consent, store_consents
from edge_tuner.app.project.services.setup import AnySetup
from edge_tuner.app.project.setup import with_inspected_engine
from edge_tuner.app.project.verdict import blocker
from edge_tuner.app.runs.orders import service_orders
from edge_tuner.cli.options import Force, PlanOptions, Send
from edge_tuner.cli.output import say, tell
from edge_tuner.cli.plan_checks import raise_if_blocked, require_fit
from edge_tuner.cli.run_console import report_outcome
from edge_tuner.cli.serving_console import ServingConsole
from edge_tuner.cli.typed_setup import build_setup
from edge_tuner.cli.unattended import telling_in_background
from edge_tuner.deploy.folder import DEPLOYMENT_FILE, DeploymentFolder, naming_service, read_deployment
from edge_tuner.machine.deployments.orders import attached_order, deployment_order, power_mode_warning
from edge_tuner.machine.local import LOCAL
from edge_tuner.schema.errors import BadInputError, EdgeTunerError
from edge_tuner.schema.plan.plan import Plan
from edge_tuner.schema.project.project import THIS_MACHINE
from edge_tuner.schema.run.endpoints import Exposure
from edge_tuner.schema.run.running import Running
from edge_tuner.schema.worker_messages import ServiceToServe, with_service_name
from edge_tuner.sizing.explanations import memory_sentences
from edge_tuner.storage.log import hide_in_log, logging_to_file
from edge_tuner.storage.settings import read_settings

_Tell = Callable[[str], None]


def serve(
    folder: Annotated[
        Path,
        typer.Argument(metavar="DEPLOYMENT_FOLDER", help="From export --format folder. Or a project's file."),
    ],
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Any but loopback needs a key.")
    ] = Exposure().host,
    port: Annotated[
        int, typer.Option(metavar="N", min=0, max=65535, help="0 takes a free one.")
    ] = Exposure().port,
    api_key_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Holds the key that clients must send.")
    ] = None,
    allow_origin: Annotated[
        list[str] | None,
        typer.Option(metavar="ORIGIN", help="Let web pages of this origin call it. Can be repeated."),
    ] = None,
    tls_cert: Annotated[
        str, typer.Option(metavar="FILE", help="Serve HTTPS with this PEM certificate chain.")
    ] = "",
    tls_key: Annotated[str, typer.Option(metavar="FILE", help="The certificate's private key.")] = "",
    wyoming_port: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=0,
            max=65535,
            help="Also serve each speech service over Wyoming, for Home Assistant, from this port up.",
        ),
    ] = None,
    wyoming_host: Annotated[
        str,
        typer.Option(metavar="ADDRESS", help="Open the Wyoming ports beyond loopback. They have no key."),
    ] = "",
    device: Annotated[
        str | None,
        typer.Option(metavar="ssh://HOST", help="Serve the project there. The TLS files are then its own."),
    ] = None,
    forward: Annotated[
        bool | None,
        typer.Option(help="Also open a far device's ports here. That is the default for loopback."),
    ] = None,
    attach: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[SERVICE=]URL",
            help="Start no engines, and wait for the folder's at these URLs. One for each.",
        ),
    ] = None,
    prepare: Annotated[
        bool, typer.Option("--prepare", help="Only fetch and check what it needs, and write a systemd unit.")
    ] = False,
    allow: Annotated[
        bool, typer.Option("--allow", help="Agree to its image, extra flags, remote code or endpoints.")
    ] = False,
    logs: Annotated[bool, typer.Option("--logs", help="Also print what the engines print.")] = False,
    send: Send = False,
    force: Force = False,
) -> None:
    """Start a deployment's engines, and serve them as one OpenAI-compatible endpoint."""
    if wyoming_host and wyoming_port is None:
        raise BadInputError("--wyoming-host needs --wyoming-port, such as --wyoming-port 10300.")
    is_project = folder.is_file() and folder.name != DEPLOYMENT_FILE
    if is_project and prepare:
        raise BadInputError(
            "--prepare takes a deployment folder. Make one with: edge-tuner export --format folder"
        )
    if attach and (is_project or prepare):
        raise BadInputError("--attach takes a deployment folder, and does not go with --prepare.")
    if not is_project and device not in (None, THIS_MACHINE):
        raise BadInputError(
            "A deployment folder is served by the machine that holds it. Copy it to the device and run "
            "`edge-tuner serve FOLDER` there, or give --device with the project's file."
        )
    options = PlanOptions(project=folder, device=device, send=send)
    machine = _allowed_project(options, allow=allow).host.machine if is_project else LOCAL
    key_file = str(api_key_file.absolute()) if api_key_file else ""
    exposure = exposure_of(
        host,
        port,
        key_file,
        Exposure().stall_s,
        origins=allow_origin or (),
        tls_cert_file=tls_cert,
        tls_key_file=tls_key,
        machine=machine,
        forward=forward,
    )
    source: DeploymentFolder | AnySetup
    if is_project:
        source = build_setup(options, prepare=with_inspected_engine)
        tasks = {name: setup.task for name, setup in source.services.items()}
    else:
        # Where nothing is started, the folder's image and flags need no consent.
        source = read_deployment(folder) if attach else _deployment_to_serve(folder, allow=allow)
        tasks = {name: deployed.plan.model.task for name, deployed in source.services.items()}
    if wyoming_port is not None:
        exposure = with_wyoming(exposure, tasks, wyoming_port, wyoming_host)
        if warning := wyoming_warning(wyoming_host):
            tell(f"Warning: {warning}")
    if prepare and isinstance(source, DeploymentFolder):
        from edge_tuner.machine.deployments.preparing import prepare_deployment  # which loads asyncio

        say(prepare_deployment(source, read_settings(), _unit_options(exposure, key_file, force=force), tell))
    elif isinstance(source, DeploymentFolder) or machine.is_local:
        _serve(source, exposure, attach or (), logs=logs, force=force)
    else:
        _serve_far(source, exposure, logs=logs, force=force)


def _deployment_to_serve(folder: Path, *, allow: bool) -> DeploymentFolder:
    whole = read_deployment(folder)
    asked = [
        consent
        for deployed in whole.services.values()
        for consent in deployment_consents(deployed.deployment, deployed.specs, deployed.kind)
    ]
    _require_consents("deployment", asked, allow=allow)
    return whole


def _allowed_project(options: PlanOptions, *, allow: bool) -> AnySetup:
    """Consent comes first, since an engine is asked what it can do only once its image has been allowed."""
    setup = build_setup(options)
    _require_consents("project", setup.missing_consents, allow=allow)
    return setup


def _require_consents(noun: str, asked: Iterable[Consent], *, allow: bool) -> None:
    settings = read_settings()
    if missing := [consent for consent in dict.fromkeys(asked) if not consent.given_in(settings)]:
        if not allow:
            raise BadInputError(
                f"The {noun} would {', and '.join(map(str, missing))}. --allow agrees to that, once."
            )
        store_consents(missing)


def _serve(
    source: DeploymentFolder | AnySetup, exposure: Exposure, attach: Sequence[str], *, logs: bool, force: bool
) -> None:
    from edge_tuner.machine.deployments.serving import serve_until_signal  # here, since it loads aiohttp

    def find_services() -> Sequence[ServiceToServe]:
        if isinstance(source, DeploymentFolder):
            return _services_of_deployment(source, attach, tell_later, force=force)
        return _services_of_project(source, tell_later, force=force)

    hide_in_log(exposure.api_key)
    with logging_to_file("serve"), telling_in_background() as tell_later:
        deployment = source if isinstance(source, DeploymentFolder) else None
        serve_until_signal(find_services, exposure, tell_later, with_logs=logs, deployment=deployment)


def _serve_far(whole: AnySetup, exposure: Exposure, *, logs: bool, force: bool) -> None:
    """The device's worker serves, as it does for the window, so a link that drops stops nothing."""
    stall_s = max(setup.project.workload.stall_s for setup in whole.services.values())
    with closing(ServingConsole(with_logs=logs)) as console:
        console.use(whole.host.machine)
        _require_servable(whole, tell, force=force)
        ended = console.serve(whole, replace(exposure, stall_s=stall_s), force=force)
    if ended.error:
        raise typer.Exit(report_outcome(ended))


def _services_of_deployment(
    whole: DeploymentFolder, attach: Sequence[str], warn: _Tell, *, force: bool
) -> Sequence[ServiceToServe]:
    urls = attached_urls(whole, attach) if attach else {}
    if warning := power_mode_warning(whole):
        warn(f"Warning: {warning}")
    settings = read_settings()
    services = []
    for name, deployed in whole.services.items():
        _warn_about(name, deployed.deployment.running, deployed.plan, warn)
        with naming_service(name):
            if attach:
                order = attached_order(deployed, urls[name], settings)
            else:
                order = deployment_order(deployed, settings, force=force)
        order = replace(order, service=name)
        services.append(ServiceToServe(order, deployed.deployment.routing, deployed.deployment.stall_s))
    return services


def _services_of_project(whole: AnySetup, warn: _Tell, *, force: bool) -> Sequence[ServiceToServe]:
    _require_servable(whole, warn, force=force)
    return [
        ServiceToServe(service.session, service.project.routing, service.project.workload.stall_s)
        for service in service_orders(whole, force=force)
    ]


def _require_servable(whole: AnySetup, warn: _Tell, *, force: bool) -> None:
    """Engines that would be simulated only for want of the real ones are no use to clients."""
    setups = whole.services
    if not (force or all(setup.attached for setup in setups.values())):
        require_fit(whole, can_force=True)
    for name, setup in setups.items():
        with naming_service(name):
            raise_if_blocked(blocker(setup))
            if setup.running is not deployed_running(setup):
                machine = setup.host.machine
                where = "here" if machine.is_local else f"on {machine.label}"
                device = "" if machine.is_local else f" --device {machine.address}"
                raise EdgeTunerError(
                    f"{setup.kind.label} cannot be started {where}. `edge-tuner doctor{device}` says why. "
                    "To serve a simulation, give the project the engine simulated."
                )
        _warn_about(name, setup.running, setup.plan, warn)


def _warn_about(service: str, running: Running, plan: Plan, warn: _Tell) -> None:
    if running is Running.SIMULATED:
        warning = "these engines are simulated, and their replies mean nothing."
    elif running is Running.STARTED and plan.tight:
        warning = " ".join(memory_sentences(plan))
    else:
        return
    warn(f"Warning: {with_service_name(service, warning)}")


def _unit_options(exposure: Exposure, key_file: str, *, force: bool) -> list[str]:
    """Returns the options with which a unit serves in the same way."""
    options = ["--host", exposure.host, "--port", str(exposure.port)]
    if key_file:
        options += ["--api-key-file", key_file]
    for origin in exposure.allowed_origins:
        options += ["--allow-origin", origin]
    if exposure.tls_cert_file:
        options += ["--tls-cert", exposure.tls_cert_file, "--tls-key", exposure.tls_key_file]
    if ports := exposure.wyoming_ports.values():
        options += ["--wyoming-port", str(min(ports)), "--wyoming-host", exposure.wyoming_host]
    if force:
        options.append("--force")
    return options
