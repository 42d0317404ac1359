"""The kinds of job. A new one has an order in `JobOrder`, a subclass of `Job`, and a line here."""

from collections.abc import Callable
from typing import Any

from edge_tuner.schema.search_messages import StartCalibration, StartSweep, StartTuning
from edge_tuner.schema.worker_messages import StartDivergence, StartSeries, StartServing, StartWordErrors
from edge_tuner.worker.jobs.job import Job, Workbench
from edge_tuner.worker.jobs.series import SeriesJob
from edge_tuner.worker.jobs.serving import ServingJob
from edge_tuner.worker.quality.divergence import DivergenceJob
from edge_tuner.worker.quality.word_errors import WordErrorsJob
from edge_tuner.worker.searches.job import SearchJob

JOB_KINDS: dict[type, Callable[[Any, Workbench], Job]] = {
    StartSeries: SeriesJob,
    StartServing: ServingJob,
    StartCalibration: SearchJob,
    StartTuning: SearchJob,
    StartSweep: SearchJob,
    StartDivergence: DivergenceJob,
    StartWordErrors: WordErrorsJob,
}
