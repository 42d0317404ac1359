"""Finds the stored runs that measured exactly what a row describes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from edge_tuner.app.project.services.setup import AnySetup
from edge_tuner.app.project.setup import Setup
from edge_tuner.planning.power_modes import is_in_mode
from edge_tuner.results.stored import ListedRun
from edge_tuner.schema.plan.plan import Plan
from edge_tuner.schema.project.project import Project
from edge_tuner.schema.run.records import RunInfo
from edge_tuner.schema.worker_messages import ONLY_SERVICE
from edge_tuner.search.calibration.settings import cost_settings
from edge_tuner.storage.calibrations import hardware_of


class MeasuredRuns:
    """The whole runs of real engines on quiet machines. `read_grounds` makes it, with the newest first."""

    def __init__(self, runs: Iterable[ListedRun] = ()) -> None:
        self._by_model: dict[object, list[ListedRun]] = defaultdict(list)
        for run in runs:
            parts = _services_of(run.info).values()
            plans = [part.plan for part in parts if part.plan and not part.simulated]
            summary = run.info.summary
            if len(plans) == len(parts) and summary and not (run.info.partial or summary.busy_machine):
                for plan in plans:
                    self._by_model[_model_on_hardware(plan)].append(run)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, MeasuredRuns) and self._by_model == other._by_model

    def of_one_user(self, setup: Setup) -> ListedRun | None:
        """Returns the newest run of this model alone, at the same speed, in which a reply had no other."""
        for run in self._runs_of(setup):
            info = run.info
            has_lone_reply = info.summary and info.summary.one_user_tokens_per_s
            if has_lone_reply and not info.services and _has_same_speed(info, setup):
                return run
        return None

    def of_workload(self, whole: AnySetup, service: str) -> ListedRun | None:
        """Returns the newest run of the same workload, on the same engines of every service."""
        for run in self._runs_of(whole.services[service]):
            parts = _services_of(run.info)
            if (
                _traffic_of(run.info.project) == _traffic_of(whole.project)
                and parts.keys() == whole.services.keys()
                and all(_has_same_engines(parts[name], setup) for name, setup in whole.services.items())
            ):
                return run
        return None

    def _runs_of(self, setup: Setup) -> Iterator[ListedRun]:
        if self._by_model:
            yield from self._by_model.get(_model_on_hardware(setup.plan), ())


def _services_of(info: RunInfo) -> dict[str, RunInfo]:
    return info.services or {ONLY_SERVICE: info}


def _traffic_of(project: Project) -> tuple[object, ...]:
    return project.workload, project.pipeline, project.assistant


def _model_on_hardware(plan: Plan) -> tuple[object, ...]:
    """A model and a device are known here as a calibration knows them."""
    return *hardware_of(plan.device), plan.kind, plan.model.name, plan.model.file_bytes


def _has_same_speed(info: RunInfo, setup: Setup) -> bool:
    def speed_of(plan: Plan) -> tuple[object, ...]:
        return _model_on_hardware(plan), cost_settings(plan), plan.extra_flags, len(plan.engines[0].cpus)

    is_same_mode = is_in_mode(setup.whole_device, info.power_mode)
    return info.plan is not None and is_same_mode and speed_of(info.plan) == speed_of(setup.plan)


def _has_same_engines(info: RunInfo, setup: Setup) -> bool:
    def layout_of(plan: Plan) -> tuple[object, ...]:
        stage = plan.first_stage
        sizes = stage.max_num_seqs, stage.max_model_len, stage.max_num_batched_tokens
        return len(plan.engines), *sizes, stage.kv_cache_memory_bytes, stage.prompt_cache_bytes

    is_same_layout = info.plan is not None and layout_of(info.plan) == layout_of(setup.plan)
    return is_same_layout and info.project.routing == setup.project.routing and _has_same_speed(info, setup)
