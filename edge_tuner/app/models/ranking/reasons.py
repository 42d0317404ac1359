"""Says why the first row of a ranking is recommended, or why none is."""

import math
from collections.abc import Sequence

from edge_tuner.app.models.ranking.judging.fit import only_language
from edge_tuner.app.models.ranking.order import DRAWBACKS, NEGLIGIBLE_LOSS, TIGHT, family_sizes
from edge_tuner.app.models.ranking.rows import Row, Standing
from edge_tuner.schema.plan.model import CHAT
from edge_tuner.schema.project.project import WITHIN_TARGETS
from edge_tuner.schema.units import count_of, format_bytes, format_ms

_ROOM_FOR_A_CHOICE = 1.25  # a suggested target, over the wait with the quickest model
_TARGET_STEP_MS = 500


def why_this_model(rows: Sequence[Row], noun: str) -> str:
    """`rows` are best first."""
    if not rows:
        return "There is no model to choose from: none of this task was found."
    best = rows[0]
    if best.standing != Standing.MEETS_TARGETS:
        return _why_none(best, "model", best.offer.label, noun)
    sizes = family_sizes(rows)
    larger = [row for row in rows if sizes[row.offer.family] > sizes[best.offer.family]]
    merits = _merits(best, larger)
    name = best.offer.title
    sentences = [f"{name} is the largest model that {merits}." if len(sizes) > 1 else f"{name} {merits}."]
    sentences += [_about_file(best, rows), *_drawbacks_of(best)]
    if only_language(best.offer.model) == "en":
        sentences.append("It is for English only.")
    if best.offer.gated and not best.offer.on_device:
        sentences.append("Hugging Face gives it only to those who have accepted its licence.")
    if larger:
        runner_up = min(larger, key=lambda row: sizes[row.offer.family])  # the best file of that model
        sentences.append(f"The next larger, {runner_up.offer.label}, {_shortcoming(runner_up, best, noun)}.")
    return " ".join(filter(None, sentences))


def why_this_device(rows: Sequence[Row], noun: str) -> str:
    """`rows` are best first."""
    if not rows:
        return "There is no device to choose from."
    best = rows[0]
    if best.standing != Standing.MEETS_TARGETS:
        return _why_none(best, "device", best.device_title, noun)
    enough = sum(row.standing == Standing.MEETS_TARGETS for row in rows)
    smaller = [row for row in rows if row.memory_bytes < best.memory_bytes]
    return " ".join(
        [
            f"{enough} of the {count_of(len(rows), 'device')} {'is' if enough == 1 else 'are'} enough.",
            f"{best.device_title}, with {format_bytes(best.memory_bytes)} of memory, "
            f"is the smallest on which it {_merits(best, smaller)}.",
            *_drawbacks_of(best),
        ]
    )


def caveat_on(best: Row, share_at_slow_end: float, noun: str) -> str:
    """Returns what a recommendation that rests on a prediction must admit."""
    if best.within_targets and best.within_targets.basis == "measured":
        return ""
    prediction = "a prediction" if best.speeds == "calibrated" else "a rough prediction"
    if best.has_assumed_speeds:
        prediction = "a rough prediction from assumed costs"
    if share_at_slow_end >= WITHIN_TARGETS:
        return f"This is {prediction}, and it holds even at the slow end of its range."
    return (
        f"This is {prediction}. At the slow end of its range, {share_at_slow_end:.0%} of "
        f"{noun}s would meet the targets, so confirm it with a run."
    )


def _merits(best: Row, rivals: Sequence[Row]) -> str:
    """Returns what the best row does that none of its rivals, which it would otherwise lose to, all do."""
    passed_over = [row for row in rivals if row.standing == Standing.MEETS_TARGETS]
    merits = [
        drawback.absent
        for drawback in DRAWBACKS
        if not drawback.applies(best) and (drawback is TIGHT or any(map(drawback.applies, passed_over)))
    ]
    if merits and not best.fit.is_certain:
        merits = [f"probably {merit}" if merit == TIGHT.absent else merit for merit in merits]
    return f"{', '.join(merits)} and meets the targets" if merits else "meets the targets"


def _drawbacks_of(row: Row) -> list[str]:
    found = [drawback.present for drawback in DRAWBACKS if drawback.applies(row)]
    return [f"But it {', and '.join(found)}."] if found else []


def _about_file(best: Row, rows: Sequence[Row]) -> str:
    """Returns why this quantization, and what is known of its loss."""
    quantization = best.offer.quantization
    quality = best.quality
    if best.offer.model.task != CHAT or not quantization or not quality or not quality.kl_divergence:
        return ""
    is_measured = quality.basis == "measured"
    if quality.kl_divergence <= NEGLIGIBLE_LOSS:
        loses = "was measured to lose" if is_measured else "typically loses"
        return f"{quantization} {loses} next to nothing, so a larger file would only be slower."
    has_larger_file = any(
        row.offer.family == best.offer.family and row.offer.size_bytes > best.offer.size_bytes for row in rows
    )
    return f"Of its files that do so, {quantization} loses the least quality." if has_larger_file else ""


def _shortcoming(row: Row, best: Row, noun: str) -> str:
    """Returns why a row lost to a smaller model, to follow its name."""
    if row.standing == Standing.DOES_NOT_FIT:
        return "does not fit" if row.fit.is_certain else "probably does not fit"
    if row.standing == Standing.UNSUITED:
        return f"does not suit: {_after_colon(row.obstacle)}"
    if row.standing == Standing.MISSES_TARGETS:
        return f"is too slow for this traffic: {_share_in_words(row, noun)}"
    return next(one.present for one in DRAWBACKS if one.applies(row) and not one.applies(best))


def _why_none(nearest: Row, subject: str, name: str, noun: str) -> str:
    if nearest.standing == Standing.DOES_NOT_FIT:
        lead = "No model fits. The smallest" if subject == "model" else "It fits no device. The largest"
        return f"{lead} is {name}. {nearest.fit.sentence}."
    if nearest.standing == Standing.UNSUITED:
        return f"No {subject} suits the project. The nearest is {name}. {nearest.obstacle}"
    facts = [_share_in_words(nearest, noun)]
    if wait := nearest.voice_to_voice_ms or nearest.ttfb_ms:
        facts.append(f"the median wait is {format_ms(wait.value)}")
    advice = _about_other_services(nearest) or _about_traffic(nearest)
    nearness = f"{name} comes nearest: {', and '.join(facts)}."
    return f"No {subject} meets the targets under this traffic. {nearness} {advice}"


def _about_other_services(nearest: Row) -> str:
    """Returns advice where it is mostly the rest of a pipeline that misses the target."""
    wait = nearest.voice_to_voice_ms
    others = nearest.other_waits_ms
    if not wait or sum(others.values()) < wait.value / 2:
        return ""
    slowest_first = sorted(others, key=others.__getitem__, reverse=True)
    parts = " and ".join(f"{name} takes {format_ms(others[name])}" for name in slowest_first)
    basis = ", by assumed costs" if wait.basis == "assumed" else ""
    workable_ms = math.ceil(_ROOM_FOR_A_CHOICE * wait.value / _TARGET_STEP_MS) * _TARGET_STEP_MS
    return (
        f"Of that, {parts}{basis}. Speed up or calibrate {slowest_first[0]} first, "
        f"or try a voice-to-voice target of {format_ms(workable_ms)}."
    )


def _about_traffic(nearest: Row) -> str:
    if not (nearest.users and nearest.users.value):
        return "Try looser targets."
    users = count_of(int(nearest.users.value), "user")
    return f"It does hold {users} at once, so try lighter traffic or looser targets."


def _share_in_words(row: Row, noun: str) -> str:
    share = row.within_targets.value if row.within_targets else 0
    return f"{share:.0%} of {noun}s meet the targets" if share else f"no {noun} meets the targets"


def _after_colon(sentence: str) -> str:
    return (sentence[0].lower() + sentence[1:] if sentence.startswith(("It ", "On ")) else sentence).rstrip(
        "."
    )
