"""A deployment folder: `deployment.yaml`, the plan, each engine's native file, and a systemd unit.

With several services, each has the first three in `services/NAME`, and the top `deployment.yaml` lists them.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from edge_tuner.kinds.kind import Kind
from edge_tuner.kinds.table import ENGINE_LABELS, KINDS, image_problem
from edge_tuner.schema.errors import BadInputError, EdgeTunerError, suggest
from edge_tuner.schema.plan.deployment import DeployedEngine, Deployment, ServicesDeployment
from edge_tuner.schema.plan.plan import ARGUMENT_STAND_INS, CONFIG, LaunchSpec, Plan
from edge_tuner.schema.project.project import Routing
from edge_tuner.schema.project.services import check_service_name
from edge_tuner.schema.run.running import Running
from edge_tuner.schema.units import parse_cpus
from edge_tuner.schema.worker_messages import ONLY_SERVICE, with_service_name
from edge_tuner.storage.files.document import FORMAT, SERVICES_FORMAT, Document, read_document, to_yaml
from edge_tuner.storage.files.text import read_text
from edge_tuner.storage.migrations import upgraded_plan
from edge_tuner.storage.projects import read_section

DEPLOYMENT_FILE = "deployment.yaml"
PLAN_FILE = "plan.json"
SERVICES_FOLDER = "services"

_HEADER = """# Start it with: edge-tuner serve THIS_FOLDER
# On a new machine, first:  edge-tuner serve THIS_FOLDER --prepare
"""
_SERVICE_HEADER = "# One service of the deployment that is two folders up.\n"

Files = dict[str, str | bytes]  # by their paths within the folder


class Deployed(NamedTuple):
    """One model's files as they were read, ready to be prepared or served."""

    folder: Path
    deployment: Deployment
    plan: Plan
    specs: tuple[LaunchSpec, ...]

    @property
    def kind(self) -> Kind:
        return KINDS[self.plan.kind]


class DeploymentFolder(NamedTuple):
    """A whole deployment as it was read. The only service of one with one model has an empty name."""

    folder: Path
    name: str
    services: dict[str, Deployed]

    @property
    def uses_gpu(self) -> bool:
        return any(deployed.plan.device.has_gpu for deployed in self.services.values())

    @property
    def uses_docker(self) -> bool:
        return any(deployed.deployment.image for deployed in self.services.values())


@contextmanager
def naming_service(service: str) -> Iterator[None]:
    """Puts the service's name before any error's message, unless it is the only one."""
    try:
        yield
    except EdgeTunerError as error:
        error.args = (with_service_name(service, str(error)),)
        raise


def service_files(service: str, deployment: Deployment, plan: Plan, others: Files) -> Files:
    """Returns all the files of one service. `others` are those that its engines start from."""
    stored = msgspec.to_builtins(deployment)
    if not deployment.model.served_as:
        del stored["model"]["served_as"]
    limits = stored.pop("routing")
    stored |= {"routing": {"policy": limits.pop("policy")}, "admission": limits}
    plan_json = (
        msgspec.json.format(msgspec.json.encode({"format": FORMAT, **msgspec.to_builtins(plan)})) + b"\n"
    )
    header = _SERVICE_HEADER if service else _HEADER
    files = {DEPLOYMENT_FILE: header + to_yaml(stored), **others, PLAN_FILE: plan_json}
    prefix = f"{SERVICES_FOLDER}/{service}/" if service else ""
    return {prefix + name: content for name, content in files.items()}


def list_of_services(name: str, services: Iterable[str]) -> Files:
    listed = ServicesDeployment(format=SERVICES_FORMAT, name=name, services=tuple(services))
    return {DEPLOYMENT_FILE: _HEADER + to_yaml(msgspec.to_builtins(listed))}


def read_deployment(folder: Path) -> DeploymentFolder:
    """Reads a deployment of either form, from its folder or its `deployment.yaml`."""
    folder = (folder.parent if folder.name == DEPLOYMENT_FILE else folder).resolve()
    document = read_document(_deployment_file(folder), SERVICES_FORMAT)
    if "services" not in document.data:
        deployed = read_folder(folder)
        return DeploymentFolder(folder, deployed.deployment.name, {ONLY_SERVICE: deployed})
    listed = document.convert(ServicesDeployment, document.data)
    services: dict[str, Deployed] = {}
    for name in listed.services:
        try:
            check_service_name(name, services)
        except BadInputError as error:
            raise document.error(("services",), str(error)) from None
        services[name] = read_folder(folder / SERVICES_FOLDER / name)
    return DeploymentFolder(folder, listed.name, services)


def _deployment_file(folder: Path) -> Path:
    if not (folder / DEPLOYMENT_FILE).is_file():
        raise BadInputError(
            f"{folder} has no {DEPLOYMENT_FILE}. Make one with: edge-tuner export --format folder"
        )
    return folder / DEPLOYMENT_FILE


def read_folder(folder: Path) -> Deployed:
    """Reads the files of one model."""
    document = read_document(_deployment_file(folder))
    deployment = _deployment_in(document)
    plan = _read_plan(folder / PLAN_FILE)
    if deployment.running is Running.STARTED and deployment.engine != plan.kind:
        raise document.error(("engine",), f"it was planned for {plan.kind}, not for {deployment.engine}.")
    if deployment.image and (problem := image_problem(KINDS[plan.kind], deployment.image)):
        raise document.error(("image",), problem)
    if deployment.running is Running.ATTACHED:
        has_engines = bool(deployment.endpoints)
    else:
        has_engines = 0 < len(deployment.engines) <= len(plan.engines)
    if not has_engines:
        raise document.error(("engines",), "it needs at least one engine, and no more than were planned.")
    # The user may have edited deployment.yaml, which then overrules the plan.
    plan = replace(
        plan,
        model=replace(plan.model, hub_id=deployment.model.hub_id, folder=deployment.model.folder),
        image=deployment.image,
        engines=plan.engines[: len(deployment.engines) or None],
    )
    specs = (_spec_of(engine, plan, document) for engine in deployment.engines)
    return Deployed(folder, deployment, plan, tuple(specs))


def _deployment_in(document: Document) -> Deployment:
    routing = read_section(document, Routing, "routing") | read_section(document, Routing, "admission")
    plain = {key: value for key, value in document.data.items() if key not in ("routing", "admission")}
    deployment = replace(document.convert(Deployment, plain), routing=Routing(**routing))
    if deployment.engine not in ENGINE_LABELS:
        hint = suggest(deployment.engine, ENGINE_LABELS)
        raise document.error(("engine",), f"there is no engine {deployment.engine!r}. {hint}")
    return deployment


def _read_plan(path: Path) -> Plan:
    document = read_document(path)
    plan = document.convert(Plan, upgraded_plan(document.data))
    if plan.kind not in KINDS:
        raise document.error(("kind",), f"there is no engine {plan.kind!r}. {suggest(plan.kind, KINDS)}")
    return plan


def _spec_of(engine: DeployedEngine, plan: Plan, document: Document) -> LaunchSpec:
    kind = KINDS[plan.kind]
    try:
        cpus = parse_cpus(engine.cores)
    except ValueError:
        raise document.error(
            ("engines",), f"cores must be a list such as 0-3,6, not {engine.cores!r}."
        ) from None
    # A folder cannot name commands, so those that finish the start are the kind's own.
    after_start = kind.render(plan, plan.engines[0]).after_start
    reads_file = any(CONFIG in words for words in (engine.arguments, *after_start))
    spec = LaunchSpec(
        program=kind.program,
        arguments=engine.arguments,
        config=read_text(document.path.with_name(engine.file)) if reads_file else "",
        image=plan.image,
        environment=engine.environment,
        unset=engine.unset,
        cpus=cpus,
        after_start=after_start,
    )
    if problem := kind.address_problem(spec):
        raise document.error(("engines",), problem)
    return spec


def unusual(specs: Sequence[LaunchSpec], kind: Kind) -> str:
    """Returns what launches hold beyond what a plan sets: extra flags, variables and settings."""
    found: list[str] = []
    for spec in specs:
        found += _unusual_arguments(_without_own_speculation(spec.arguments, kind), kind.plain_words)
        found += (
            f"{name}={value}"
            for name, value in spec.environment.items()
            if name not in kind.plain_words or "${" in value
        )
        found += kind.unusual_in_config(spec.config)
    return " ".join(dict.fromkeys(found))


def _without_own_speculation(arguments: Sequence[str], kind: Kind) -> list[str]:
    kept: list[str] = []
    for word in arguments:
        if kept and kind.speculation and kind.speculation.is_own(kept[-1], word):
            kept.pop()
        else:
            kept.append(word)
    return kept


def _unusual_arguments(arguments: Sequence[str], plain_words: Collection[str]) -> Iterator[str]:
    for before, word in pairwise(("", *arguments)):
        is_plain_value = before.startswith("--") and before in plain_words and word.replace("_", "").isalnum()
        if not (is_plain_value or word in plain_words or word in ARGUMENT_STAND_INS):
            yield word
