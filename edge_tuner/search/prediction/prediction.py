"""A run on a virtual clock: the real schedule, routers and tallies, in front of simulated engines.

In each function, `check` is called often, and may raise to give up.
"""

from collections.abc import Callable, Mapping, Sequence

from edge_tuner.results.summaries.services import tally_for, with_services
from edge_tuner.schema.plan.plan import Plan
from edge_tuner.schema.plan.speeds import Speeds
from edge_tuner.schema.project.project import Project
from edge_tuner.schema.run.records import PIPELINE, SIDE_BY_SIDE, Summary
from edge_tuner.schema.run.workload import Workload
from edge_tuner.schema.worker_messages import ONLY_SERVICE
from edge_tuner.search.prediction.replays import OnEnd, RequestReplay, TurnReplay, VirtualReplay
from edge_tuner.search.prediction.services import PredictedService, VirtualServices
from edge_tuner.workloads.schedule import UNDRAINED

_EVENTS_BETWEEN_CHECKS = 64

Check = Callable[[], object]


def predict(
    project: Project,
    plan: Plan,
    workload: Workload,
    speeds: Speeds | None = None,
    *,
    jump: bool = True,
    check: Check = lambda: None,
    on_end: OnEnd = lambda _: None,
) -> Summary:
    """Returns the summary that a run of this workload on one model would have.

    `on_end` gets the record of every request as it ends. With `jump`, a row of equal decode steps is one
    event, which gives the same result sooner.
    """
    service = PredictedService(project, plan, speeds or Speeds())
    services = VirtualServices({ONLY_SERVICE: service}, jump=jump)
    _play([RequestReplay(ONLY_SERVICE, service, workload, services, on_end)], services, check)
    return services.summaries()[ONLY_SERVICE]


def predict_pipeline(
    project: Project,
    predicted: Mapping[str, PredictedService],
    turns: Workload,
    *,
    check: Check = lambda: None,
) -> Summary:
    """Returns the summary that a run of these turns through the project's pipeline would have."""
    services = VirtualServices(predicted, jump=False)  # A sentence may end at any token.
    tally = tally_for(project)
    _play([TurnReplay(project, predicted, turns, services, tally.add_record)], services, check)
    return with_services(tally.summary(), services.summaries(), PIPELINE)


def predict_side_by_side(
    project: Project,
    predicted: Mapping[str, PredictedService],
    workloads: Mapping[str, Workload],
    *,
    check: Check = lambda: None,
) -> Summary:
    """Returns the summary of a run in which each service has a workload of its own."""
    services = VirtualServices(predicted, jump=True)
    replays = [
        RequestReplay(name, service, workloads[name], services, lambda _: None)
        for name, service in predicted.items()
    ]
    _play(replays, services, check)
    whole = tally_for(project)
    whole.cover(services.tallies())
    return with_services(whole.summary(), services.summaries(), SIDE_BY_SIDE)


def _play(replays: Sequence[VirtualReplay], services: VirtualServices, check: Check) -> None:
    """Moves the clock from event to event until every schedule is over, and then ends what is still open."""
    now = 0.0
    events = 0
    while playing := [replay for replay in replays if not replay.schedule.over(now)]:
        events += 1
        if events % _EVENTS_BETWEEN_CHECKS == 0:
            check()
        wake_s = services.wake_s
        for replay in playing:
            wake_s = min(wake_s, replay.schedule.wake_s)
        now = max(now, wake_s)
        services.advance(now)
        for replay in playing:
            while due := replay.schedule.take(now):
                replay.send(*due)
        services.hand_over()
    for replay in replays:
        replay.give_up()
    services.cancel_all(UNDRAINED)
