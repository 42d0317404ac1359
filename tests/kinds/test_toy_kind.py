"""A new kind is one file and one line in a table. These tests add one to a copy of the package."""

import ast
import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest
import yaml

import edge_tuner
from edge_tuner.kinds.llamacpp import kind as llamacpp_kind
from edge_tuner.kinds.llamacpp import rendering
from edge_tuner.kinds.llamacpp import sizing as llamacpp_sizing
from edge_tuner.kinds.table import KINDS
from edge_tuner.planning.planner import make_plan
from edge_tuner.sizing.ggml import slots
from tests.support.builders import GGUF, cpu_device, setup_for, write_gguf
from tests.support.processes import cli_json

PACKAGE = Path(edge_tuner.__file__).parent


@pytest.fixture(scope="module")
def checkout_with_toy(tmp_path_factory):
    root = tmp_path_factory.mktemp("checkout")
    kinds = shutil.copytree(PACKAGE, root / "edge_tuner") / "kinds"
    (root / "profiles").symlink_to(PACKAGE.parent / "profiles")
    (root / "resources").symlink_to(PACKAGE.parent / "resources")
    shutil.copy(Path(__file__).with_name("toy.py"), kinds)
    table = (kinds / "table.py").read_text().replace("    Ollama(),\n", "    Ollama(),\n    Toy(),\n")
    (kinds / "table.py").write_text(f"from edge_tuner.kinds.toy import Toy\n{table}")
    program = root / "toy-engine"
    program.write_text(f'#!/bin/sh\nexec "{sys.executable}" -m edge_tuner.kinds.toy "$@"\n')
    program.chmod(0o755)
    return root


@pytest.fixture
def on_toy(checkout_with_toy, tmp_path):
    """Runs a command of that copy on the toy kind, and returns its JSON."""
    model = write_gguf(tmp_path / "model.gguf")
    environment = os.environ | {
        "PYTHONPATH": str(checkout_with_toy),
        "EDGE_TUNER_TOY": str(checkout_with_toy / "toy-engine"),
    }

    def command(*arguments):
        options = "--engine", "toy", "--model", model, "--set", "toy_word=boop"
        return cli_json(*arguments, *options, env=environment, cwd=tmp_path)

    return command


def test_it_is_planned_with_no_kv_cache(on_toy, tmp_path):
    plan = on_toy("plan")
    (engine,) = plan["engines"]
    assert (plan["engine"], plan["fits"], plan["warnings"]) == ("toy", True, [])
    assert (engine["kv_tokens"], engine["stages"][0]["kv_cache_memory_bytes"]) == (0, None)
    assert plan["predicted_bytes"] == (tmp_path / "model.gguf").stat().st_size + 40 * 2**20


def test_it_is_run_over_its_own_protocol(on_toy):
    run = on_toy("run", "--requests", 3, "--output-tokens", 7, "--concurrency", 1)
    folder = Path(run["folder"])
    assert (run["engine"], run["simulated"]) == ("toy", False)
    assert (run["requests"]["completed"], run["output_tokens"]) == (3, 21)
    assert (folder / "engine-0.log").read_text().count("Saying boop 7 times") == 3
    assert json.loads((folder / "run.json").read_text())["engine_version"] == "1.0"


def test_it_is_predicted_with_its_own_scheduler(on_toy):
    alone = on_toy("predict", "--requests", 8, "--concurrency", 1)
    crowded = on_toy("predict", "--requests", 8, "--concurrency", 4)
    assert crowded["requests"]["completed"] == 8
    assert crowded["duration_s"] == pytest.approx(alone["duration_s"])  # it batches nothing
    assert crowded["ttfb_ms"]["p50"] > 3 * alone["e2e_ms"]["p50"]


@pytest.mark.parametrize("form", ["native", "folder"])
def test_it_is_exported_with_its_own_setting(on_toy, tmp_path, form):
    on_toy("export", "--format", form, "-o", "exported")
    script = (tmp_path / "exported/engine-0.sh").read_text()
    assert "toy-engine \\\n  --word boop" in script
    assert "KV cache" not in script


def test_it_is_shipped_in_its_own_image(on_toy, tmp_path):
    on_toy("export", "--format", "compose", "-o", "exported")
    engine = yaml.safe_load((tmp_path / "exported/compose.yaml").read_text())["services"]["engine"]
    assert (engine["image"], engine["entrypoint"]) == ("example.org/toy:1.0", ["toy-engine"])
    assert engine["command"] == ["--word", "boop", "--host", "127.0.0.1", "--port", "8000"]


def test_the_worked_example_in_the_manual_plans_and_renders(tmp_path):
    (code,) = re.findall(
        r"```python\n(.*?)```", (PACKAGE.parent / "docs/development.md").read_text(), re.DOTALL
    )
    modules = llamacpp_kind, llamacpp_sizing, slots, rendering
    names = {name: value for module in modules for name, value in vars(module).items()}
    exec(code, names)
    acme = names["Acme"]()
    plan = make_plan(acme, setup_for(cpu_device(), GGUF, max_num_seqs=3).inputs)
    assert plan.engines[0].footprint.runtime_bytes == 100 * 2**20
    assert acme.render(plan, plan.engines[0]).arguments[2:4] == ("--users", "3")


def test_no_code_outside_kinds_compares_with_the_name_of_a_kind():
    """The import contracts keep a kind's modules private. This keeps its name so."""
    # An attached Wyoming server gives the name of its own program, and Piper's is also that of its kind.
    allowed = (PACKAGE / "kinds", PACKAGE / "storage/migrations.py", PACKAGE / "protocols/wyoming/client.py")
    naming = [
        f"{path}:{node.lineno}"
        for path in PACKAGE.rglob("*.py")
        if not any(map(path.is_relative_to, allowed))
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Constant) and node.value in KINDS
    ]
    assert naming == []
