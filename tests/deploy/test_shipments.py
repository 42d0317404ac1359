"""What holds for every target: an export has no key and no path of the machine that made it."""

import gzip
import io
import os
import shlex
import sys
import zipfile
from pathlib import Path

import pytest
import yaml

import edge_tuner
from edge_tuner.app.deploying.shipments import shipment_of
from edge_tuner.deploy.description.shipment import ExportOptions
from edge_tuner.deploy.folder import read_deployment
from edge_tuner.deploy.private_copy.app import app_archive
from edge_tuner.deploy.targets.table import TARGETS
from edge_tuner.schema.errors import BadInputError
from edge_tuner.storage.settings import change_settings
from tests.support.builders import cpu_device, write_checkpoint, write_device, write_gguf, write_trace
from tests.support.gguf_models import gguf_setup
from tests.support.hub import put_in_cache, write_model
from tests.support.processes import cli, cli_json
from tests.support.services import CHAT_GGUF
from tests.support.speech_models import write_voice, write_whisper

PRIVATE = "only-here"  # in the name of the folder that holds all the user's files
KEY = "sk-kept-in-the-settings"
TOKEN = "hf_" + "t" * 34


def contents_of(folder):
    """Gives the name and the bytes of every file, and of every file that is packed in one."""
    for path in filter(Path.is_file, folder.rglob("*")):
        data = path.read_bytes()
        if data == app_archive():  # Edge Tuner's own code, which names folders of containers
            continue
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                yield from ((f"{path}/{name}", archive.read(name)) for name in archive.namelist())
        else:
            yield str(path), gzip.decompress(data) if path.suffix == ".gz" else data


def users_project(folder, case):
    """Writes a project whose every file lies in the folder, and returns its path."""
    template = folder / "chat.jinja"
    template.write_text("{{ messages }}")
    flags = shlex.join(["--chat-template-file", str(template), "--log-file", str(folder / "logs/new.log")])
    if case == "gguf":
        draft = write_gguf(folder / "draft.gguf")
        own = {
            "model": str(write_gguf(folder / "m.gguf")),
            "tuning": {"extra_flags": f"{flags} -md '{draft}'"},
        }
    elif case == "ollama":
        own = {"model": str(write_gguf(folder / "m.gguf")), "engine": "ollama"}
    elif case == "checkpoint":
        flags = shlex.quote(f"--chat-template={template}")
        own = {"model": str(write_checkpoint(folder / "tuned")), "tuning": {"extra_flags": flags}}
    elif case == "cached":
        write_model(folder / "hub/m-Q4_K_M.gguf")
        put_in_cache(Path(os.environ["HF_HUB_CACHE"]), "acme/tiny", folder / "hub")
        own = {"model": "acme/tiny:m-Q4_K_M.gguf"}
    else:
        models = (
            write_whisper(folder / "heard"),
            write_gguf(folder / "m.gguf"),
            write_voice(folder / "v.onnx"),
        )
        names = ["stt", "llm", "tts"]
        services = {name: {"model": str(model)} for name, model in zip(names, models, strict=True)}
        own = {"format": 2, "services": services, "pipeline": names}
    if "services" not in own:
        own["workload"] = {"source": str(write_trace(folder / "trace.jsonl", [(0, 8, 8), (10, 8, 8)]))}
    device = write_device(folder / "device.json", cpu_device(8, host_os="linux"))
    change_settings(
        trusted_flags=(own.get("tuning", {}).get("extra_flags", ""),), api_keys={"http://127.0.0.1:8000": KEY}
    )
    project = folder / "project.yaml"
    project.write_text(yaml.safe_dump({"device": str(device), **own}))
    return project


@pytest.mark.parametrize("case", ["gguf", "ollama", "checkpoint", "cached", "pipeline"])
def test_no_targets_export_holds_a_key_or_a_path_of_this_machine(tmp_path, monkeypatch, case):
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    folder = tmp_path / f"$é %#{{}}&= {PRIVATE}"
    folder.mkdir()
    project = users_project(folder, case)
    ours = (tmp_path, Path.home() / ".cache", Path(edge_tuner.__file__).parent, sys.prefix)
    forbidden = [str(text).encode() for text in (PRIVATE, KEY, TOKEN, *ours)]
    for target in TARGETS:
        cli("export", project, "--format", target, "-o", tmp_path / target)
        found = [
            (name, text)
            for name, data in contents_of(tmp_path / target)
            for text in forbidden
            if text in data
        ]
        assert found == []
        assert read_deployment(tmp_path / target / "deployment").services


def test_each_local_file_gets_one_place_on_the_device(tmp_path):
    for name in ("a/style.gguf", "b/style.gguf"):
        write_model(tmp_path / name)
    first, second = tmp_path / "a/style.gguf", tmp_path / "b/style.gguf"
    flags = (
        f"--lora {first},{second} --lora-scaled {first}:0.5 --grammar-file answer.gbnf --api-prefix /my/api"
    )
    shipment = shipment_of(gguf_setup(cpu_device(), CHAT_GGUF, flags), ExportOptions(), "/on/device")
    assert shipment.services[""].plan.extra_flags == (
        *("--lora", "/on/device/style.gguf,/on/device/other/style.gguf"),
        *("--lora-scaled", "/on/device/style.gguf:0.5"),
        *("--grammar-file", "/on/device/answer.gbnf"),
        *("--api-prefix", "/my/api"),
    )
    origins = {file.name: file.origin for file in shipment.provided}
    assert origins == {
        "style.gguf": str(first),
        "other/style.gguf": str(second),
        "answer.gbnf": "answer.gbnf",
    }


def test_every_part_of_a_split_model_is_asked_for(tmp_path):
    write_gguf(tmp_path / "m.gguf", split_max_tensors=1)
    parts = sorted(tmp_path.glob("m-*.gguf"))
    said = cli("export", "--model", parts[0], "--format", "compose", "-o", tmp_path / "out").stdout
    assert len(parts) == 2
    for part in parts:
        assert f"cp -RL {part} files/" in said


@pytest.mark.parametrize("flags", ["--hf-token secret", f"-hft {TOKEN}", "--hass_token=secret"])
def test_a_key_in_the_extra_flags_is_refused_and_not_repeated(flags):
    with pytest.raises(BadInputError, match="may hold no key") as refusal:
        shipment_of(gguf_setup(cpu_device(), CHAT_GGUF, flags), ExportOptions())
    assert "secret" not in str(refusal.value)
    assert TOKEN not in str(refusal.value)


def test_a_path_of_the_home_folder_that_cannot_be_moved_is_refused():
    flags = f"--mmproj-url file://{Path.home()}/vision"
    with pytest.raises(BadInputError, match="no path of this computer"):
        shipment_of(gguf_setup(cpu_device(), CHAT_GGUF, flags), ExportOptions())


@pytest.mark.parametrize("target", TARGETS)
def test_an_export_replaces_an_earlier_one_with_the_same_bytes(tmp_path, target):
    command = (
        "export",
        "--device",
        "orin-nano",
        "--model",
        CHAT_GGUF,
        "--format",
        target,
        "-o",
        tmp_path / "d",
    )
    written = cli_json(*command)["files"]
    first = dict(contents_of(tmp_path / "d"))
    assert cli_json(*command)["files"] == written
    assert dict(contents_of(tmp_path / "d")) == first


def test_bad_options_are_refused_before_anything_is_written(tmp_path):
    command = ("export", "--model", CHAT_GGUF, "-o", tmp_path / "d")
    assert (
        "--lan has no effect on the format folder"
        in cli(*command, "--format=folder", "--lan", status=2).stderr
    )
    refused = cli(*command, "--format=compose", "--gateway-image=${X}", status=2)
    assert "is not the name of a container image" in refused.stderr
    assert not (tmp_path / "d").exists()
