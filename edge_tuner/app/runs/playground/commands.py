"""What the worker is told for the playground's prompts and turns."""

from collections.abc import Sequence

from edge_tuner.app.project.services.setup import AnySetup, ServicesSetup
from edge_tuner.schema.errors import BadInputError, EdgeTunerError
from edge_tuner.schema.plan.model import TRANSCRIBE
from edge_tuner.schema.run.audio import Recording
from edge_tuner.schema.run.workload import Message
from edge_tuner.schema.worker_messages import Ask, AskTurn, ServiceOrder

_SERVING_ANOTHER = "The engines that are serving belong to another project. Stop them first."


def ask_command(
    setup: AnySetup,
    service: str,
    prompts: tuple[tuple[Message, ...], ...],
    count_as: str,
    recordings: tuple[Recording, ...],
    services: Sequence[ServiceOrder],
) -> Ask:
    """`services` are the engines that are to answer, which may have been started from an earlier plan."""
    project = setup.services[service].project
    sessions = {order.name: order.session for order in services}
    if service not in sessions:
        raise EdgeTunerError(_SERVING_ANOTHER)
    return Ask(
        session=sessions.pop(service),
        routing=project.routing,
        sampling=project.playground,
        api=project.workload.api,
        prompts=prompts,
        count_as=count_as,
        recordings=recordings,
        spoken_language=project.workload.spoken_language,
        beside=tuple(sessions.values()),
    )


def turn_command(
    setup: ServicesSetup,
    said: Recording | str,
    earlier: Sequence[tuple[str, str]],
    services: Sequence[ServiceOrder],
) -> AskTurn:
    tasks = {order.name: order.session.plan.model.task for order in services}
    pipeline = setup.project.pipeline
    if not pipeline:
        raise BadInputError("These services form no pipeline.")
    if any(tasks.get(name) != setup.services[name].task for name in pipeline):
        raise EdgeTunerError(_SERVING_ANOTHER)
    if isinstance(said, Recording) and tasks[pipeline[0]] != TRANSCRIBE:
        raise BadInputError("This pipeline has no service that transcribes. Type the words instead.")
    return AskTurn(project=setup.project, services=tuple(services), said=said, earlier=tuple(earlier))
