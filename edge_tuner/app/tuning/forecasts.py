"""A set-up's predicted figures for its own workload."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from edge_tuner.app.project.relevance import why_unused
from edge_tuner.app.project.services.setup import AnySetup, ServicesSetup
from edge_tuner.app.project.setup import Setup
from edge_tuner.app.runs.workloads import workload_of
from edge_tuner.app.tuning.bandwidth import with_measured_memory
from edge_tuner.app.tuning.calibrations import CalibrationStatus, read_calibration_status, weakest_of
from edge_tuner.app.tuning.one_user import one_user_tokens_per_s
from edge_tuner.app.tuning.ranges import Outcomes, Range, range_meaning
from edge_tuner.app.tuning.readiness import why_not_predicted
from edge_tuner.results.summaries.services import task_of_services
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.plan.model import CHAT
from edge_tuner.schema.plan.plan import Plan
from edge_tuner.schema.project.load import Load
from edge_tuner.schema.project.what_if import OWN
from edge_tuner.schema.run.records import Summary
from edge_tuner.search.prediction.prediction import Check, predict, predict_pipeline, predict_side_by_side
from edge_tuner.search.prediction.services import PredictedService
from edge_tuner.simulation.answers import ASSUMED_ANSWER
from edge_tuner.tasks.table import TASKS
from edge_tuner.workloads.reshape import fit_to_context

QUICK_REQUESTS = 300  # the most that are predicted where the answer must come at once

_WITHOUT_SPECULATION = "Speculative decoding is not predicted: only a run shows what it gains or costs."


class Forecast(NamedTuple):
    """A prediction with what it rests on. `forecast` makes it for the Plan page and for `predict`."""

    outcomes: Outcomes
    range_meaning: str
    calibration_status: CalibrationStatus  # of several services, the weakest
    task: str
    plan: Plan | None  # None for several services, which each have their own
    reshaping: tuple[str, ...] = ()  # what was done to the workload, in sentences
    caveat: str = ""  # on what is not predicted, a scheduler that no engine has, or the assumed answers
    services: Mapping[str, "Forecast"] = {}
    one_user: Range | None = None  # tokens a second, of a chat model that has the device to itself
    partial: bool = False  # never true, but the wording of results asks a run and a forecast alike

    @property
    def summary(self) -> Summary:
        return self.outcomes.likely


def forecast(setup: AnySetup, *, most_requests: int = 0, check: Check = lambda: None) -> Forecast:
    """Predicts the workload, or its first `most_requests`. `check` is called often, and may raise to stop."""
    if reason := why_not_predicted(setup):
        raise BadInputError(reason)
    setup = with_measured_memory(setup)
    if isinstance(setup, ServicesSetup):
        return _forecast_of_services(setup, most_requests, check)
    load = first_requests(setup.project.workload, most_requests)
    workload = fit_to_context(workload_of(setup, load), setup.plan.first_stage.max_model_len, load.too_long)
    status = read_calibration_status(setup)
    summaries = (
        predict(setup.project, setup.plan, workload, speeds, check=check)
        for speeds in status.three_speeds(setup.plan)
    )
    return _of_one_model(setup, status, Outcomes(*summaries))._replace(
        reshaping=workload.changes, caveat=_caveat(setup)
    )


def _of_one_model(setup: Setup, status: CalibrationStatus, outcomes: Outcomes) -> Forecast:
    meaning = range_meaning(status, [status.spread(setup.plan)])
    one_user = one_user_tokens_per_s(setup, status)
    return Forecast(outcomes, meaning, status, setup.task, setup.plan, one_user=one_user)


def _forecast_of_services(setup: ServicesSetup, most_requests: int, check: Check) -> Forecast:
    project = setup.project
    statuses = {name: read_calibration_status(service) for name, service in setup.services.items()}
    predicted = {
        name: PredictedService(service.project, service.plan, statuses[name].speeds)
        for name, service in setup.services.items()
    }
    caveats = [_caveat(service) for service in setup.services.values()]
    reshaping: tuple[str, ...] = ()
    if project.pipeline:
        turns = workload_of(setup, first_requests(project.workload, most_requests))
        play = partial(predict_pipeline, project, turns=turns, check=check)
        reshaping = turns.changes
        caveats += [ASSUMED_ANSWER for name in project.pipeline if setup.services[name].task == CHAT]
    else:
        workloads = {}
        for name, service in setup.services.items():
            load = first_requests(TASKS[service.task].default_load(project.workload), most_requests)
            predicted[name] = predicted[name]._replace(project=replace(service.project, workload=load))
            workloads[name] = workload_of(service, load)
        play = partial(predict_side_by_side, project, workloads=workloads, check=check)
    outcomes = Outcomes(*map(play, _at_three_speeds(predicted, statuses)))
    services = {
        name: _of_one_model(service, statuses[name], outcomes.of_service(name))
        for name, service in setup.services.items()
    }
    weakest = weakest_of(statuses)
    meaning = range_meaning(weakest, [statuses[name].spread(one.plan) for name, one in predicted.items()])
    caveat = " ".join(dict.fromkeys(filter(None, caveats)))
    return Forecast(outcomes, meaning, weakest, task_of_services(project), None, reshaping, caveat, services)


def _at_three_speeds(
    services: Mapping[str, PredictedService], statuses: Mapping[str, CalibrationStatus]
) -> Iterator[dict[str, PredictedService]]:
    """Yields the services in the order of `Outcomes`. They share a device, and so are all slow together."""
    by_service = (statuses[name].three_speeds(service.plan) for name, service in services.items())
    for at_once in zip(*by_service, strict=True):
        yield {
            name: service._replace(speeds=speeds)
            for (name, service), speeds in zip(services.items(), at_once, strict=True)
        }


def first_requests(load: Load, most_requests: int) -> Load:
    if not most_requests:
        return load
    return replace(load, max_requests=min(most_requests, load.max_requests or most_requests))


def _caveat(setup: Setup) -> str:
    speculation = _WITHOUT_SPECULATION if setup.kind.speculates(setup.plan) else ""
    return f"{_what_if(setup)} {speculation}".strip()


def _what_if(setup: Setup) -> str:
    scheduler = setup.project.simulation.scheduler
    if scheduler == OWN or why_unused(setup, "scheduler"):
        return ""
    return f"A what-if: no real engine has the {scheduler} scheduler."
