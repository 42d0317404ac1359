"""The installer: a job that surveys or installs one source. The module `client` starts it."""

from pathlib import Path

from edge_tuner.engines.children.jobs import serve_job
from edge_tuner.engines.inspection import inspect
from edge_tuner.engines.installing.client import NAME, Installed, InstallRequest, Surveyed, SurveyRequest
from edge_tuner.engines.installing.table import ROUTES, STARTERS
from edge_tuner.engines.programs import installation_at
from edge_tuner.installers.programs import find_docker
from edge_tuner.installers.source import Source
from edge_tuner.kinds.installation import Installation
from edge_tuner.kinds.kind import Kind
from edge_tuner.schema.child_messages import OnProgress, Progress
from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.storage.settings import read_settings


def _look_up(name: str) -> tuple[Kind | None, Source]:
    """Returns the source with the kind of engine that it installs. A starter model installs none."""
    if name in ROUTES:
        return ROUTES[name].kind, ROUTES[name]
    return None, next(starter for starter in STARTERS.values() if starter.name == name)


def _survey(request: SurveyRequest) -> Surveyed:
    _, source = _look_up(request.source)
    return Surveyed(source.survey(request.device, Path(request.scratch_folder)))


def _install(request: InstallRequest, on_progress: OnProgress) -> Installed:
    kind, source = _look_up(request.source)
    path = source.install(request.order, Path(request.folder), on_progress)
    if kind:
        on_progress(Progress(f"Checking that {kind.label} starts"))
        _require_engine_starts(kind, request, path)
    return Installed(str(path or request.folder))


def _require_engine_starts(kind: Kind, request: InstallRequest, program: Path | None) -> None:
    if program:
        installation = installation_at(kind, str(program), "")
    else:
        installation = Installation(kind, *find_docker(read_settings()), image=request.order.image)
    report = inspect(installation, device=request.device, again=True)
    if report.problem or not report.version:
        problem = f"{request.order.title} does not start. {report.problem}"
        raise EdgeTunerError(problem.strip())


def _serve(request: SurveyRequest | InstallRequest, on_progress: OnProgress) -> Surveyed | Installed:
    try:
        return _survey(request) if isinstance(request, SurveyRequest) else _install(request, on_progress)
    except OSError as error:
        folder = request.scratch_folder if isinstance(request, SurveyRequest) else request.folder
        raise EdgeTunerError(f"{error.strerror or error}: {error.filename or folder}.") from None


if __name__ == "__main__":
    serve_job(NAME, SurveyRequest | InstallRequest, _serve)
