"""An engine that hangs is replaced, and a busy one is left alone. The waits are shortened here."""

import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.support import hanging_engine
from tests.support.builders import write_gguf
from tests.support.gateway import export, serving
from tests.support.processes import alive, descendants, named, wait_for

HURRIED = """
from edge_tuner.session.engines import hangs
hangs.LOOK_EVERY_S = 0.1
hangs.SUSPECT_AFTER_S = 0.2
hangs.WORK_SEEN_OVER_S = 0.4
hangs.TRIAL_S = 1.5
from edge_tuner.__main__ import main
main()
"""
COMPLETIONS = "/v1/completions"


@pytest.fixture
def serve(tmp_path, monkeypatch):
    program = tmp_path / "llama-server"
    program.write_text(f"#!{sys.executable}\n{Path(hanging_engine.__file__).read_text()}")
    program.chmod(0o755)
    monkeypatch.setenv("EDGE_TUNER_LLAMACPP", str(program))
    model = write_gguf(tmp_path / "small.gguf")

    def start(*options):
        folder = export(tmp_path / "d", "--engine", "llamacpp", "--model", model, *options)
        return serving(folder, "--force", program=[sys.executable, "-c", HURRIED])

    return start


def expect_replacement(served):
    served.await_line("has hung", timeout_s=30)
    served.await_line("started again", timeout_s=30)
    assert served.ask(COMPLETIONS, {"prompt": "Hi"}).status == 200


def test_a_long_prefill_is_left_alone_and_a_deadlock_behind_a_live_server_is_not(serve):
    with serve() as served:
        assert served.ask(COMPLETIONS, {"prompt": "compute 4"}).status == 200
        assert served.snapshot()["engines"][0]["restarts"] == 0
        waiting = served.ask(COMPLETIONS, {"prompt": "deadlock"})
        assert (waiting.status, "stopped answering" in waiting.text) == (502, True)
        expect_replacement(served)


def test_an_engine_is_replaced_though_no_client_waits_for_it(serve, tmp_path):
    with serve() as served:
        frozen = descendants(served.process.pid)
        for process in frozen:  # the guardian too
            process.suspend()
        expect_replacement(served)
        assert named(descendants(served.process.pid), "--port")
        assert not alive(frozen)

        with closing(served.send(COMPLETIONS, {"prompt": "deadlock"})):
            wait_for((tmp_path / "deadlocked").exists)
        expect_replacement(served)


def test_an_engine_that_spins_is_replaced_once_its_request_has_stalled(serve):
    with serve("--set", "stall_s=1") as served:
        assert served.ask(COMPLETIONS, {"prompt": "compute 999", "stream": True}).status == 502
        expect_replacement(served)
