"""Checks running devices against a deployment folder. The window and `edge-tuner verify` both use this."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from edge_tuner.app.deploying.addresses import MOST_DEVICES, parse_device, urls_by_service
from edge_tuner.app.deploying.exposure import read_key
from edge_tuner.app.project.user_files.protection import protecting
from edge_tuner.deploy.checks import CHECKS_FILE, CHECKS_FOLDER, read_checks
from edge_tuner.deploy.description.shipment import DEPLOYMENT_FOLDER
from edge_tuner.deploy.folder import DEPLOYMENT_FILE, Deployed, read_deployment
from edge_tuner.machine.deployments.orders import deployed_voice
from edge_tuner.machine.deployments.replaying import run_replayer
from edge_tuner.results.verifying.standard import Standard
from edge_tuner.results.verifying.verdict import DeviceVerdict, Verification, judge
from edge_tuner.results.verifying.wording import verification_json
from edge_tuner.schema.errors import BadInputError, CancelledError
from edge_tuner.schema.plan.model import CHAT
from edge_tuner.schema.project.services import service_projects
from edge_tuner.schema.run.audio import Recording
from edge_tuner.schema.run.running import Running
from edge_tuner.schema.run.verification import Device, DeviceReplay, Replayed, ReplayOnDevices
from edge_tuner.schema.run.workload import Workload, estimate_tokens
from edge_tuner.schema.worker_messages import ONLY_SERVICE, ServiceOrder, SessionOrder
from edge_tuner.storage.files.atomic import write_files
from edge_tuner.storage.files.document import to_json
from edge_tuner.storage.settings import endpoints_of, read_settings
from edge_tuner.tasks.table import TASKS
from edge_tuner.workloads.recordings.listening import unspoken_texts, with_recordings


def read_standard(folder: Path) -> Standard:
    """Reads a deployment folder, or an export that holds one. It connects to nothing.

    It raises BadInputError if there is nothing to replay, or nothing to hold a device to.
    """
    with suppress(OSError):
        if (folder / DEPLOYMENT_FOLDER / DEPLOYMENT_FILE).is_file():
            folder /= DEPLOYMENT_FOLDER
    deployment = read_deployment(folder)
    checks = read_checks(deployment)
    workloads = {name: _replayable(Standard(deployment, checks), name) for name in checks.workloads}
    standard = Standard(deployment, replace(checks, workloads=workloads))
    measured = (record for stream in standard.streams for record in standard.measured_records(stream))
    has_timings = any(record.state == "completed" for record in measured)
    if not (has_timings or any(stream.targets for stream in standard.streams)):
        raise BadInputError(
            f"{deployment.folder} has neither targets nor a measured run, so any device would pass. Set a "
            f"target in {CHECKS_FOLDER}/{CHECKS_FILE}, or run its project on real engines and export again."
        )
    return standard


def verify_devices(
    standard: Standard,
    endpoints: Iterable[str],
    *,
    key_file: str = "",
    on_device: Callable[[DeviceVerdict], object] = lambda _verdict: None,
    on_progress: Callable[[int, int], object] = lambda _done, _total: None,
    cancelled: Callable[[], bool] = lambda: False,
) -> Verification:
    """Replays the workload on all devices at once, and blocks until each is judged or it is cancelled.

    Only `endpoints` are connected to, whatever the folder names. Without `key_file`, each gets the key that
    the user's settings have for it. A device that is named twice is checked once.
    """
    names = list(dict.fromkeys(map(parse_device, endpoints)))
    if not 0 < len(names) <= MOST_DEVICES:
        raise BadInputError(f"Name from 1 to {MOST_DEVICES} devices to check, not {len(names):,}.")
    key = read_key(key_file) if key_file else ""
    order = _order(standard, tuple(_device(standard, name, key) for name in names))
    verdicts: dict[str, DeviceVerdict] = {}

    def take(news: DeviceReplay | Replayed) -> None:
        if isinstance(news, Replayed):
            on_progress(news.done, news.total)
        else:
            verdicts[news.device] = judge(standard, news)
            on_device(verdicts[news.device])

    with suppress(CancelledError):
        run_replayer(order, take, cancelled)
    return Verification(
        standard,
        devices=tuple(verdicts[name] for name in names if name in verdicts),
        unchecked=tuple(name for name in names if name not in verdicts),
    )


def save_verification(verification: Verification, path: Path) -> None:
    """Writes what `edge-tuner verify --json` prints, unless that would replace one of the user's files."""
    with protecting():
        write_files({path: to_json(verification_json(verification))})


def _device(standard: Standard, name: str, key: str) -> Device:
    urls = urls_by_service(name)
    services = _replayed_services(standard)
    if ONLY_SERVICE in urls:
        urls = dict.fromkeys(services, urls[ONLY_SERVICE])
    elif not services.keys() <= urls.keys() <= standard.deployment.services.keys():
        wanted = "one URL" if ONLY_SERVICE in services else f"a URL for each of {', '.join(services)}"
        raise BadInputError(f"{name} does not match the deployment's services. Give {wanted}.")
    endpoints = endpoints_of((urls[service] for service in services), read_settings())
    keyed = (replace(endpoint, api_key=key or endpoint.api_key) for endpoint in endpoints)
    return Device(name, dict(zip(services, keyed, strict=True)))


def _replayed_services(standard: Standard) -> dict[str, Deployed]:
    services = standard.deployment.services
    return {name: services[name] for name in standard.checks.project.pipeline or services}


def _order(standard: Standard, devices: tuple[Device, ...]) -> ReplayOnDevices:
    project = standard.checks.project
    workloads = standard.checks.workloads
    projects = service_projects(project)
    services = []
    for name, deployed in _replayed_services(standard).items():
        model = deployed.plan.model
        session = SessionOrder(
            service=name,
            running=Running.ATTACHED,
            plan=deployed.plan,
            model_names=(name, *deployed.deployment.model.served_as, model.hub_id, model.name),
            voice=deployed_voice(deployed),
        )
        services.append(ServiceOrder(session, projects[name], None if project.pipeline else workloads[name]))
    turns = workloads[ONLY_SERVICE] if project.pipeline else None
    return ReplayOnDevices(project=project, services=tuple(services), turns=turns, devices=devices)


def _replayable(standard: Standard, name: str) -> Workload:
    """Returns a stored workload as its task needs it, and raises BadInputError if it lacks something."""
    workload = standard.checks.workloads[name]
    pipeline = standard.checks.project.pipeline
    receiver = standard.deployment.services[pipeline[0] if pipeline else name]
    if unknown := set(standard.tasks.values()) - TASKS.keys():
        raise BadInputError(f"{receiver.folder}: this version has no task {min(unknown)!r}.")
    task = TASKS[receiver.plan.model.task]
    if task.name == CHAT and not pipeline:
        return workload
    for turn in (request.turn for request in workload.requests):
        is_recorded = task.takes_audio and turn and turn.recording
        if not (turn and (turn.recording in workload.recordings if is_recorded else turn.messages)):
            raise BadInputError(
                f"The workload in {standard.deployment.folder / CHECKS_FOLDER} lacks a request's text or "
                "recording. Export the project again."
            )
    if not task.takes_audio:
        return replace(workload, spoken=True)
    texts = unspoken_texts(workload)
    if receiver.deployment.running is Running.SIMULATED:
        return with_recordings(
            workload, {text: Recording.of_silence(estimate_tokens(text)) for text in texts}
        )
    tasks = (TASKS[deployed.plan.model.task] for deployed in _replayed_services(standard).values())
    if texts and not any(other.replies_with_audio for other in tasks):
        raise BadInputError(
            f"{standard.deployment.folder} has no recordings of its sentences, and no voice to speak them. "
            "Run its project once, which speaks them, and export it again."
        )
    return workload
