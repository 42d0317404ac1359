"""Measures the RAM's bandwidth in a child, so that numpy and its arrays never stay in the worker."""

from msgspec import Struct

from edge_tuner.engines.children.jobs import run_job, serve_job
from edge_tuner.hardware.bandwidth import read_gb_s

_NAME = "memory measurement"
_TIMEOUT_S = 20


class BandwidthRequest(Struct, frozen=True, tag=True):
    threads: int
    size_bytes: int


class Bandwidth(Struct, frozen=True, tag=True):
    gb_s: float


def measure_in_child(request: BandwidthRequest) -> float:
    return run_job(__name__, _NAME, request, Bandwidth, cancelled=lambda: False, timeout_s=_TIMEOUT_S).gb_s


if __name__ == "__main__":
    serve_job(_NAME, BandwidthRequest, lambda asked, _: Bandwidth(read_gb_s(asked.threads, asked.size_bytes)))
