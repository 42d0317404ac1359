"""The short runs of a calibration."""

from itertools import accumulate, takewhile
from typing import Literal, NamedTuple

from msgspec.structs import replace

from edge_tuner.kinds.table import KINDS
from edge_tuner.schema.plan.plan import Plan
from edge_tuner.schema.project.load import VOICE_COMMANDS, Load
from edge_tuner.schema.run.workload import Workload
from edge_tuner.search.rig import Arrangement
from edge_tuner.tasks.table import TASKS

SEQUENCES = 8

_CONTEXT_TOKENS = 1280
_SHORT_PROMPT = 64
_USUAL_PROMPT = 160
_LONG_PROMPT = 448
_LONGEST_PROMPT = 1024
_MOST_OWN_TOKENS = 2048  # in the prompts that one engine gets from a probe of the user's workload
_MOST_OWN_REPLY_TOKENS = 150  # in all replies to the user's own texts, whose lengths a probe cannot set
_OWN_TEXTS = 4
_REPLY_TOKENS = 10
_BATCH_REPLY_TOKENS = 14
_SPOKEN_TOKENS = 12


class Probe(NamedTuple):
    """One short run of equal requests. `probes_for` lists them, and a calibration replays their loads."""

    prompt_tokens: int
    reply_tokens: int
    at_once: int  # on all engines together
    requests: int
    api: str = "auto"
    texts: Literal["made up", "commands", "own"] = "made up"

    def on(self, arrangement: Arrangement) -> Arrangement:
        """Returns the arrangement under this probe's load.

        A transcriber hears the user's own workload, since being told its language halves the cost.
        """
        load = Load(input_tokens=self.prompt_tokens, output_tokens=self.reply_tokens, api=self.api)
        if self.texts == "own" or TASKS[arrangement.plan.model.task].takes_audio:
            own = arrangement.project.workload
            load = replace(
                own, max_requests=self.requests, start_s=0.0, duration_s=0.0, warmup=0, speed=1000.0
            )
        elif self.texts == "commands":
            load = replace(load, texts=VOICE_COMMANDS)
        return arrangement.with_load(
            replace(load, mode="concurrency", concurrency=self.at_once, requests=self.requests)
        )


class OwnLoad(NamedTuple):
    """What the probes imitate of the user's workload."""

    usual_tokens: int = _USUAL_PROMPT
    long_tokens: int = _USUAL_PROMPT
    users: int = 2
    texts: int = 0  # how many of its first requests are real text with a short reply

    @classmethod
    def of(cls, load: Load, workload: Workload) -> "OwnLoad":
        lengths = sorted(min(_MOST_OWN_TOKENS, request.input_tokens) for request in workload.requests)
        first = workload.requests[:_OWN_TEXTS]
        real = takewhile(lambda request: request.turn and request.turn.messages, first)
        reply_tokens = accumulate(request.output_tokens for request in real)
        return cls(
            usual_tokens=lengths[len(lengths) // 2],
            long_tokens=lengths[len(lengths) * 9 // 10],
            users=load.concurrency if load.mode == "concurrency" else cls().users,
            texts=sum(tokens <= _MOST_OWN_REPLY_TOKENS for tokens in reply_tokens),
        )

    @property
    def context_tokens(self) -> int:
        """The context that all the probes need."""
        return max(_CONTEXT_TOKENS, self.long_tokens + _BATCH_REPLY_TOKENS)


ALONE = Probe(_USUAL_PROMPT, _REPLY_TOKENS, at_once=1, requests=2)
ONE_WORD = Probe(1, _REPLY_TOKENS, at_once=1, requests=3)  # which shows the length of the chat template
# For an engine that serves requests in turn. Both have the same sentences, one in each request.
SENTENCES_ALONE = Probe(1, 1, at_once=1, requests=4)
SENTENCES_SIDE_BY_SIDE = SENTENCES_ALONE._replace(at_once=2)


def steps_can_be_timed(plan: Plan) -> bool:
    """Returns whether a client can time single steps. That takes one stage, and replies of a set length."""
    return len(plan.model.stages) == 1 and TASKS[plan.model.task].forces_length


def serves_in_turn(plan: Plan) -> bool:
    """Returns whether a request is the engine's only unit of work, so that timing requests tells all."""
    return KINDS[plan.kind].request_work(plan) is not None


def probes_for(plan: Plan, own: OwnLoad) -> list[Probe]:
    """Returns the probes of a plan. The most useful come first, since a slow device skips the last."""
    stage = plan.first_stage
    engines = len(plan.engines)
    if serves_in_turn(plan):
        return [SENTENCES_ALONE, SENTENCES_SIDE_BY_SIDE] if engines > 1 else [SENTENCES_ALONE]
    if not steps_can_be_timed(plan):
        user_counts = sorted({1, stage.max_num_seqs})
        return [Probe(_SPOKEN_TOKENS, 1, at_once=users, requests=2 * users) for users in user_counts]

    def batch(prompt_tokens: int, users: int) -> Probe:
        at_once = engines * max(1, min(users, stage.max_num_seqs, _MOST_OWN_TOKENS // prompt_tokens))
        return Probe(prompt_tokens, _BATCH_REPLY_TOKENS, at_once, requests=at_once)

    def alone(prompt_tokens: int) -> Probe:
        return Probe(
            prompt_tokens, _REPLY_TOKENS, at_once=1, requests=1 if prompt_tokens > _USUAL_PROMPT else 2
        )

    real_text = Probe(
        1, 2, at_once=1, requests=own.texts or _OWN_TEXTS, texts="own" if own.texts else "commands"
    )
    probes = [
        alone(own.usual_tokens),
        batch(own.usual_tokens, -(-own.users // engines)),
        ONE_WORD,
        ALONE,
        alone(_LONG_PROMPT),
        alone(own.long_tokens),
        batch(_SHORT_PROMPT, 4),
        Probe(20, 2, at_once=1, requests=2, api="completions"),  # too few tokens for a wide pass
        *([real_text] if engines == 1 else []),
        alone(_SHORT_PROMPT),
        batch(1, SEQUENCES),
        alone(_LONGEST_PROMPT),
    ]
    fitting = (probe for probe in probes if probe.prompt_tokens + probe.reply_tokens <= stage.max_model_len)
    return list(dict.fromkeys(fitting))
