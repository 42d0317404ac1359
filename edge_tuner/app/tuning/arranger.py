"""Plans the candidates of a search, with the same code as the window and against the same facts."""

import time
from collections.abc import Sequence

from edge_tuner.app.project.services.setup import AnySetup, with_files
from edge_tuner.app.project.setup import Setup, read_files_of
from edge_tuner.app.runs.orders import planned_identity
from edge_tuner.app.runs.workloads import workload_of
from edge_tuner.app.tuning.changes import has_effect, is_a_change, planned_with_models, with_changes
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.plan.extra_file import NamedFiles
from edge_tuner.schema.plan.plan import Plan
from edge_tuner.schema.project.load import Load
from edge_tuner.schema.project.project import Project
from edge_tuner.schema.run.quality import SearchedFile
from edge_tuner.schema.run.trials import Changes
from edge_tuner.schema.run.workload import Workload
from edge_tuner.search.rig import Arrangement, Arranger, StopFlag


class SetupArranger(Arranger):
    """A predicted capacity needs only this. The worker's rig adds the measuring."""

    def __init__(
        self,
        setup: AnySetup,
        stop: StopFlag,
        *,
        calibrating: bool = False,
        model_files: Sequence[SearchedFile] = (),
    ) -> None:
        """`model_files` are the files that a change may take in the place of a service's own."""
        self._model_files = model_files
        self._setup = setup
        self._stop = stop
        self._calibrating = calibrating

    def arrange(self, changes: Changes) -> Arrangement | None:
        base = self._setup
        changes = {key: value for key, value in changes.items() if is_a_change(base, key, value)}
        try:
            setup = self._planned(with_changes(base, changes))
        except BadInputError:
            return None
        services = setup.services
        for name, service in services.items():
            plan = service.plan
            if service.kind is not base.services[name].kind:  # Another engine's store may have the file.
                return None
            if not (
                service.attached or (plan.fits and not plan.refusals and self._allows_tightness(name, plan))
            ):
                return None
        plans = {name: service.plan for name, service in services.items()}
        identity = tuple(name.encode() + own for name, own in planned_identity(setup).items())
        return Arrangement(changes, setup.project, plans, identity)

    def _planned(self, project: Project) -> AnySetup:
        """Plans a candidate. A draft model that only it names is read, and stays known from then on."""
        setup = self._planned_as_read(project)
        files = {name: _with_new_files(one) for name, one in setup.services.items() if one.has_unread_files}
        if not files:
            return setup
        self._setup = with_files(self._setup, files)
        return self._planned_as_read(project)

    def _planned_as_read(self, project: Project) -> AnySetup:
        return planned_with_models(self._setup, project, self._model_files)

    def draft_on_device(self, service: str) -> str:
        setup = self._setup.services[service]
        return setup.host.machine.models.find_draft(setup.resolved.model)

    def _allows_tightness(self, service: str, plan: Plan) -> bool:
        """Returns False for a plan that takes more of the headroom than the user's own set-up does.

        A calibration needs one engine with the default settings, so after a tight start it may have that.
        """
        start = self._setup.services[service].plan.tightness
        if plan.tightness is None:
            return True
        if start is None:
            return False
        return plan.tightness.left_bytes >= start.left_bytes or (self._calibrating and len(plan.engines) == 1)

    def has_effect(self, key: str) -> bool:
        return has_effect(self._setup, key)

    def workload(self, load: Load) -> Workload:
        return workload_of(self._setup, load)

    def pause(self, seconds: float = 0) -> None:
        if seconds:
            time.sleep(seconds)
        self._stop.check()


def _with_new_files(setup: Setup) -> NamedFiles:
    """What was read before stands, since the device knows a file that it was sent only by that."""
    known = setup.resolved.named_files
    read = read_files_of(setup)
    return NamedFiles(read.ggufs | known.ggufs, read.checkpoints | known.checkpoints, known.unsent)
