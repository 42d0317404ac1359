"""A calibration as text, for the window and the commands alike."""

from collections.abc import Callable
from functools import partial

from edge_tuner.results.wording import Row
from edge_tuner.scheduling.job import Job, Stride
from edge_tuner.schema.plan.model import CHAT, SPEAK, TRANSCRIBE
from edge_tuner.schema.plan.speeds import Calibration, StepCost
from edge_tuner.schema.project.speech import FRAME_S
from edge_tuner.schema.run.audio import SPOKEN_TOKEN_S
from edge_tuner.schema.units import count_of, format_ms

_PROMPTS = (8, 128, 512)
_USERS = (1, 4)
_REPLY_CONTEXT_TOKENS = 256

_Work = Callable[[StepCost], float]


def cost_table(calibration: Calibration) -> tuple[list[Row], Row]:
    """Returns the whole time of some typical work, with a column for each count of cores, and the header."""
    measured = calibration.speeds.by_cores
    rows = [
        (name, *(format_ms(1000 * seconds_at(point.cost)) for point in measured))
        for name, seconds_at in _typical_work(calibration).items()
    ]
    on_gpu = calibration.device.has_gpu
    columns = ("GPU" if on_gpu else count_of(point.cores, "core") for point in measured)
    return rows if measured else [], ("Work", *columns)


def grounds(calibration: Calibration) -> str:
    """Returns a sentence or two on what the speeds rest on, and how well they held."""
    runs = f"{count_of(calibration.runs, 'real run')} since" if calibration.runs else ""
    error = f"a median error of {calibration.error:.0%}"
    if not calibration.probes:
        return f"It has {error} on its own probes." + (runs and f" It also rests on {runs}.")
    sources = " and ".join(filter(None, (count_of(calibration.probes, "probe"), runs)))
    return f"It rests on {sources}, and had {error} on probes that were left out of its fit."


def disturbance_warning(calibration: Calibration) -> str:
    """Returns a warning if other programs were busy when the calibration was made, or else nothing."""
    if not calibration.is_disturbed:
        return ""
    return (
        f"Other programs were using {calibration.other_load:.0%} of the CPU during the calibration, "
        "so it is too slow. Calibrate again on a quiet device."
    )


def _typical_work(calibration: Calibration) -> dict[str, _Work]:
    if calibration.task == SPEAK:
        frames_per_s = 1 / (FRAME_S * calibration.speeds.speech_length)
        return {f"{span} s of speech": partial(_request_s, round(span * frames_per_s)) for span in (1, 3, 10)}
    if calibration.task == TRANSCRIBE:
        return {f"{span} s heard": partial(_request_s, round(span / SPOKEN_TOKEN_S)) for span in (3, 10, 30)}
    if calibration.task != CHAT:
        return {}
    return {
        **{f"Prompt of {tokens}": partial(_prompt_s, tokens) for tokens in _PROMPTS},
        **{f"Token, {count_of(users, 'user')}": partial(_next_token_s, users) for users in _USERS},
    }


def _request_s(outputs: int, cost: StepCost) -> float:
    return cost.request_s + cost.time_s(outputs)


def _prompt_s(tokens: int, cost: StepCost) -> float:
    return cost.request_s + Stride.of({Job(tokens, 1): tokens}, cost).first_s


def _next_token_s(users: int, cost: StepCost) -> float:
    jobs = (Job(_REPLY_CONTEXT_TOKENS, 1, computed=_REPLY_CONTEXT_TOKENS) for _ in range(users))
    return Stride.of(dict.fromkeys(jobs, 1), cost).first_s
