"""Requests to replay, and the settings that make them."""

from typing import Annotated

from msgspec import Struct

from edge_tuner.schema.tunables import Tunable


class Request(Struct, frozen=True, array_like=True, gc=False):
    arrival_s: float
    input_tokens: int
    output_tokens: int
    block_ids: tuple[int, ...] = ()  # prompts share a prefix for as long as their ids are the same


class Workload(Struct, frozen=True, kw_only=True):
    requests: tuple[Request, ...]  # in order of arrival
    block_tokens: int = 512
    changes: tuple[str, ...] = ()  # what reshaping did, to how many requests

    @property
    def duration_s(self) -> float:
        return self.requests[-1].arrival_s


class Load(Struct, frozen=True, kw_only=True):
    source: str = ""  # a trace file; empty for synthetic load
    mode: Annotated[
        str,
        Tunable(
            "Mode",
            "Trace sends each request at its time; concurrency keeps a number of them going.",
            choices={"trace": "Trace", "concurrency": "Concurrency"},
        ),
    ] = "trace"
    concurrency: Annotated[
        int, Tunable("At once", "How many requests concurrency mode keeps going.", 1, 10_000)
    ] = 4
    requests: Annotated[
        int,
        Tunable(
            "Requests",
            "How many synthetic requests to make; with 0, enough for the duration.",
            0,
            1_000_000,
            lowest_means="to the end",
        ),
    ] = 30
    input_tokens: Annotated[
        int, Tunable("Prompt length", "Tokens in each synthetic prompt.", 1, 1_000_000, unit="tok")
    ] = 128
    output_tokens: Annotated[
        int, Tunable("Reply length", "Tokens in each synthetic reply.", 1, 1_000_000, unit="tok")
    ] = 24
    arrival: Annotated[
        str,
        Tunable(
            "Arrivals",
            "Synthetic requests come at random, as independent users do, or evenly.",
            choices={"poisson": "Poisson", "constant": "Constant"},
        ),
    ] = "poisson"
    rate: Annotated[float, Tunable("Rate", "Synthetic requests a second.", 0.001, 100_000, unit="/s")] = 1.0
    trace_rate: Annotated[
        float,
        Tunable(
            "Mean rate",
            "Stretch or squeeze a trace to this many requests a second.",
            0,
            100_000,
            unit="/s",
            lowest_means="as recorded",
        ),
    ] = 0.0
    speed: Annotated[
        float, Tunable("Speed", "Requests arrive this many times as fast.", 0.001, 100_000, unit="×")
    ] = 1.0
    length_scale: Annotated[
        float, Tunable("Lengths", "Every prompt and reply is this many times as long.", 0.001, 100, unit="×")
    ] = 1.0
    too_long: Annotated[
        str,
        Tunable(
            "Too long",
            "What happens to a request that does not fit the context.",
            choices={"scale": "Scale to fit", "clip": "Clip the prompt", "drop": "Drop"},
        ),
    ] = "scale"
    max_requests: Annotated[
        int, Tunable("First requests", "Send only this many requests.", 0, 100_000_000, lowest_means="all")
    ] = 0
    duration_s: Annotated[
        float,
        Tunable("Duration", "Stop sending after this long.", 0, 604_800, unit="s", lowest_means="no limit"),
    ] = 0.0
    warmup: Annotated[
        int,
        Tunable("Warm-up requests", "Extra requests sent first and left out of the figures.", 0, 10_000),
    ] = 0
    seed: Annotated[int, Tunable("Seed", "The same seed gives the same arrival times.", 0, 2**31 - 1)] = 0
    api: Annotated[
        str,
        Tunable(
            "API",
            "The route that requests take; automatic is chat unless the model has no chat template.",
            choices={"auto": "Automatic", "chat": "Chat", "completions": "Completions"},
        ),
    ] = "auto"
    voice: Annotated[str, Tunable("Voice", "The voice that a real speech engine is asked for.")] = "vivian"
    stall_s: Annotated[
        float,
        Tunable("Stall timeout", "A request fails after this long without output.", 0.1, 86_400, unit="s"),
    ] = 120.0
    drain_s: Annotated[
        float,
        Tunable(
            "Drain deadline",
            "Requests still open this long after the last one was sent are cancelled.",
            0,
            86_400,
            unit="s",
            lowest_means="automatic",
        ),
    ] = 0.0
