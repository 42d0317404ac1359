"""The real wheels go through a real sshd to a device that has no pip, no venv module and no network."""

import subprocess
from pathlib import Path

import pytest

from edge_tuner.machine.ssh.command import PROGRAM_VARIABLE
from tests.support.processes import cli_json
from tests.support.ssh import CHECKOUT, need_openssh, write_script

pytestmark = [pytest.mark.engines, pytest.mark.shares_cores, pytest.mark.timeout(600)]

_NOT_IN_A_BARE_PYTHON = ("lib/python3*/dist-packages", "lib/python3*/venv", "lib/python3*/ensurepip")


@pytest.fixture
def bare_device(start_sshd, tmp_path, monkeypatch):
    """It has the system's Python, and cannot see the checkout. ssh joins it in its network namespace."""
    need_openssh(namespaces=True)
    packages = [path for pattern in _NOT_IN_A_BARE_PYTHON for path in Path("/usr").glob(pattern)]
    device = start_sshd(
        hidden=[tmp_path, CHECKOUT, *packages],
        wrapper=["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"],
    )
    (device.bin / "edge-tuner").unlink()
    del device.environment["EDGE_TUNER_HOME"]
    device.environment["HF_HOME"] = device.folder / "hugging-face"  # Importing hf_xet writes a log there.
    device.configure_client(f"Port {device.server_port}")
    joining = f'exec nsenter --net=/proc/{device.server_pid}/ns/net {device.program} "$@"'
    device.program = write_script(device.folder / "ssh-from-outside", joining)
    monkeypatch.setenv(PROGRAM_VARIABLE, str(device.program))
    return device


def on_device(device, command):
    return subprocess.run([device.program, "board", command], capture_output=True, text=True)


def test_a_bare_device_gets_a_copy_measures_with_it_and_is_left_clean(
    bare_device, engines, gguf, monkeypatch
):
    device = bare_device
    for module in ("pip", "venv"):
        assert "No module named" in on_device(device, f"python3 -I -m {module} --help").stderr
    assert on_device(device, "grep -c : /proc/net/dev; cat /proc/net/route").stdout.count("\n") == 2
    device.environment["EDGE_TUNER_LLAMACPP"] = engines / "llama.cpp/bin/llama-server"
    monkeypatch.setenv("EDGE_TUNER_LLAMACPP", str(engines / "only-on-the-device"))
    logins_before = device.log.read_text().count("Accepted publickey")

    connected = cli_json("connect", device.address, "--yes")
    assert connected["change"] == "installed"
    assert device.log.read_text().count("Accepted publickey") == logins_before + 1
    libraries = device.user_home / ".local/share/edge-tuner/app/current/libraries"
    assert any(libraries.glob("numpy/__pycache__/*.pyc"))
    assert not any(libraries.glob("[Pp]y[Ss]ide6*"))
    lazily_loaded = "chardet, hf_xet, huggingface_hub, jiwer, rattler, resvg_py, soundfile, soxr"
    loading = on_device(device, f"{libraries.parent}/bin/python -I -c 'import {lazily_loaded}'")
    assert loading.returncode == 0, loading.stderr

    load = "--requests", 2, "--input-tokens", 16, "--output-tokens", 4, "--set", "max_cpus=1"
    run = cli_json("run", "--device", device.address, "--engine", "llamacpp", "--model", gguf, *load)
    assert (run["engine"], run["simulated"], run["output_tokens"]) == ("llamacpp", False, 8)

    removed = cli_json("connect", device.address, "--remove", "--yes")["removed"]
    assert {"app", "results"} <= {sort["name"] for sort in removed}
    assert not [path for path in device.user_home.rglob("*") if not path.is_dir()]
    assert Path(run["folder"], "run.json").is_file()
