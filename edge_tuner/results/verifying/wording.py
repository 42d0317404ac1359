"""A verification as rows of text and as JSON, for the window and the command alike."""

from collections.abc import Iterable, Sequence

import msgspec

from edge_tuner.results.labels import RunLabel
from edge_tuner.results.measures import MEASURES, VOICE_TO_VOICE
from edge_tuner.results.verifying.standard import Standard
from edge_tuner.results.verifying.verdict import DeviceVerdict, Verification
from edge_tuner.results.wording import TIMING_LABELS, Row, format_timing, run_json
from edge_tuner.schema.run.records import PIPELINE
from edge_tuner.schema.units import count_of

PASSED = "passed"
FAILED = "FAILED"

_NONE = "–"
_MOST_NAMED = 10


def table_header(standard: Standard) -> Row:
    """Services side by side have no timing in common, and so no column for one."""
    measures = MEASURES[standard.task]
    timing = (f"{measures.worded(TIMING_LABELS[measures.headline])} p95",) if measures.headline else ()
    return "Device", "Result", "Completed", *timing, "Within target", "Against the run", "Likely cause"


def table_row(standard: Standard, verdict: DeviceVerdict) -> Row:
    """The column against the run has the timing that is furthest above the measured run's."""
    summary = verdict.run.summary
    assert summary
    counts = summary.requests
    headline = MEASURES[standard.task].headline
    timing = (format_timing(headline, getattr(summary, headline).p95),) if headline else ()
    has_targets = any(stream.targets for stream in standard.streams)
    ratio = max((contrast.ratio for _, contrast in verdict.contrasts), default=None)
    return (
        verdict.endpoint,
        PASSED if verdict.passed else FAILED,
        f"{counts.completed:,} of {counts.total:,}" if counts.total else _NONE,
        *timing,
        f"{summary.attainment:.0%}" if has_targets and summary.attainment is not None else _NONE,
        _NONE if ratio is None else f"{ratio:.2f}×",
        "" if verdict.passed else _likeliest(verdict.causes),
    )


def _likeliest(causes: Sequence[str]) -> str:
    """A whole list would leave no room for the address. The device's reasons give every cause."""
    if len(causes) > 1:
        return f"{causes[0]} +{len(causes) - 1}"
    return causes[0] if causes else "unknown"


def in_order(verdicts: Iterable[DeviceVerdict]) -> list[DeviceVerdict]:
    """Puts the devices that fall short first, and keeps the order otherwise."""
    return sorted(verdicts, key=lambda verdict: verdict.passed)


def conclusion(verification: Verification) -> str:
    devices = verification.devices
    failed = [device.endpoint for device in devices if not device.passed]
    sentences = []
    if failed:
        more = f" and {len(failed) - _MOST_NAMED:,} more" if len(failed) > _MOST_NAMED else ""
        share = f"{len(failed):,} of {count_of(len(devices), 'device')}"
        sentences.append(f"{share} fell short: {', '.join(failed[:_MOST_NAMED])}{more}.")
    elif devices:
        sentences.append(f"{count_of(len(devices), 'device')} passed.")
    if verification.stopped:
        sentences.append(f"It was stopped with {count_of(len(verification.unchecked), 'device')} unchecked.")
    return " ".join(sentences)


def verification_json(verification: Verification) -> dict[str, object]:
    standard = verification.standard
    measured = standard.checks.measured
    return {
        "deployment": msgspec.to_builtins(standard.identity),
        "measured_run": measured.name if measured else None,
        "passed": verification.passed,
        "devices": list(map(_device_json, verification.devices)),
        "unchecked": verification.unchecked,
    }


def _device_json(verdict: DeviceVerdict) -> dict[str, object]:
    contrasts = [
        {
            "service": stream.name,
            "figure": VOICE_TO_VOICE if stream.task == PIPELINE else contrast.timing,
            "measured": round(contrast.measured, 3),
            "value": round(contrast.value, 3),
            "ratio": round(contrast.ratio, 3),
            "passed": not contrast.falls_short,
        }
        for stream, contrast in verdict.contrasts
    ]
    run = run_json(verdict.run, verdict.run.summary, "", RunLabel())
    return {
        "endpoint": verdict.endpoint,
        "passed": verdict.passed,
        "reasons": verdict.reasons,
        "causes": verdict.causes,
        "notes": verdict.notes,
        "round_trip_ms": verdict.round_trip_ms,
        "against_measured": contrasts,
        "serving": msgspec.to_builtins(verdict.report),
        **run,
    }
