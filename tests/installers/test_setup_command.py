"""`edge-tuner setup`, against a loopback publisher."""

import resource
import shlex
import signal
import subprocess
from contextlib import ExitStack

import pytest

from edge_tuner.engines.installing.table import ROUTES, STARTERS
from edge_tuner.installers import store
from edge_tuner.kinds.llamacpp.kind import TESTED_BUILD
from tests.support.builders import write_checkpoint, write_gguf
from tests.support.processes import alive, cli, cli_json, descendants, start_cli
from tests.support.publisher import GGUF, RELEASE, contents, publisher

__all__ = ["publisher"]
pytestmark = pytest.mark.usefixtures("publisher")

TITLE = f"llama.cpp {TESTED_BUILD} for the CPU"


@pytest.fixture
def own(tmp_path):
    return write_gguf(tmp_path / "own.gguf")


def test_what_setup_installs_is_listed_run_and_removed(publisher, home, tmp_path):
    done = cli_json("setup", input="y\n")
    assert (done["engine"]["title"], done["model_problem"]) == (TITLE, "")
    assert done["model"]["size_bytes"] == (tmp_path / "published/gguf" / GGUF).stat().st_size
    assert not [*tmp_path.glob("empty-home/*"), *tmp_path.glob("empty-tmpdir/*")]
    listed = cli_json("setup", "--list")
    assert listed["folder"] == str(home / "engines")
    installed = {route["route"]: route["installed"] for route in listed["routes"]}
    assert installed == dict.fromkeys(ROUTES) | {done["route"]: done["engine"]}
    run = cli_json(*shlex.split(done["next_command"])[1:], "--requests", 1, "--output-tokens", 2)
    assert (run["engine"], run["simulated"], run["requests"]["completed"]) == ("llamacpp", False, 1)
    publisher.asked.clear()
    assert cli_json("setup", stdin=subprocess.DEVNULL) == done
    assert not publisher.asked
    assert cli_json("setup", "--remove", "--yes") == {"removed": [done["engine"], done["model"]]}
    assert not contents(home)


@pytest.mark.parametrize(("answer", "status", "said"), [("n\n", 1, "Nothing was"), ("", 2, "--yes agrees")])
def test_source_and_size_come_first_and_only_a_yes_downloads(publisher, home, own, answer, status, said):
    told = cli("setup", "--model", own, "--json", input=answer, status=status)
    shown, _, outcome = told.stderr.partition("Install? [y/N]")
    assert f"Engine: {TITLE} (" in shown
    assert "at 127.0.0.1\nDisk:   up to " in shown
    assert said in outcome
    assert (told.stdout, publisher.downloaded, contents(home)) == ("", [], [])


def test_without_the_starter_model_the_engine_stays_and_takes_the_users_own(publisher, home, own):
    publisher.faults[GGUF] = "altered"
    said = cli("setup", "--yes").stdout
    assert f"{GGUF} does not match its published hash" in said
    assert STARTERS["llamacpp"].page in said
    assert said.endswith("edge-tuner setup --model PATH\n")
    assert contents(home) == ["llamacpp", "llamacpp.json"]
    assert cli_json("setup", "--model", own)["model"]["path"] == str(own)
    assert [cli_json("plan", *more)["engine"] for more in ((), ("--model", "qwen3-0.6b"))] == [
        "llamacpp",
        "simulated",
    ]
    assert "started by a script" in cli("export", "-o", home / "engine.yaml", status=2).stderr
    assert cli("setup", "--remove", input="y\n").stdout == f"Removed {TITLE}.\n"
    assert own.exists()


def test_ctrl_c_in_a_download_leaves_no_file_and_no_process(publisher, home, own, tmp_path):
    publisher.faults |= {RELEASE: "stalled", ".tar.bz2": "stalled"}
    with start_cli("setup", "--yes", "--model", own) as command:
        assert publisher.stalling.wait(60)
        started = descendants(command.pid)
        command.send_signal(signal.SIGINT)
        assert "It was cancelled. Nothing was changed." in command.communicate()[1]
    assert command.returncode == 130
    assert started
    assert [*alive(started), *contents(home), *tmp_path.glob("empty-tmpdir/*")] == []


@pytest.mark.parametrize(("is_cancelled", "status"), [(False, 0), (True, 130)])
def test_an_installation_waits_for_another_to_end_or_until_ctrl_c(publisher, own, is_cancelled, status):
    other_installation = ExitStack()
    other_installation.enter_context(store.changing())
    with start_cli("setup", "--yes", "--model", own) as command, other_installation:
        assert any("Waiting for another installation" in line for line in command.stderr)
        assert not publisher.downloaded
        if is_cancelled:
            command.send_signal(signal.SIGINT)
        else:
            other_installation.close()
        said = command.communicate()[0]
    assert (command.returncode, TITLE in said) == (status, not is_cancelled)


def test_too_little_disk_is_said_before_anything_is_downloaded(publisher, own):
    for page in publisher.pages.values():
        for package in page["packages"].values() if "packages" in page else ():
            package["size"] = 2**55
    assert " is free." in cli("setup", "llamacpp-conda", "--yes", "--model", own, status=1).stderr
    assert not publisher.downloaded


def test_a_write_that_fails_midway_is_named_and_leaves_nothing(publisher, home, own):
    def no_large_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20))

    publisher.conda_package("libgomp", "16", "0", {"lib/libgomp.so": bytes(2**21)})
    said = cli("setup", "llamacpp-conda", "--yes", "--model", own, status=1, preexec_fn=no_large_files).stderr
    assert "File too large" in said
    assert "Nothing was changed." in said
    assert not contents(home)


def test_bad_input_is_refused_before_any_host_is_asked(publisher, tmp_path):
    assert "Did you mean llamacpp-conda?" in cli("setup", "llama.cpp-conda", status=2).stderr
    assert "Did you mean ollama-conda?" in cli("setup", "olama-conda", status=2).stderr
    checkpoint = write_checkpoint(tmp_path / "checkpoint")
    assert "It needs a GGUF file" in cli("setup", "llamacpp-conda", "--model", checkpoint, status=2).stderr
    assert not publisher.asked
