"""Judges one device by its replay, and says why it falls short."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from edge_tuner import __version__
from edge_tuner.results.summaries.services import described_together, tally_for, with_services
from edge_tuner.results.summaries.tally import Tally
from edge_tuner.results.verifying import rule
from edge_tuner.results.verifying.causes import Cause, circumstances, drift, unknowns
from edge_tuner.results.verifying.standard import Standard, Stream, missed_by_measured_run
from edge_tuner.results.wording import format_timing
from edge_tuner.schema.project.services import service_projects
from edge_tuner.schema.run.records import PIPELINE, RequestRecord, RunInfo
from edge_tuner.schema.run.running import Running
from edge_tuner.schema.run.serving_report import ServingReport
from edge_tuner.schema.run.verification import DeviceReplay
from edge_tuner.schema.worker_messages import ONLY_SERVICE, with_service_name


class DeviceVerdict(NamedTuple):
    """`judge` makes one for each device. It is a row of the table, and an entry of the JSON."""

    endpoint: str
    reasons: tuple[str, ...]  # how it falls short, and then the likely causes. None, if it passes
    causes: tuple[str, ...]  # their short names, the likeliest first
    notes: tuple[str, ...]  # what is worth knowing, and did not decide
    run: RunInfo
    contrasts: tuple[tuple[Stream, rule.Contrast], ...]
    round_trip_ms: float
    report: ServingReport | None

    @property
    def passed(self) -> bool:
        return not self.reasons


class Verification(NamedTuple):
    """The outcome of `verify_devices`, with the devices in the order in which they were named."""

    standard: Standard
    devices: tuple[DeviceVerdict, ...]
    unchecked: tuple[str, ...] = ()  # the endpoints that were not over when it was stopped

    @property
    def stopped(self) -> bool:
        return bool(self.unchecked)

    @property
    def passed(self) -> bool:
        return not self.stopped and all(device.passed for device in self.devices)


def judge(standard: Standard, seen: DeviceReplay) -> DeviceVerdict:
    judged = [] if seen.trouble else [_JudgedStream(standard, stream, seen) for stream in standard.streams]
    shortfalls = [with_service_name(one.stream.name, text) for one in judged for text in one.shortfalls()]
    notes = [with_service_name(one.stream.name, text) for one in judged for text in one.notes()]
    faults = list(drift(standard, seen))
    is_unexplained = shortfalls or (seen.trouble and not faults)
    if seen.trouble:
        faults.append(Cause(seen.trouble, seen.error))
    possible = list(circumstances(standard, seen))
    likely = []
    if is_unexplained:
        likely = [*(cause for one in judged for cause in one.causes()), *possible]
    else:
        notes += (cause.text for cause in possible)
    return DeviceVerdict(
        endpoint=seen.device,
        reasons=(
            *(cause.text for cause in faults),
            *shortfalls,
            *(f"Likely cause: {cause.text}" for cause in likely),
        ),
        causes=tuple(dict.fromkeys(cause.name for cause in (*faults, *likely))),
        notes=(*notes, *unknowns(standard, seen)),
        run=_as_run(standard, seen),
        contrasts=tuple((one.stream, contrast) for one in judged for contrast in one.contrasts),
        round_trip_ms=seen.round_trip_ms,
        report=seen.after or seen.before or seen.at_rest,
    )


class _JudgedStream:
    """One stream of one device's replay, with the rule applied to it."""

    def __init__(self, standard: Standard, stream: Stream, seen: DeviceReplay) -> None:
        self.stream = stream
        self._checks = standard.checks
        # A turn crosses the network once for each of its services.
        crossings = len(standard.checks.project.pipeline) if stream.task == PIPELINE else 1
        network_ms = crossings * min(seen.round_trip_ms, rule.MOST_NETWORK_MS)
        self._records = rule.without_network(seen.records.get(stream.name, ()), network_ms)
        self._measured = rule.without_network(standard.measured_records(stream), 0)
        self._on_target = rule.check_targets(self._records, stream.targets) if stream.targets else None
        # A step's requests are not those of the run, since the replies differ.
        self._work = rule.check_work(self._records, () if stream.is_step else self._measured)
        self._loses_too_many = not stream.is_step and rule.loses_too_many(self._records, self._measured)
        found = (rule.contrast(timing, self._measured, self._records) for timing in stream.compared)
        self.contrasts = [contrast for contrast in found if contrast]

    def shortfalls(self) -> Iterator[str]:
        stream = self.stream
        records = self._records
        if not (stream.is_step or records):
            yield f"It was sent no {stream.noun}."
        if self._loses_too_many:
            lost = rule.count_lost(records)
            yield f"{lost:,} of {len(records):,} {stream.noun}s did not complete. {_commonest_error(records)}"
        if self._on_target and self._on_target.falls_short:
            yield " ".join([f"{self._misses()}.", *self._worst_timings()])
        if self._work.falls_short:
            yield f"{self._skimping(self._work.only_here)}, which the measured run's did not."
        for contrast in self.contrasts:
            label = stream.label(contrast.timing)
            if contrast.is_slower:
                value = format_timing(contrast.timing, contrast.value)
                measured = format_timing(contrast.timing, contrast.measured)
                yield f"{label} is {contrast.ratio:.1f} times the measured run's: {value} against {measured}."
            elif contrast.stragglers:
                share = f"{contrast.stragglers:,} of {contrast.requests:,} {stream.noun}s"
                yield f"In {share}, {label} was more than twice the measured run's p95."

    def causes(self) -> Iterator[Cause]:
        if self._loses_too_many and any(record.state == "failed" for record in self._records):
            text = "Requests fail on it. Its own log may say why."
            yield Cause("failing", with_service_name(self.stream.name, text))
        if self._work.falls_short:
            text = "Its engine has another context or another limit on replies."
            yield Cause("less work", with_service_name(self.stream.name, text))
        if (
            self._on_target
            and self._on_target.falls_short
            and missed_by_measured_run(self._checks, self.stream)
        ):
            text = "The measured run missed these targets too."
            yield Cause("targets too strict", with_service_name(self.stream.name, text))

    def notes(self) -> Iterator[str]:
        if self._on_target and self._on_target.is_below_share and not self._on_target.falls_short:
            yield f"{self._misses()}, which may be chance."
        if self._work.skimped and not self._work.falls_short:
            yield f"{self._skimping(self._work.skimped)}, so it may look faster than it is."
        for contrast in self.contrasts:
            if contrast.looks_slower and not contrast.falls_short:
                yield (
                    f"{self.stream.label(contrast.timing)} is {contrast.ratio:.2f} times the measured run's, "
                    "which may be noise. A longer workload would tell."
                )

    def _skimping(self, count: int) -> str:
        share = f"{count:,} of {self._work.total:,} {self.stream.noun}s"
        return f"In {share}, its engine cut the prompt or gave under half of the reply"

    def _misses(self) -> str:
        assert self._on_target
        share = f"{self._on_target.missed:,} of {self._on_target.total:,} {self.stream.noun}s"
        return f"{share} missed the targets ({self.stream.targets_in_words()})"

    def _worst_timings(self) -> Iterator[str]:
        """Yields a sentence for each timing that was over its target."""
        for timing, limit in self.stream.limits.items():
            worst = max(getattr(record, timing) or 0 for record in self._records)
            if worst > limit:
                yield f"{self.stream.label(timing)} reached {format_timing(timing, worst)}."


def _commonest_error(records: list[RequestRecord]) -> str:
    [(error, _)] = Counter(record.error for record in records if record.state != "completed").most_common(1)
    return error


def _as_run(standard: Standard, seen: DeviceReplay) -> RunInfo:
    """Describes the replay as a run on attached engines. Its figures are as seen here, network included."""
    project = standard.checks.project
    report = seen.after or seen.before or seen.at_rest

    def filled(tally: Tally, name: str) -> Tally:
        for record in seen.records.get(name, ()):
            tally.add_record(record)
        for sample in seen.samples if name == ONLY_SERVICE else ():
            tally.add_sample(sample)
        return tally

    tallies = {}
    infos = {}
    for name, own in service_projects(project).items():
        reported = report.service(name) if report else None
        tallies[name] = filled(Tally(1, own.targets), name)
        infos[name] = RunInfo(
            version=__version__,
            started=seen.started,
            state="failed" if seen.trouble else "finished",
            engine=reported.engine if reported else Running.ATTACHED.value,
            engine_version=reported.engine_version if reported else "",
            simulated=bool(reported and reported.engine == Running.SIMULATED.value),
            project=own,
            plan=None,
            task=standard.tasks[name],
            served_model=reported.model.id if reported else seen.served_models.get(name, ""),
            power_mode=report.device.sensors.power_mode if report else None,
            reshaping=seen.reshaping,
            summary=tallies[name].summary(),
            error=seen.error,
        )
    if ONLY_SERVICE in infos:
        return infos[ONLY_SERVICE]
    whole = filled(tally_for(project), ONLY_SERVICE)
    whole.cover(tallies.values())
    summaries = {name: info.summary for name, info in infos.items() if info.summary}
    return replace(
        described_together(project, infos),
        served_model=", ".join(filter(None, (info.served_model for info in infos.values()))),
        reshaping=seen.reshaping,
        summary=with_services(whole.summary(), summaries, standard.task),
        error=seen.error,
    )
