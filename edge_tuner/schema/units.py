"""Sizes, times and CPU lists, as people type and read them."""

import math
import re
from collections.abc import Callable, Iterable
from itertools import groupby

KIB = 1024
MIB = 1024 * KIB
GIB = 1024 * MIB

_SECONDS_FROM_MS = 10_000
_SIZE = re.compile(r"(\d+\.?\d*(?:e[+-]?\d{1,2})?|\.\d+)\s*(?:([kmgt])(i?))?(b?)(?:/s)?", re.IGNORECASE)
_CPU_RANGE = re.compile(r"(\d{1,4})(?:\s*-\s*(\d{1,4}))?")


def parse_size(text: str) -> int:
    """Bytes in `3GiB`, `3 GB`, `512M` or `2e9`. Only kB, MB, GB and TB are powers of ten."""
    match = _SIZE.fullmatch(text.strip())
    if not match:
        raise ValueError(text)
    number, prefix, binary, byte = match.groups()
    base = 1000 if byte and not binary else 1024
    scale: int = base ** ("kmgt".index(prefix.lower()) + 1) if prefix else 1
    return int(number) * scale if number.isdigit() else round(float(number) * scale)


def format_bytes(size: float) -> str:
    if abs(size) >= 100 * MIB:
        return f"{size / GIB:.{1 if abs(size) >= GIB else 2}f} GiB"
    if abs(size) >= MIB:
        return f"{size / MIB:.0f} MiB"
    return f"{size / KIB:.0f} KiB" if abs(size) >= KIB else f"{size:.0f} B"


def format_ms(milliseconds: float | None) -> str:
    if milliseconds is None:
        return "–"
    if milliseconds >= _SECONDS_FROM_MS:
        return f"{milliseconds / 1000:,.1f} s"
    return _in_ms(milliseconds)


def _in_ms(milliseconds: float | None) -> str:
    return "–" if milliseconds is None else f"{milliseconds:,.{1 if 0 < milliseconds < 10 else 0}f} ms"


def _in_seconds(milliseconds: float | None) -> str:
    return "–" if milliseconds is None else f"{milliseconds / 1000:,.2f} s"


def ms_formatter(values: Iterable[float | None]) -> Callable[[float | None], str]:
    """Returns a `format_ms` for times that stand in one row. It takes seconds only if all are long."""
    return _in_seconds if _least(values) >= _SECONDS_FROM_MS else _in_ms


def bytes_formatter(values: Iterable[float | None]) -> Callable[[float], str]:
    """Returns a `format_bytes` for sizes that stand in one row, with one unit for all."""
    if _least(values) >= GIB:
        return lambda size: f"{size / GIB:,.2f} GiB"
    return lambda size: f"{size / MIB:,.{1 if 0 < size < 10 * MIB else 0}f} MiB"


def _least(values: Iterable[float | None]) -> float:
    return min((value for value in values if value is not None and math.isfinite(value)), default=0)


def format_token_rate(tokens_per_s: float) -> str:
    return f"{tokens_per_s:,.{1 if tokens_per_s < 10 else 0}f} tok/s"


def format_seconds(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"


def count_of(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def parse_cpus(text: str) -> tuple[int, ...]:
    """The CPUs of a kernel-style list such as `0-3,6`."""
    cpus: set[int] = set()
    for part in filter(None, map(str.strip, text.split(","))):
        match = _CPU_RANGE.fullmatch(part)
        if not match or int(match[2] or match[1]) < int(match[1]):
            raise ValueError(text)
        cpus.update(range(int(match[1]), int(match[2] or match[1]) + 1))
    return tuple(sorted(cpus))


def name_cpus(cpus: Iterable[int]) -> str:
    """Returns text such as `cpu 0` or `cpu 0-3`, since people take a bare `0` for a count. Empty for none."""
    listed = format_cpus(cpus)
    return f"cpu {listed}" if listed else ""


def format_cpus(cpus: Iterable[int]) -> str:
    runs = groupby(enumerate(sorted(set(cpus))), key=lambda pair: pair[1] - pair[0])
    spans = ([cpu for _, cpu in run] for _, run in runs)
    return ",".join(f"{span[0]}-{span[-1]}" if len(span) > 1 else str(span[0]) for span in spans)
