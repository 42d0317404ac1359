"""Describes a whole shipment as containers: what prepares each model, the engines, and any gateway."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from edge_tuner.deploy.description import gateway
from edge_tuner.deploy.description.containers import (
    EVERY_ADDRESS,
    LOOPBACK,
    Container,
    Description,
    Mount,
    Network,
    Port,
)
from edge_tuner.deploy.description.engines import CONFIG_FOLDER, engine_container, plan_in_image
from edge_tuner.deploy.description.launches import Places, engine_port, protocol_name
from edge_tuner.deploy.description.model_files import (
    FETCH_FOLDER,
    FETCH_SCRIPT,
    MODELS_MOUNT,
    OPENING_VOLUME,
    fetch_script,
    model_source,
)
from edge_tuner.deploy.description.shipment import DEPLOYMENT_FOLDER, Shipment, ShippedService, Step
from edge_tuner.deploy.folder import Files, naming_service
from edge_tuner.kinds.table import KINDS
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.plan.plan import Plan
from edge_tuner.schema.worker_messages import with_service_name

_CONFIGS_FOLDER = "config"  # of the export
_FIRST_INNER_PORT = gateway.HTTP_PORT + 1


def describe(shipment: Shipment, network: Network, *, numbered_cpus: bool = True) -> Description:
    """Returns what runs on one device, or raises BadInputError for a set-up that no container can run.

    Without `numbered_cpus`, no argument, variable or config names a CPU, so that the tool may choose them.
    """
    services = shipment.services.values()
    if shipment.options.lan_wyoming and not any(gateway.has_speech(service.plan) for service in services):
        raise BadInputError("Wyoming is for speech and transcription, and no model here does either.")
    builder = _Builder(shipment, network, numbered_cpus=numbered_cpus)
    for name, service in shipment.services.items():
        with naming_service(name):
            builder.add_service(name, service)
    return builder.description()


class _Builder:
    """Collects the containers of one service after another, and gives each a name and a port of its own."""

    def __init__(self, shipment: Shipment, network: Network, *, numbered_cpus: bool) -> None:
        self._shipment = shipment
        self._network = network
        self._numbered_cpus = numbered_cpus
        routed = [(service.plan, service.routing) for service in shipment.services.values()]
        self._gateway_reason = gateway.gateway_reason(routed, shipment.options)
        self._provided = Mount(shipment.provided_folder, shipment.provided_folder, kind="provided")
        self._names = {gateway.NAME, OPENING_VOLUME.name}
        self._preparing: list[Container] = []
        self._engines: list[Container] = []
        self._files: Files = {
            f"{DEPLOYMENT_FOLDER}/{name}": content for name, content in shipment.deployment.items()
        }

    def add_service(self, name: str, service: ShippedService) -> None:
        plan = plan_in_image(service)
        source = model_source(
            plan.model, service.revision, gateway.own_image(self._shipment.options), self._provided
        )
        if source.preparing and not self._preparing:
            self._preparing.append(OPENING_VOLUME)
        prepared = (OPENING_VOLUME.name,) if source.preparing else ()
        for verb, container in source.preparing.items():
            own_name = self._new_name(f"{name}-{verb}")
            self._preparing.append(replace(container, name=own_name, service=name, after=prepared))
            prepared = (own_name,)
        if "fetch" in source.preparing:
            self._files[f"{FETCH_FOLDER}/{FETCH_SCRIPT}"] = fetch_script()

        mounts = [MODELS_MOUNT] if source.preparing else []
        if any(self._provided.target in text for text in (source.path, *plan.extra_flags)):
            mounts.append(self._provided)
        for engine in plan.engines:
            number = f"-{engine.index}" if len(plan.engines) > 1 else ""
            own_name = self._new_name(f"{name or 'engine'}{number}")
            config_file = KINDS[plan.kind].config_file
            config_name = f"engine{config_file.suffixes[0]}" if config_file else ""
            places = Places(source.path, f"{CONFIG_FOLDER}/{config_name}", self._next_port(name, plan))
            container, config = engine_container(
                plan, engine, own_name, places, numbered_cpus=self._numbered_cpus
            )
            # They start in turn, since engines that start together misjudge the free memory.
            before = tuple(earlier.name for earlier in self._engines[-1:])
            all_mounts = (*mounts, *self._config_mounts(own_name, config_name, config), *container.mounts)
            self._engines.append(replace(container, service=name, mounts=all_mounts, after=prepared + before))

    def description(self) -> Description:
        shipment = self._shipment
        containers = [*self._preparing, *self._engines]
        if self._gateway_reason:
            containers.append(gateway.gateway_container(shipment, self._engines, self._network))
        devices = [service.plan.device for service in shipment.services.values()]
        return Description(
            name=shipment.name,
            device=next((device for device in devices if device.has_gpu), devices[0]),
            network=self._network,
            containers=tuple(containers),
            files=self._files,
            steps=tuple(self._steps()),
        )

    def _config_mounts(self, container: str, file: str, config: str) -> list[Mount]:
        if not config:
            return []
        folder = f"{_CONFIGS_FOLDER}/{container}"
        self._files[f"{folder}/{file}"] = config
        return [Mount(folder, CONFIG_FOLDER, kind="export", files=(file,))]

    def _new_name(self, wanted: str) -> str:
        """Services' names may differ only in case, or in an underscore, which a host name cannot."""
        plain = re.sub(r"[^a-z0-9]+", "-", wanted.lower()).strip("-")
        name = plain
        number = 1
        while name in self._names:
            number += 1
            name = f"{plain}-{number}"
        self._names.add(name)
        return name

    def _next_port(self, service: str, plan: Plan) -> Port:
        kind = KINDS[plan.kind]
        if self._gateway_reason:
            place = len(self._engines)
            address = EVERY_ADDRESS if self._network == "separate" else LOOPBACK
            return engine_port(kind, f"engine-{place}", _FIRST_INNER_PORT + place, address, "gateway")
        protocol = protocol_name(kind)
        number = gateway.FIRST_WYOMING_PORT if protocol == "wyoming" else gateway.HTTP_PORT
        is_open = self._shipment.options.lan_wyoming
        address = LOOPBACK if self._network == "host" and not is_open else EVERY_ADDRESS
        port = engine_port(kind, protocol, number, address, "lan" if is_open else "device")
        return replace(port, service=service)

    def _steps(self) -> Iterator[Step]:
        shipment = self._shipment
        converts = any(service.plan.model.is_converted for service in shipment.services.values())
        why_own_image = self._gateway_reason or ("its model has to be converted" if converts else "")
        if why_own_image and not shipment.options.gateway_image:
            yield gateway.building_step(why_own_image)
        for name, service in shipment.services.items():
            model = service.plan.model
            if not (model.folder or service.revision):
                unpinned = (
                    f"The revision of {model.hub_id} is not known, so each device fetches the latest. "
                    "To pin it, export again with a connection to Hugging Face."
                )
                yield Step(with_service_name(name, unpinned))
        if shipment.options.lan_wyoming:
            yield Step("Wyoming has no keys. Anyone who can reach its ports can use the speech engines.")
