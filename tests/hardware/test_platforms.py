"""What differs on Windows and macOS, as far as Linux can show it. `packaging/check windows` runs the rest."""

import asyncio
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from msgspec.structs import replace

from edge_tuner.deploy.batch import batch_file
from edge_tuner.deploy.description.containers import Mount
from edge_tuner.deploy.mounts import container_path, read_only_mounts
from edge_tuner.deploy.native import write_native
from edge_tuner.deploy.unit import local_unit
from edge_tuner.engines import guardian
from edge_tuner.engines.log import EngineLog
from edge_tuner.engines.process import GuardedProcess
from edge_tuner.kinds.extra_flags import parse_extra_flags
from edge_tuner.kinds.table import KINDS
from edge_tuner.models.resolve import resolve_model
from edge_tuner.schema.errors import BadInputError, EdgeTunerError
from edge_tuner.storage.files.atomic import write_files
from tests.support.builders import cpu_device, setup_for, write_gguf


@pytest.fixture
def on_windows(tmp_path):
    write_gguf(model := tmp_path / "a & 100%.gguf")
    return setup_for(replace(cpu_device(), host_os="windows"), resolve_model(str(model)))


def run_guarded(code, **options):
    async def run():
        process = await GuardedProcess.start([sys.executable, "-c", code], lines.append, **options)
        return await process.ended

    lines = []
    return asyncio.run(run()), lines


def test_llamacpp_is_exported_for_windows_as_a_batch_file(on_windows, tmp_path):
    (path,) = write_native(on_windows.plan, on_windows.specs(), tmp_path / "out")
    start = next(line for line in path.read_bytes().decode().split("\r\n") if line.startswith("start"))
    assert path.name == "engine-0.cmd"
    assert f'llama-server --model ^"{tmp_path}/a ^& 100%%.gguf^" --threads' in start


@pytest.mark.parametrize(("cpus", "pin"), [((1, 4), "/affinity 12 "), ((), ""), ((63, 64), "")])
def test_a_batch_file_pins_where_start_can(on_windows, cpus, pin):
    spec = replace(on_windows.specs()[0], cpus=cpus)
    assert f'start "" /b /wait {pin}llama-server' in batch_file(on_windows.plan, 0, spec, [])


def test_a_line_break_cannot_enter_a_batch_file(on_windows):
    spec = replace(on_windows.specs()[0], environment={"A": "b\nc"})
    with pytest.raises(BadInputError, match="control character"):
        batch_file(on_windows.plan, 0, spec, [])


def test_a_batch_file_is_not_written_under_a_name_that_would_not_start(on_windows, tmp_path):
    with pytest.raises(BadInputError, match=r"ends in \.cmd"):
        write_native(on_windows.plan, on_windows.specs(), tmp_path / "start.sh")


def test_a_cached_model_on_windows_is_mounted_with_its_blobs():
    snapshot = r"C:\hub\models--a--b\snapshots\1"
    assert read_only_mounts([snapshot])[0] == Mount(r"C:\hub\models--a--b", "/host/c/hub/models--a--b")
    assert container_path(snapshot) == "/host/c/hub/models--a--b/snapshots/1"


def test_a_missing_dll_is_named_as_the_cause():
    assert "DLL" in EngineLog(KINDS["llamacpp"].log).cause_of_exit(0xC0000135).text


def test_an_engine_does_not_inherit_the_folder_that_qt_adds_to_the_path(monkeypatch):
    monkeypatch.setenv("PATH", os.pathsep.join(["/app/PySide6", "/usr/bin"]))
    assert run_guarded("import os; print(os.environ['PATH'])") == (0, ["/usr/bin"])


def test_the_memory_floor_holds_where_there_is_no_proc(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(guardian, "open", None, raising=False)
    assert 0 < guardian.available_bytes() < float("inf")


def test_starting_at_boot_says_that_it_is_unavailable_without_systemd(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    with pytest.raises(EdgeTunerError, match="not available here"):
        local_unit("kiosk", ["edge-tuner"], "user", {}, gpu=False, docker=False)


def test_a_windows_path_in_the_extra_flags_keeps_its_backslashes():
    text, kind = r'--lora C:\a\b.gguf --grammar-file "C:\my files\#1"', KINDS["llamacpp"]
    assert parse_extra_flags(text, kind, "windows")[1::2] == (r"C:\a\b.gguf", r"C:\my files\#1")
    assert parse_extra_flags(r"--lora a\ b#1", kind, "linux") == ("--lora", "a b#1")


@pytest.mark.parametrize(("host_os", "is_said"), [("darwin", True), ("windows", False), ("linux", False)])
def test_a_plan_for_a_mac_says_that_pinning_is_unavailable(host_os, is_said):
    plan = setup_for(replace(cpu_device(), host_os=host_os), resolve_model("qwen3-0.6b")).plan
    assert any("Pinning is not available" in warning for warning in plan.warnings) == is_said


def test_a_file_that_windows_holds_for_a_moment_is_still_replaced(monkeypatch, tmp_path):
    def refuse_once(*_):
        monkeypatch.undo()
        raise PermissionError(13, "Access is denied")

    monkeypatch.setattr(sys, "platform", "win32")
    monkeypatch.setattr(Path, "replace", refuse_once)
    write_files({tmp_path / "run.json": "new"})
    assert (tmp_path / "run.json").read_text() == "new"


def test_a_session_has_room_for_its_connections_before_the_first():
    script = (
        "import asyncio; from edge_tuner.session.loop import run_loop; run_loop(asyncio.sleep(0)); "
        "print(open('/proc/self/status').read())"
    )
    said = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert int(re.search(r"FDSize:\s+(\d+)", said)[1]) >= 1024
