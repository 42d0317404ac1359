"""Runs and their requests as CSV."""

import csv
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence

from edge_tuner.results.comparisons.settings import setup_title, workload_title
from edge_tuner.results.stored import StoredRun
from edge_tuner.results.wording import run_json
from edge_tuner.schema.run.records import RequestRecord

_REQUEST_COLUMNS = """
    id conversation state warmup engine arrival_s queued_ms ttfb_ms tpot_ms e2e_ms input_tokens output_tokens
    audio_s rtf underrun_ms error prompt_cut reference transcript
"""


def _cell(value: object) -> object:
    if isinstance(value, float):
        return round(value, 6)
    # A spreadsheet would run text that begins like a formula.
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value


def _sheet(header: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    text.write("\ufeff")  # or Excel takes it for a Windows code page
    csv.writer(text).writerows(map(_cell, row) for rows in ([header], rows) for row in rows)
    return text.getvalue()


def requests_csv(runs: Sequence[StoredRun]) -> str:
    """A run of several services has a row for each turn, and one for each request to a service."""
    has_services = any(run.services for run in runs)
    has_names = any(run.label.name for run in runs)
    columns = _REQUEST_COLUMNS.split()

    def row(run: StoredRun, service: str, record: RequestRecord) -> list[object]:
        cells = [run.folder.name, run.info.simulated, *(getattr(record, column) for column in columns)]
        if has_services:
            cells += [service, record.id if record.steps else record.turn]
        return [*cells, run.label.name] if has_names else cells

    rows = (
        row(run, service, record)
        for run in runs
        for service, part in {"": run, **run.services}.items()
        for record in sorted(part.records, key=lambda record: record.id)
    )
    further = [*(("service", "turn") if has_services else ()), *(("name",) if has_names else ())]
    return _sheet(["run", "simulated", *columns, *further], rows)


def _flat(values: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, object]]:
    for key, value in values.items():
        if key == "services" and isinstance(value, dict):
            for service, own in value.items():
                yield from _flat(own, f"{service}.")
        elif isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key}_")
        elif key not in ("engines", "phases"):
            yield prefix + key, "; ".join(value) if isinstance(value, tuple | list) else value


def runs_csv(runs: Sequence[StoredRun]) -> str:
    rows = [
        {
            "run": run.folder.name,
            "setup": setup_title(run.info),
            "workload": workload_title(run.info),
            **dict(_flat(run_json(run.info, run.summary, str(run.folder), run.label))),
        }
        for run in runs
    ]
    columns = list(dict.fromkeys(column for row in rows for column in row))
    return _sheet(columns, (map(row.get, columns) for row in rows))
