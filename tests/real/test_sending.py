"""SmolLM2 goes through a real sshd to a device that cannot see the laptop's copy, and runs there."""

import filecmp
import json
import re
import shutil

import pytest

from edge_tuner.schema.units import MIB
from tests.support.board import arrived_bytes
from tests.support.processes import cli_json, start_cli, wait_for
from tests.support.ssh import need_openssh

pytestmark = [pytest.mark.engines, pytest.mark.shares_cores, pytest.mark.thorough, pytest.mark.timeout(600)]


def test_a_model_that_was_cut_off_midway_is_resumed_and_then_runs(gguf, engines, start_sshd, tmp_path):
    need_openssh(namespaces=True)
    model = shutil.copyfile(gguf, tmp_path / "smollm2.gguf")
    board = start_sshd(round_trip_s=0.05)
    board.environment["EDGE_TUNER_LLAMACPP"] = engines / "llama.cpp/bin/llama-server"
    options = ("--device", board.address, "--model", model, "--send", "--set", "max_cpus=1")
    load = ("--requests", 2, "--input-tokens", 16, "--output-tokens", 8)

    first = start_cli("run", *options, *load)
    wait_for(lambda: arrived_bytes(board) > 50 * MIB, timeout_s=120)
    board.cut()
    assert "What has arrived of smollm2.gguf is kept" in first.communicate()[1]
    assert first.returncode == 1
    assert not list(board.home.rglob("smollm2.gguf"))

    board.restore()
    second = start_cli("run", *options, *load, "--json")
    printed, said = second.communicate()
    assert second.returncode == 0, said
    assert (
        int(re.search(r"Sending smollm2.gguf to board: (\d+)%", said)[1])
        >= 100 * 50 * MIB // gguf.stat().st_size
    )
    assert "Note" not in said
    run = json.loads(printed)
    assert (run["engine"], run["output_tokens"]) == ("llamacpp", 16)
    (copy,) = cli_json("models", "--device", board.address)["sent"]
    assert filecmp.cmp(copy["path"], gguf, shallow=False)
