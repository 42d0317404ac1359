"""Sorts runs by their set-up, and sets each set-up against a baseline."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter
from string import ascii_uppercase

from edge_tuner.quality.known import KnownQuality
from edge_tuner.results.comparisons.figures import DISTRIBUTIONS, figure_keys, figure_of, p95_key
from edge_tuner.results.comparisons.machines import differing_hardware, machine_name
from edge_tuner.results.comparisons.noise import LEAST_PAIRS, Difference, difference
from edge_tuner.results.comparisons.quality import QualityPair, quality_pairs
from edge_tuner.results.comparisons.settings import MAKING_KEYS, identity_of, settings_of
from edge_tuner.results.comparisons.shortening import differing_parts, without_folders
from edge_tuner.results.measures import MEASURES
from edge_tuner.results.stored import StoredRun
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.run.records import RunInfo
from edge_tuner.storage.quality import stored_results


@dataclass(frozen=True, eq=False)
class Side:
    """The runs of one set-up in a comparison."""

    letter: str
    runs: Sequence[StoredRun]
    trait: str = ""  # the settings that set it apart from the other sides
    name: str = ""  # that the user gave its runs, if that sets it apart too

    @property
    def machine(self) -> str:
        return machine_name(self.runs[0].info)


@dataclass(frozen=True)
class Contrast:
    """How one side differs from the baseline."""

    side: Side
    settings: dict[str, tuple[str, str]]  # that differ: the baseline's value, then this side's
    hardware: dict[str, tuple[str, str]]  # likewise
    differences: dict[str, Difference]  # by figure
    pairs: int  # of runs that were made in turn, or on two machines
    flags: tuple[str, ...]  # why the two may not be comparable
    conclusion: str
    quality: dict[str, QualityPair]  # of the two sides' files, by service


@dataclass(frozen=True)
class Comparison:
    """`compare` makes it, and the Compare page, the command and the report show it."""

    baseline: Side
    contrasts: Sequence[Contrast]

    @property
    def sides(self) -> list[Side]:
        return [self.baseline, *(contrast.side for contrast in self.contrasts)]


def compare(runs: Sequence[StoredRun]) -> Comparison:
    """Compares set-ups with that of the first run, which is the baseline."""
    if len(runs) < 2:
        raise BadInputError("A comparison needs at least two runs.")
    if empty := next((run for run in runs if not run.summary.requests.total), None):
        raise BadInputError(f"The run {empty.name} has no requests to compare.")
    groups = _by_setup(runs)
    if len(groups) > len(ascii_uppercase):
        raise BadInputError(
            f"These are {len(groups)} set-ups. At most {len(ascii_uppercase)} can be compared."
        )
    baseline, *others = map(Side, ascii_uppercase, groups, _traits(groups), _names(groups))
    known = KnownQuality(tuple(stored_results()))
    return Comparison(baseline, [_contrast(baseline, side, known) for side in others])


def distributions_of(sides: Sequence[Side]) -> dict[str, str]:
    """Returns `DISTRIBUTIONS` as they fit the sides' task, and the first output of each of their services."""
    of_services = {
        f"{name}.ttfb_ms": f"{name}: {MEASURES[service.info.task].worded(DISTRIBUTIONS['ttfb_ms'])}"
        for side in sides
        for name, service in side.runs[0].services.items()
    }
    task, *others = {side.runs[0].info.task for side in sides}
    if others:
        return DISTRIBUTIONS | of_services
    measures = MEASURES[task]
    return {
        name: measures.worded(title)
        for name, title in DISTRIBUTIONS.items()
        if measures.counts_tokens or name != "tpot_ms"
    } | of_services


def _by_setup(runs: Sequence[StoredRun]) -> list[list[StoredRun]]:
    groups: dict[object, list[StoredRun]] = {}
    distinct = list({run.folder: run for run in runs}.values())
    for run in distinct:
        groups.setdefault(identity_of(run.info), []).append(run)
    if len(groups) > 1:
        return list(groups.values())
    # One set-up is set against itself, run by run, which shows its noise.
    in_time = sorted(distinct, key=lambda run: run.started)
    halves = [in_time[::2], in_time[1::2] or in_time]
    return halves if distinct[0] in halves[0] else halves[::-1]


def _traits(groups: Sequence[Sequence[StoredRun]]) -> list[str]:
    """Returns for each set-up its values of a few settings, which are enough to tell all of them apart."""
    setups = [dict(identity_of(runs[0].info)) for runs in groups]
    keys = dict.fromkeys(key for setup in setups for key in setup)
    columns = {key: [setup.get(key) or "–" for setup in setups] for key in keys}
    varying = [key for key in keys if len(set(columns[key])) > 1]

    def told_apart(by: Sequence[str]) -> int:
        return len({tuple(columns[key][place] for key in by) for place in range(len(setups))})

    chosen = [key for key in varying if not key.startswith("planned")][:2] or varying[:1]
    for key in sorted(varying, key=lambda key: key.startswith("planned")):
        if told_apart([*chosen, key]) > told_apart(chosen):
            chosen.append(key)
    shown = {key: differing_parts(without_folders(columns[key])) for key in chosen}
    return [", ".join(f"{key} {shown[key][place]}" for key in chosen) for place in range(len(setups))]


def _names(groups: Sequence[Sequence[StoredRun]]) -> list[str]:
    """A set-up takes the name of its first run that has one. A name that two of them have is no help."""
    names = [next(filter(None, (run.label.name for run in runs)), "") for runs in groups]
    telling = [name for name in names if name and names.count(name) == 1]
    shortened = dict(zip(telling, differing_parts(telling), strict=True))
    return [shortened.get(name, "") for name in names]


def _differing(ours: RunInfo, theirs: RunInfo) -> dict[str, tuple[str, str]]:
    left, right = settings_of(ours), settings_of(theirs)
    same_requests = ours.workload_digest == theirs.workload_digest != ""
    return {
        key: (left[key] or "–", right[key] or "–")
        for key in left
        if right.get(key, left[key]) != left[key] and not (same_requests and key in MAKING_KEYS)
    }


def _in_time(runs: Iterable[StoredRun]) -> list[StoredRun]:
    return sorted(runs, key=lambda run: (run.started, run.folder.name))


def _pairs(baseline: Side, side: Side) -> list[tuple[StoredRun, StoredRun]]:
    """Returns runs of the two sides that followed one another, so that slow drift touches both alike."""
    if baseline.machine != side.machine:  # They share no drift, so it is no matter when each ran.
        return list(zip(_in_time(baseline.runs), _in_time(side.runs), strict=False))
    pairs = []
    waiting = None
    for run in _in_time({*baseline.runs, *side.runs}):
        if waiting and (waiting in baseline.runs) != (run in baseline.runs):
            pairs.append((waiting, run) if waiting in baseline.runs else (run, waiting))
            waiting = None
        else:
            waiting = run
    return pairs


def _contrast(baseline: Side, side: Side, known: KnownQuality) -> Contrast:
    settings = _differing(baseline.runs[0].info, side.runs[0].info)
    pairs = _pairs(baseline, side)
    paired = len(pairs) >= LEAST_PAIRS
    used = list(zip(*pairs, strict=True)) if paired else [baseline.runs, side.runs]
    mismatches = tuple(_mismatches(*used))
    same_setup = settings.keys() <= {"seed"} and not mismatches
    differences = {}
    for key in figure_keys(side.runs[0]):
        figure = figure_of(key)
        readings = [[value for run in runs if (value := figure.read(run)) is not None] for runs in used]
        if [len(values) for values in readings] == [len(runs) for runs in used]:
            found = difference(*readings, paired=paired, lower_is_better=figure.lower_is_better)
            # One interval in twenty misses by chance, and here that is all that it can be.
            by_chance = same_setup and found.verdict in ("better", "worse")
            differences[key] = found._replace(verdict="within noise") if by_chance else found
    if same_setup:
        conclusion = (
            f"{side.letter} is the same set-up as A, and no different: what varies between them is noise."
        )
    else:
        measures = MEASURES[side.runs[0].info.task]
        key = p95_key(measures.headline)
        conclusion = measures.worded(
            _conclusion(baseline, side, differences, key, like_for_like=not mismatches)
        )
        if (wer := differences.get("wer")) and wer.change > 0:
            conclusion += f" Its word error rate is {wer.value:.1%}, and A's is {wer.baseline:.1%}."
    hardware = differing_hardware(baseline.runs[0].info, side.runs[0].info)
    flags = (*mismatches, *_warnings([*used[0], *used[1]]))
    quality = quality_pairs(baseline.runs[0].info, side.runs[0].info, known)
    return Contrast(side, settings, hardware, differences, len(pairs), flags, conclusion, quality)


def _mismatches(ours: Sequence[StoredRun], theirs: Sequence[StoredRun]) -> Iterator[str]:
    def differ(*fields: str) -> bool:
        left, right = (
            {tuple(attrgetter(field)(run.info) for field in fields) for run in runs}
            for runs in (ours, theirs)
        )
        return left != right

    at_once = ours[0].info.project.workload.mode == "concurrency"
    pacing = ("mode", "concurrency", "duration_s") if at_once else ("mode",)
    if differ("simulated"):
        yield "One side is simulated and the other is real."
    if differ("workload_digest", *(f"project.workload.{key}" for key in pacing)):
        yield "The two sides had different workloads."
    elif differ("sent_digest") and ours[0].summary.wer is not None:
        yield "The two sides heard different audio, since the sentences were spoken anew in between."
    elif differ("sent_digest"):
        yield "The two sides had different workloads, once each was fitted to its own context."


def _warnings(runs: Sequence[StoredRun]) -> Iterator[str]:
    if all(run.info.simulated for run in runs):
        yield "Both sides are simulated, at estimated speeds."
    if len({run.info.project.targets for run in runs}) > 1:
        yield "The two sides had different targets."
    troubles = {
        "Partial": [run.name for run in runs if run.info.partial],
        "Throttled": [run.name for run in runs if run.summary.throttled],
        "On a busy machine": [run.name for run in runs if run.summary.busy_machine],
        "Short of memory": [run.name for run in runs if run.summary.short_of_memory],
        "Limited by the replayer": [run.name for run in runs if run.summary.replayer_limited],
    }
    yield from (
        f"{trouble}: {', '.join(dict.fromkeys(names))}." for trouble, names in troubles.items() if names
    )


def _conclusion(
    baseline: Side, side: Side, differences: dict[str, Difference], key: str, *, like_for_like: bool
) -> str:
    """Judges by the figure of that key, or else by one that both sides have."""
    letter = side.letter
    key = next(shared for shared in (key, "ttfb_p95_ms", "attainment") if shared in differences)
    name = figure_of(key).label
    reason = ""
    if math.isinf(differences[key].value) or math.isinf(differences[key].baseline):
        reason = f", which makes {name} infinite"
        name = "The share not completed"
        key = "lost"
    found = differences[key]
    figure = figure_of(key).in_unit_of(found.baseline, found.value)
    fact = (
        f"{name} is {figure.show(found.value)} for {letter} and {figure.show(found.baseline)} for A{reason}"
    )
    if not like_for_like:
        return f"Not like for like. {fact}."
    if found.verdict == "noise unknown" and baseline.machine != side.machine:
        return f"{fact}, with noise unknown. Compare {LEAST_PAIRS} runs from each machine to know."
    if found.verdict == "noise unknown":
        return f"{fact}, with noise unknown. Repeat the two in turn, {LEAST_PAIRS} times each, to know."
    if found.verdict in ("better", "worse"):
        return f"{letter} is {found.verdict} than A, beyond noise. {fact}."
    return f"{fact}: {found.verdict}."
