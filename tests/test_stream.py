from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_tuner.engines.log import EngineLog
from edge_tuner.engines.stream import StreamReader
from edge_tuner.kinds.vllm import Vllm
from tests.support.servers import DONE, ROLE, WORD, event

USAGE = event({"choices": [], "usage": {"prompt_tokens": 9, "completion_tokens": 5}})


def read(*pieces):
    reader = StreamReader()
    for now, piece in enumerate(pieces):
        reader.feed(piece, now)
    return reader.close(len(pieces))


def test_only_real_output_starts_and_stops_the_clock():
    null_role = event({"choices": [{"delta": {"role": "assistant", "content": None}}]})
    reasoning = event({"choices": [{"delta": {"reasoning_content": "hm"}}]})
    reply = read(ROLE, null_role, b": keep-alive\n\n", reasoning, WORD, USAGE, DONE)
    assert (reply.first_output_s, reply.last_output_s, reply.chunks, reply.output_tokens) == (3, 4, 2, 5)


STREAM = ROLE + 'data: {"choices": [{"text": "é語🙂"}]}\r\n\r\n'.encode() + WORD + USAGE + DONE


@given(st.sets(st.integers(0, len(STREAM))))
def test_any_split_of_the_bytes_reads_the_same(cuts):
    edges = [0, *sorted(cuts), len(STREAM)]
    reply = read(*(STREAM[start:end] for start, end in pairwise(edges)))
    assert (reply.chunks, reply.input_tokens, reply.error) == (2, 9, "")


@pytest.mark.parametrize(
    ("stream", "cause"),
    [
        (WORD + event({"error": {"message": "out of memory"}}) + DONE, "out of memory"),
        (ROLE + WORD, "ended before the reply did"),
        (ROLE + DONE, "empty"),
        (b"data: <html>\n\n", "not a completion"),
    ],
)
def test_a_failure_after_http_200_has_its_cause(stream, cause):
    assert cause in read(stream).error


def log_of(*lines):
    log = EngineLog(Vllm())
    for line in lines:
        log.add(line)
    return log


def test_phases_only_move_forward():
    log = log_of("\x1b[0;36m(Worker pid=2)\x1b[0m CPU KV cache size: 4,224 tokens", "Starting to load model")
    assert (log.phase, log.kv_tokens) == ("Allocating the KV cache", 4224)
    assert "\x1b" not in log.lines[0]


def test_the_cause_of_a_failure_is_found_above_its_consequences():
    log = log_of(
        "WARNING 01-01 00:00:00 [ops.py:1] ImportError: libcuda.so.1: cannot open shared object file",
        "(Worker pid=3) ERROR 01-01 00:00:01 [executor.py:9] KeyError: 'rope_type'",
        "(EngineCore pid=2) Exception: WorkerProc initialization failed due to an exception",
        "(APIServer pid=1) RuntimeError: Engine core initialization failed. See root cause above.",
        "resource_tracker: There appear to be 1 leaked objects",
    )
    assert log.cause_of_exit(1) == "KeyError: 'rope_type'"


def test_a_known_failure_comes_with_its_remedy():
    assert "Set the precision to float16" in log_of(
        "ValueError: Bfloat16 is only supported on GPUs"
    ).cause_of_exit(1)
    assert "out of memory" in log_of().cause_of_exit(137)
