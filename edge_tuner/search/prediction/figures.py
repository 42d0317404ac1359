"""Predicts the figures by which a search compares arrangements."""

from edge_tuner.schema.project.services import service_project
from edge_tuner.schema.run.records import Summary
from edge_tuner.schema.run.trials import Figures
from edge_tuner.schema.run.workload import Workload
from edge_tuner.schema.worker_messages import ONLY_SERVICE
from edge_tuner.search.goals import figures_of
from edge_tuner.search.prediction.prediction import Check, predict, predict_pipeline
from edge_tuner.search.prediction.services import PredictedService
from edge_tuner.search.rig import Arrangement, Arranger, SpeedsByService


def predict_summary(
    arrangement: Arrangement, workload: Workload, speeds: SpeedsByService, check: Check = lambda: None
) -> Summary:
    project = arrangement.project
    if not project.services:
        return predict(project, arrangement.plan, workload, speeds[ONLY_SERVICE], check=check)
    services = {
        name: PredictedService(service_project(project, name), plan, speeds[name])
        for name, plan in arrangement.plans.items()
    }
    return predict_pipeline(project, services, workload, check=check)


def predict_figures(
    rig: Arranger, arrangement: Arrangement, speeds: SpeedsByService, workload: Workload | None = None
) -> Figures:
    """Returns the predicted figures of an arrangement under its own load. Raises StoppedError.

    A caller that already has the workload of that load passes it, so that it is not made again.
    """
    if workload is None:
        workload = rig.workload(arrangement.project.workload)
    return figures_of(predict_summary(arrangement, workload, speeds, rig.pause), arrangement, real=False)
