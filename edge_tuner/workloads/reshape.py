"""Fits a workload from a data centre to a small device, and says what was done to how many requests."""

from msgspec.structs import replace

from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.workload import Load, Request, Workload
from edge_tuner.workloads.synthetic import arrival_times


def reshape(workload: Workload, load: Load) -> Workload:
    """Applies the window, the pace and the length scale."""
    requests = workload.requests[: load.max_requests or None]
    changes = list(workload.changes)
    times = _retimed(requests, load)
    if load.duration_s and load.mode == "trace":
        times = [time for time in times if time < load.duration_s]
    if len(times) < len(workload.requests):
        changes.append(f"the first {len(times):,} of {len(workload.requests):,} taken")
    if load.length_scale != 1:
        changes.append(f"all lengths × {load.length_scale:g}")

    def scaled(tokens: int) -> int:
        return max(1, round(tokens * load.length_scale))

    return Workload(
        requests=tuple(
            Request(time, scaled(request.input_tokens), scaled(request.output_tokens), request.block_ids)
            for time, request in zip(times, requests, strict=False)
        ),
        block_tokens=scaled(workload.block_tokens),
        changes=tuple(changes),
    )


def _retimed(requests: tuple[Request, ...], load: Load) -> list[float]:
    times = [request.arrival_s for request in requests]
    if load.source and load.trace_rate:
        if times[-1] == 0:  # nothing to stretch
            times = arrival_times(len(times), load.trace_rate, load)
        else:
            stretch = (len(times) - 1) / load.trace_rate / times[-1]
            times = [time * stretch for time in times]
    return [time / load.speed for time in times]


def fit_to_context(workload: Workload, context_tokens: int, too_long: str) -> Workload:
    def fits(request: Request) -> bool:
        return request.input_tokens + request.output_tokens <= context_tokens

    misfits = sum(not fits(request) for request in workload.requests)
    if not misfits:
        return workload
    if too_long == "drop":
        requests = tuple(filter(fits, workload.requests))
        if not requests:
            raise BadInputError(
                f"No request fits the context of {context_tokens:,} tokens, and too_long is drop. "
                "Scale or clip them instead."
            )
    else:
        shorten = _scale if too_long == "scale" else _clip
        requests = tuple(each if fits(each) else shorten(each, context_tokens) for each in workload.requests)
    done = {"drop": "dropped", "scale": "scaled down", "clip": "clipped"}[too_long]
    change = f"{misfits:,} {done} to fit {context_tokens:,} tokens"
    return replace(workload, requests=requests, changes=(*workload.changes, change))


def _scale(request: Request, context_tokens: int) -> Request:
    """Keeps the ratio of prompt to reply."""
    share = request.output_tokens / (request.input_tokens + request.output_tokens)
    output = min(context_tokens - 1, max(1, round(share * context_tokens)))
    return replace(request, input_tokens=context_tokens - output, output_tokens=output)


def _clip(request: Request, context_tokens: int) -> Request:
    """Keeps the reply, unless that would leave the prompt less than half of the context."""
    prompt = min(request.input_tokens, max(context_tokens // 2, context_tokens - request.output_tokens))
    return replace(
        request, input_tokens=prompt, output_tokens=min(request.output_tokens, context_tokens - prompt)
    )
