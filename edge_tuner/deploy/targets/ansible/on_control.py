"""Does the playbook's work on the control machine. It needs only Ansible's Python, and pip.

    on_control.py survey    names the version that a device should have, and changes nothing
    on_control.py pack      fetches Edge Tuner's libraries, and lists the files to send

Each reads a request as JSON, and prints its answer as JSON. The export puts this file in the playbook's role,
beside `export.json`. What `survey` prints is the order that Edge Tuner then carries out on the device.
"""

import hashlib
import importlib.util
import io
import ipaddress
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_HERE = Path(__file__).absolute().parent
_DEPLOYMENT = _HERE.parents[2] / "deployment"
_PIECE_BYTES = 1024 * 1024
_LOOPBACK_OF = {"0.0.0.0": "127.0.0.1", "::": "::1"}

Json = dict[str, Any]


class RefusedError(Exception):
    """Its message tells the user what to change."""


def survey(export: Json, choices: Json) -> Json:
    """Returns the order for one device. Its version changes with anything that changes what is served."""
    platform = _platform_of(choices, export)
    serve_options, endpoint = _access(choices)
    key_options = ["--api-key-file", choices["key_file"]] if choices["key_file"] else []
    provided = _with_digests(_provided_files(export, _folder(choices["provided"])))
    order = {
        "root": choices["root"],
        "user": choices["user"],
        "platform": platform,
        "app": f"apps/{export['release']}-{export['build']}-{platform}",
        "engines_mark": "-".join(["engines/has", export["release"], *export["kinds"]]),
        "deployment": hashlib.sha256(_deployment_archive(export)).hexdigest(),
        "serve_options": [*key_options, *serve_options],
        "verify_options": [*key_options, "--endpoint", endpoint],
        "endpoint": endpoint,
    }
    # A model of the Hub is pinned by the deployment, so where it comes from makes no other version.
    made_of = [order, choices["programs"], {file["place"]: file["digest"] for file in provided}]
    version = hashlib.sha256(json.dumps(made_of, sort_keys=True).encode()).hexdigest()[:12]
    if choices["models_from"] not in ("hub", "control"):
        raise RefusedError(f"edge_tuner_models_from must be hub or control, not {choices['models_from']!r}.")
    cached = _with_digests(_cached_files(export)) if choices["models_from"] == "control" else []
    return {**order, "version": version, "files": [*provided, *cached]}


def pack(export: Json, request: Json) -> Json:
    """Returns the files to send, and among them the names of the installer and of what it reads."""
    order = request["order"]
    downloads = _folder(request["downloads"])
    deployment = _stored(downloads, "the deployment", _deployment_archive(export))
    files = [_linked(downloads, file) for file in order["files"]]
    if not request["with_app"]:
        return {"files": [deployment, *files]}
    installer = _stored(downloads, "the installer", (_HERE / "install.py").read_bytes())
    app = _stored(downloads, "Edge Tuner", _installer_input(export, order, downloads))
    return {
        "files": [installer, app, deployment, *files],
        "installer": installer["name"],
        "app": app["name"],
    }


def _platform_of(choices: Json, export: Json) -> str:
    python = ".".join(choices["python"].split(".")[:2])
    platform = f"{python}-{choices['machine']}"
    if platform not in export["libraries"] or str(choices["bits"]) != "64":
        raise RefusedError(
            f"The device has Python {python} on {choices['bits']}-bit {choices['machine']}. Edge Tuner needs "
            "Python 3.10 to 3.14 on 64-bit aarch64 or x86_64. ansible_python_interpreter names another."
        )
    return platform


def _access(choices: Json) -> tuple[list[str], str]:
    """Returns the options of `serve`, and the URL at which the device then reaches its own gateway."""
    host = str(choices["host"]).strip("[]")
    port = str(choices["port"])
    if not (port.isdecimal() and 0 < int(port) < 2**16):
        raise RefusedError(f"edge_tuner_port must be a number from 1 to 65535, not {port!r}.")
    if not (choices["key_file"] or _is_loopback(host)):
        raise RefusedError(f"{host} can be reached from other machines, so it needs edge_tuner_api_key.")
    if not choices["key_is_one_word"]:
        raise RefusedError("edge_tuner_api_key must be one word of ASCII characters.")
    if not isinstance(choices["serve_options"], list):
        raise RefusedError("edge_tuner_serve_options must be a list, such as [--wyoming-port, 10300].")
    options = [str(word) for word in choices["serve_options"]]
    if not choices["endpoint"] and any(word.startswith("--tls-cert") for word in options):
        raise RefusedError("With TLS, set edge_tuner_endpoint to a URL whose name the certificate has.")
    own = _LOOPBACK_OF.get(host, host)
    endpoint = choices["endpoint"] or (f"http://[{own}]:{port}" if ":" in own else f"http://{own}:{port}")
    return ["--host", host, "--port", port, *options], endpoint.rstrip("/").removesuffix("/v1")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _folder(text: str) -> Path:
    """A relative path begins at the playbook's folder, as those of Ansible's own modules do."""
    return _DEPLOYMENT.parent / Path(text).expanduser()


def _deployment_archive(export: Json) -> bytes:
    """Packs the exported files with the user's edits, and none that an earlier export left in the folder."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name in export["deployment"]:
            if (_DEPLOYMENT / name).is_file():
                archive.writestr(zipfile.ZipInfo(name), (_DEPLOYMENT / name).read_bytes())
    return content.getvalue()


def _provided_files(export: Json, folder: Path) -> Iterator[tuple[str, Path]]:
    """Yields each file's place in a version's folder, with its path here."""
    for name in export["provided"]:
        paths = _files_at(folder / name)
        if not paths:
            raise RefusedError(
                f"{name} is not in {folder}. Put it there, or set edge_tuner_provided to its folder."
            )
        yield from ((f"provided/{path.relative_to(folder).as_posix()}", path) for path in paths)


def _cached_files(export: Json) -> Iterator[tuple[str, Path]]:
    """Yields the same for the models in the Hugging Face cache. On the device they form a cache again."""
    home = os.environ.get("HF_HOME") or f"{os.environ.get('XDG_CACHE_HOME') or '~/.cache'}/huggingface"
    cache = Path(os.environ.get("HF_HUB_CACHE") or f"{home}/hub").expanduser()
    for model in export["hub_models"]:
        paths = _cached_model(cache, model)
        if not paths and model["original_id"]:  # The device converts it.
            paths = _cached_model(cache, {**model, "hub_id": model["original_id"], "revision": ""})
        if not paths:
            revision = ["--revision", model["revision"]] if model["revision"] else []
            command = shlex.join(["hf", "download", model["hub_id"], *model["files"], *revision])
            raise RefusedError(f"{model['hub_id']} is not in {cache}. Fetch it with: {command}")
        yield from ((f"hub/{path.relative_to(cache).as_posix()}", path) for path in paths)


def _cached_model(cache: Path, model: Json) -> list[Path]:
    """Returns a model's files, or none if its weights are missing."""
    repository = cache / f"models--{model['hub_id'].replace('/', '--')}"
    branch = repository / "refs/main"
    if not (model["revision"] or branch.is_file()):
        return []
    snapshot = repository / "snapshots" / (model["revision"] or branch.read_text().strip())
    if model["files"]:
        paths = [snapshot / name for name in model["files"]]
        has_weights = all(path.is_file() for path in paths)
    else:
        paths = _files_at(snapshot / model["subfolder"])
        has_weights = any(path.suffix in (".safetensors", ".bin") for path in paths)
    if not has_weights:
        return []
    return paths if model["revision"] else [branch, *paths]


def _files_at(path: Path) -> list[Path]:
    """Returns the file, or those in the folder. Hidden ones, such as Git's, are left out."""
    if path.is_file():
        return [path]
    return [file for entry in sorted(path.glob("[!.]*")) for file in _files_at(entry)]


def _with_digests(files: Iterator[tuple[str, Path]]) -> list[Json]:
    return [{"place": place, "path": str(path), "digest": _digest_of(path)} for place, path in files]


def _digest_of(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while piece := file.read(_PIECE_BYTES):
            digest.update(piece)
    return digest.hexdigest()


def _stored(downloads: Path, label: str, content: bytes) -> Json:
    """Keeps the content under its digest, and returns it as a file to send."""
    path = downloads / "packed" / hashlib.sha256(content).hexdigest()
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}")
        partial.write_bytes(content)
        partial.replace(path)
    return {"label": label, "path": str(path), "name": path.name}


def _linked(downloads: Path, file: Json) -> Json:
    """Returns a user's file as one to send, by a link, since Ansible would expand a `$` in its name."""
    link = downloads / "linked" / file["digest"]
    link.parent.mkdir(parents=True, exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(file["path"])
    return {"label": file["place"], "path": str(link), "name": link.name}


def _installer_input(export: Json, order: Json, downloads: Path) -> bytes:
    """Returns all that `install.py` reads: its order, the wheels and the app."""
    wheels = [path.read_bytes() for path in _wheels(export["libraries"][order["platform"]], downloads)]
    app = (_HERE / "edge-tuner.zip").read_bytes()
    installation = {
        "folder": f"{order['root']}/{order['app']}",
        "data_folders": [],
        "other_programs": [],
        "libraries": "libraries-pinned",
        "wheel_bytes": [len(wheel) for wheel in wheels],
        "app_bytes": len(app),
    }
    return b"".join([json.dumps(installation).encode(), b"\n", *wheels, app])


def _wheels(libraries: Json, downloads: Path) -> list[Path]:
    """Returns the wheels' paths, after pip has fetched those that are missing or damaged."""
    folder = downloads / "wheels"
    folder.mkdir(parents=True, exist_ok=True)
    missing = {
        name: requirement
        for name, requirement in libraries["wheels"].items()
        if not ((folder / name).is_file() and requirement.endswith(_digest_of(folder / name)))
    }
    if missing:
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            wanted = Path(scratch, "wanted.txt")
            wanted.write_text("\n".join(missing.values()))
            _run_pip([*libraries["pip_arguments"], "--requirement", str(wanted), "--dest", scratch])
            for name in missing:
                Path(scratch, name).replace(folder / name)
    return [folder / name for name in libraries["wheels"]]


def _run_pip(arguments: list[str]) -> None:
    if importlib.util.find_spec("pip"):
        pip = [sys.executable, "-m", "pip"]
    elif program := shutil.which("pip3") or shutil.which("pip"):
        pip = [program]
    else:
        raise RefusedError("The control machine needs pip, which fetches Edge Tuner's libraries.")
    environment = {**os.environ, "PIP_REQUIRE_VIRTUALENV": "0"}
    done = subprocess.run([*pip, *arguments], capture_output=True, errors="replace", env=environment)
    if done.returncode:
        raise RefusedError(f"pip could not fetch Edge Tuner's libraries.\n{done.stderr.strip()}")


def main() -> None:
    action = {"survey": survey, "pack": pack}[sys.argv[1]]
    try:
        print(json.dumps(action(json.loads((_HERE / "export.json").read_bytes()), json.load(sys.stdin))))
    except (RefusedError, OSError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
