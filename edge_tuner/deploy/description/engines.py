"""The container of one engine of a shipment: its image, user, memory and checks."""

from typing import NamedTuple

from msgspec.structs import replace

from edge_tuner.deploy.description.containers import Container, Memory, Mount, Probe
from edge_tuner.deploy.description.launches import WORK_FOLDER, Places, launch_container
from edge_tuner.deploy.description.shipment import ShippedService
from edge_tuner.installers.docker_engine import usual_engine
from edge_tuner.kinds.table import KINDS
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.plan.plan import EnginePlan, LaunchSpec, Plan
from edge_tuner.schema.run.running import Running
from edge_tuner.schema.units import MIB
from edge_tuner.sizing.pool import has_own_gpu_memory

CONFIG_FOLDER = "/etc/edge-tuner"

_ARCHITECTURES = ("", "x86_64", "aarch64", "arm64")
_LEAST_MARGIN_BYTES = 256 * MIB
_MARGIN = 0.25
_MARGIN_IF_ASSUMED = 0.5


class Engine(NamedTuple):
    container: Container
    config: str  # the text of the file at `Places.config`, if it reads one


def plan_in_image(service: ShippedService) -> Plan:
    """Returns a service's plan with the image that runs it, or raises BadInputError if none can."""
    plan = service.plan
    device = plan.device
    if service.running is not Running.STARTED:
        raise BadInputError(
            f"Its engines are {service.running.value}, so there is nothing to put in a container. "
            "Choose a real engine."
        )
    if device.arch not in _ARCHITECTURES:
        raise BadInputError(f"The engines' images do not run on {device.title}. Use --format folder.")
    images = KINDS[plan.kind].images
    if device.has_gpu and not device.containers_reach_gpu:
        raise BadInputError(
            f"It is planned for the GPU of {device.title}, which a container cannot use there. "
            "Use --format folder, or set its gpu_layers to 0."
        )
    if plan.image:
        return plan
    # What the installed engine lacks says nothing of the image's.
    return replace(plan, image=images.default(device, service.engine_version), lacks=())


def engine_container(
    plan: Plan, engine: EnginePlan, name: str, places: Places, *, numbered_cpus: bool
) -> Engine:
    """Returns an engine of a plan that has its image. The caller adds the mounts that show `places`."""
    kind = KINDS[plan.kind]
    images = kind.images
    inside = replace(plan, device=replace(plan.device, host_os="linux"))  # as in Docker's virtual machine
    spec = replace(kind.render(inside, engine), image=plan.image)
    spec = images.named_as(spec, plan.model.hub_id or plan.model.name)
    if not numbered_cpus:
        spec = images.without_cpu_numbers(spec, engine)
    container = launch_container(plan, spec, places, usual_engine(plan.device))
    port = places.port.number
    # These GPUs' device files belong to groups whose numbers differ from one device to the next.
    needs_root = container.gpu is not None and container.gpu.way != "nvidia-request"
    user = None if needs_root else images.user(plan.image)
    # A volume may outlive an update, and no user here may write into another's folders, not even root.
    work_volume = f"{name}-work-{user.uid if user else 'root'}"
    container = replace(
        container,
        name=name,
        environment={
            "HOME": WORK_FOLDER,
            **container.environment,
            **images.environment(plan.image, plan.device),
        },
        mounts=(Mount(work_volume, WORK_FOLDER, writable=True, kind="work"),),
        memory=memory_of(plan, engine),
        user=user,
        after_start=_after_start(container, spec, places.config),
        ready=Probe(
            command=images.ready_command(plan.image, spec, port), port=port, http_path=images.ready_path
        ),
        alive=Probe(
            command=images.alive_command(plan.image, spec, port),
            port=port,
            http_path=images.alive_path,
            timeout_s=images.alive_timeout_s,
        ),
        start_timeout_s=plan.init_timeout_s,
    )
    return Engine(container, kind.local_config(spec.config, places.model) if spec.config else "")


def memory_of(plan: Plan, engine: EnginePlan) -> Memory:
    """Returns what an engine takes of the RAM, and a limit that stops a leak but never a planned load.

    The kernel charges a container for the files that it has read. It can drop those, but Ollama and vLLM
    count them as used when they look for free memory, so the limit has room for them.
    """
    footprint = engine.footprint
    expected_bytes = footprint.host_bytes if has_own_gpu_memory(plan.device) else footprint.total_bytes
    if plan.cache_basis == "left to engine":
        return Memory(expected_bytes=expected_bytes, limit_bytes=None)
    margin = _MARGIN_IF_ASSUMED if plan.runtime_basis == "assumed" else _MARGIN
    margin_bytes = max(_LEAST_MARGIN_BYTES, int(margin * expected_bytes))
    file_bytes = plan.model.file_bytes or footprint.weights_bytes
    limit_bytes = expected_bytes + margin_bytes + KINDS[plan.kind].images.model_copies * file_bytes
    if plan.device.ram_total_bytes:
        limit_bytes = max(expected_bytes, min(limit_bytes, plan.device.ram_total_bytes))
    return Memory(expected_bytes=expected_bytes, limit_bytes=limit_bytes)


def _after_start(container: Container, spec: LaunchSpec, config: str) -> tuple[str, ...]:
    if not spec.after_start:
        return ()
    (arguments,) = spec.local_after_start(config=config)
    return (container.program, *arguments)
