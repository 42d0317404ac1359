"""The real rig: it measures the engines and reads the sensors of the machine that it runs on."""

import time
from collections.abc import Sequence
from itertools import count
from pathlib import Path

from msgspec.structs import replace

from edge_tuner.app.project.services.setup import AnySetup
from edge_tuner.app.runs.orders import run_order
from edge_tuner.app.tuning.arranger import SetupArranger
from edge_tuner.app.tuning.readiness import is_simulated
from edge_tuner.hardware.sensors import Sensors
from edge_tuner.results.stored import open_run, traffic_of
from edge_tuner.schema.plan.device import Reading
from edge_tuner.schema.project.load import Load
from edge_tuner.schema.project.project import Project
from edge_tuner.schema.project.services import with_each_service
from edge_tuner.schema.run.quality import SearchedFile
from edge_tuner.schema.run.workload import Workload
from edge_tuner.schema.search_messages import SearchStatus
from edge_tuner.search.rig import Arrangement, Measurement, Rig, StoppedError
from edge_tuner.worker.searches.context import SearchContext


class WorkerRig(SetupArranger, Rig):
    """Calibrations, the tuner and capacity sweeps each make one, and measure real engines through it."""

    def __init__(
        self,
        setup: AnySetup,
        context: SearchContext,
        folder: Path,
        *,
        calibrating: bool = False,
        model_files: Sequence[SearchedFile] = (),
    ) -> None:
        """Each run gets a folder inside `folder`."""
        super().__init__(setup, context.stop, calibrating=calibrating, model_files=model_files)
        self._context = context
        self._folder = folder
        self._sensors = Sensors()
        self.simulated = is_simulated(setup)

    def workload(self, load: Load) -> Workload:
        return super().workload(self._context.located(load))

    def measure(self, arrangement: Arrangement) -> Measurement:
        self.pause()
        trial_folders = (self._folder / f"trial-{number:02}" for number in count(1))
        folder = next(path for path in trial_folders if not path.exists())
        setup = self._planned_as_read(with_each_service(arrangement.project, self._with_located_voice))
        order = run_order(setup, self.workload(setup.project.workload), folder=str(folder))
        ended = self._context.run(order)
        if ended.run and ended.run.state == "stopped":
            raise StoppedError
        if ended.error or not ended.run:
            self.pause()
            return Measurement(None, folder=folder.name, error=ended.error)
        # Detecting the encoding of a file that we have just written would take 26 MiB beside the engines.
        records = open_run(folder, "utf-8").records
        measured = [record for record in records if record.state == "completed" and not record.warmup]
        return Measurement(ended.run.summary, measured, folder.name, traffic=traffic_of(ended.run, folder))

    def sensors(self) -> Reading:
        return self._sensors.read()

    def clock(self) -> float:
        return time.monotonic()

    def tell(self, status: SearchStatus) -> None:
        self._context.announce(status)

    def _with_located_voice(self, project: Project) -> Project:
        named = project.speech.ref_audio
        return replace(
            project, speech=replace(project.speech, ref_audio=self._context.files.get(named, named))
        )
