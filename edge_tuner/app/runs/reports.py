"""Writes reports. The target's suffix says what is written."""

from collections.abc import Callable, Sequence
from pathlib import Path

from edge_tuner.app.project.user_files.protection import protecting
from edge_tuner.results.comparisons.compare import Comparison, Side, compare
from edge_tuner.results.comparisons.settings import settings_of
from edge_tuner.results.report.charts import Chart, distribution_charts, run_charts
from edge_tuner.results.report.drawing import as_png, as_svg
from edge_tuner.results.report.page import as_html
from edge_tuner.results.report.sheets import requests_csv, runs_csv
from edge_tuner.results.stored import StoredRun, open_run
from edge_tuner.results.wording import comparison_json, run_json
from edge_tuner.schema.errors import BadInputError, suggest
from edge_tuner.schema.run.records import PIPELINE
from edge_tuner.storage.files.atomic import write_files
from edge_tuner.storage.files.document import FORMAT, to_json

PICTURES = (".png", ".svg")
_NOT_WRITTEN = (".pdf", ".htm", ".jpg", ".jpeg", ".xlsx", ".txt", ".md")

# It gets what is being done and the share of the whole job that is done. It may raise, to cancel.
OnProgress = Callable[[str, float], object]


def report_on(folders: Sequence[Path], target: Path, chart: str, on_progress: OnProgress) -> list[Path]:
    """Opens the runs and writes their report. A report that is cancelled writes nothing."""
    runs = []
    for done, folder in enumerate(folders):
        on_progress(f"Reading run {done + 1} of {len(folders)}", done / len(folders) / 2)
        runs.append(open_run(folder))
    return write_report(runs, target, chart, lambda doing, share: on_progress(doing, (1 + share) / 2))


def write_report(
    runs: Sequence[StoredRun], target: Path, chart: str = "", on_progress: OnProgress = lambda *_: None
) -> list[Path]:
    """A target without a known suffix is a folder, which gets the HTML, the JSON and both tables."""

    def on_run(done: int) -> None:
        on_progress(f"Drawing run {done + 1} of {len(runs)}", done / len(runs))

    on_progress("Comparing the runs", 0)
    comparison, note = _comparison_of(runs)
    suffix = target.suffix.lower()
    if chart and suffix not in PICTURES:
        raise BadInputError(f"A chart is written to a file that ends in {' or '.join(PICTURES)}.")
    makers: dict[str, Callable[[], str]] = {
        "report.html": lambda: as_html(runs, comparison, note, on_run),
        "report.json": lambda: as_json(runs, comparison),
        "requests.csv": lambda: requests_csv(runs),
        "runs.csv": lambda: runs_csv(runs),
    }
    files: dict[Path, str | bytes]
    if suffix in PICTURES:
        if note:
            raise BadInputError(note)
        named = _chart_named(chart, runs[0], comparison)
        files = {target: as_png(named) if suffix == ".png" else as_svg(named)}
    elif only := next((make for name, make in makers.items() if Path(name).suffix == suffix), None):
        files = {target: only()}
    elif suffix in _NOT_WRITTEN:
        raise BadInputError(f"A report is .html, .csv, .json, .png, .svg or a folder, not {suffix}.")
    else:
        files = {target / name: make() for name, make in makers.items()}
    on_progress("Writing", 1)
    with protecting(run.info.project for run in runs):
        write_files(files)
    return list(files)


def _comparison_of(runs: Sequence[StoredRun]) -> tuple[Comparison | None, str]:
    """Returns the runs' comparison, or why several runs have none."""
    measured = [run for run in runs if run.summary.requests.total]
    try:
        return compare(measured) if len(measured) > 1 else None, ""
    except BadInputError as too_many:
        return None, str(too_many)


def as_json(runs: Sequence[StoredRun], comparison: Comparison | None) -> str:
    content = {
        "format": FORMAT,
        "runs": [
            {**run_json(run.info, run.summary, str(run.folder), run.label), "settings": settings_of(run.info)}
            for run in runs
        ],
        "comparison": comparison and comparison_json(comparison),
    }
    return to_json(content).decode()


def _chart_named(name: str, first: StoredRun, comparison: Comparison | None) -> Chart:
    charts = run_charts(first) | distribution_charts(
        comparison.sides if comparison else [Side("completed", [first])]
    )
    main = "voice-to-voice" if first.info.task == PIPELINE else "ttfb"
    name = name or (f"{main}-distribution" if comparison else main)
    if name not in charts:
        raise BadInputError(f"There is no chart {name!r} of {first.name}. {suggest(name, charts)}")
    return charts[name]
