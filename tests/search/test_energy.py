"""Tuning for energy, through the real worker. It reads a board's sensor files from a folder of the test's."""

import json
import os
import sys

import pytest

from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.plan.device import Reading
from edge_tuner.schema.units import GIB
from edge_tuner.search.calibration.calibration import PROBING_VARIABLE
from edge_tuner.worker.searches import power
from tests.support.builders import cpu_device, gpu_device, plan_for, write_tree
from tests.support.gguf_models import qwen3, write_sparse
from tests.support.processes import cli, cli_json
from tests.support.publisher import program

MONITOR = "sys/bus/i2c/drivers/ina3221/1-0040/hwmon/hwmon3"
HELD = "engines,cores,max_num_seqs,max_num_batched_tokens,prefix_cache_bytes,policy,admission,speculation"

SENSORS_IN_FOLDER = """
from pathlib import Path
from edge_tuner.hardware import sensors, sysroot
sensors.Sysroot = lambda: sysroot.Sysroot(Path({root!r}))
"""
# At 5 V, the board draws 10 W, or 2 W while an engine with a smaller cache runs.
ENGINE = """#!{python}
import os, pathlib, sys
current = pathlib.Path({current!r})
if current.exists():
    current.write_text("400" if "q8_0" in sys.argv else "2000")
os.execv({server!r}, sys.argv)
"""


@pytest.fixture
def sysroot(tmp_path, monkeypatch):
    root = tmp_path / "sysroot"
    write_tree(tmp_path / "site", {"sitecustomize.py": SENSORS_IN_FOLDER.format(root=str(root))})
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), prepend=os.pathsep)
    return root


@pytest.fixture
def tune(tmp_path, sysroot, monkeypatch):
    """The words of a short tuning for energy, with a stand-in for llama.cpp."""
    server = tmp_path / "server"
    server.write_bytes(program("fake_llama_server.py"))
    engine = tmp_path / "llama-server"
    current = sysroot / MONITOR / "curr1_input"
    engine.write_text(ENGINE.format(python=sys.executable, current=str(current), server=str(server)))
    for path in (server, engine):
        path.chmod(0o755)
    monkeypatch.setenv("EDGE_TUNER_LLAMACPP", str(engine))
    monkeypatch.setenv(PROBING_VARIABLE, "0")
    settings = "max_cpus=1", "requests=4", "input_tokens=16", "output_tokens=16", "ttfb_ms=60000"
    return (
        *("tune", "--engine", "llamacpp", "--model", write_sparse(tmp_path / "model.gguf", qwen3())),
        *("--goal", "energy", "--concurrency", "1", "--hold", HELD, *(f"--set={text}" for text in settings)),
    )


def test_the_set_up_that_draws_less_wins_on_measured_joules(tune, sysroot, home):
    write_tree(sysroot / MONITOR, {"in1_label": "VDD_IN", "in1_input": "5000", "curr1_input": "2000"})
    result = cli_json(*tune)
    (stored,) = home.glob("tunings/*/tuning.json")
    record = json.loads(stored.read_text())
    assert result["changes"] == {"kv_dtype": "q8_0"}
    assert "energy of a request" in record["finding"]["text"]
    assert 0 < record["finding"]["interval"][0] < record["finding"]["gain"]
    for trial in record["trials"]:
        watts = 2 if record["candidates"][trial["candidate"]]["changes"] else 10
        figures = trial["figures"]
        completed = figures["goodput_per_s"] * figures["duration_s"]
        assert figures["joules_per_request"] == pytest.approx(watts * figures["duration_s"] / completed, 0.01)


def test_without_a_sensor_it_is_refused_before_anything_starts(tune, home):
    assert "no power sensor can be read" in cli(*tune, status=2).stderr
    assert not list(home.glob("tunings/*"))


def test_a_simulated_engine_has_no_energy():
    assert "never predicted" in cli("tune", "--engine", "simulated", "--goal", "energy", status=2).stderr


@pytest.mark.parametrize(
    ("source", "covered", "not_covered"),
    [("GPU", gpu_device(8 * GIB), cpu_device()), ("CPU package", cpu_device(), gpu_device(8 * GIB))],
)
def test_the_sensor_must_cover_where_the_engine_computes(monkeypatch, source, covered, not_covered):
    monkeypatch.setattr(power.Sensors, "read", lambda _: Reading(power_w=9, power_source=source))
    power.require_power_sensor([plan_for(covered)])
    with pytest.raises(BadInputError, match=f"covers only the {source}"):
        power.require_power_sensor([plan_for(not_covered)])
