"""Asking several engines what they are at the same time."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event

from edge_tuner.engines.inspection import inspect, known_reports
from edge_tuner.kinds.installation import Installation
from edge_tuner.kinds.table import KINDS
from edge_tuner.schema.plan.engine_report import EngineReport
from tests.support.builders import cpu_device

PATIENCE_S = 30


def test_a_quick_engine_does_not_wait_for_a_slow_one_and_each_is_asked_once(monkeypatch):
    slow = Installation(KINDS["vllm"], "vllm", "")
    quick = Installation(KINDS["llamacpp"], "llama-server", "")
    is_asked = Event()
    may_answer = Event()
    questions = []

    def answer_slowly(*_):
        questions.append(slow)
        is_asked.set()
        may_answer.wait()
        return EngineReport(version="slow")

    monkeypatch.setattr(type(slow.kind), "inspect", answer_slowly)
    monkeypatch.setattr(type(quick.kind), "inspect", lambda *_: EngineReport(version="quick"))
    device = cpu_device()
    with ThreadPoolExecutor(3) as threads:
        try:
            waiting = [threads.submit(inspect, slow, device=device) for _ in range(2)]
            assert is_asked.wait(PATIENCE_S)
            assert threads.submit(inspect, quick, device=device).result(PATIENCE_S).version == "quick"
        finally:
            may_answer.set()
    assert ([answer.result().version for answer in waiting], questions) == (["slow", "slow"], [slow])
    assert known_reports(device).keys() == {slow.key, quick.key}
