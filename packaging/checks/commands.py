"""The main job on the command line."""

import gzip
import re
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

from PIL import Image

from bundle.places import VERSION
from checks.expecting import expect
from checks.transcriber import transcriber
from checks.user import REQUESTS, User

_COMMENTED = """\
# For the kiosk.
format: 1
device: jetson-orin-nano-8gb
engine: vllm
model: llama-3.2-1b  # small is enough
"""
_PROMPT = "Какая завтра будет погода в городе?"
_PIPELINE = """\
format: 2
services:
  llm: {model: smollm2-135m-instruct, engine: simulated}
  tts: {model: piper-en_US-lessac-low, engine: simulated}
assistant: {max_reply_tokens: 2}
workload: {source: ./tone.flac, rate: 100}
"""
_TONE = Path(__file__).with_name("tone.flac")  # a quarter of a second of 440 Hz, in stereo at 44.1 kHz
_TITLE_BOX_PX = (0, 4, 120, 36)


def check_commands(user: User) -> None:
    """Between them, these load each library that the app imports only when it is needed."""
    expect(user.run(user.program, "--version").strip() == f"Edge Tuner {VERSION}", "it starts")
    _check_planning(user)
    _check_chart(user, _check_run(user))
    _check_pipeline(user)


def _check_planning(user: User) -> None:
    (project := user.home / "commented.edgetuner").write_text(_COMMENTED)
    project.chmod(0o666)  # The check may run as root, and the app as another user.
    plan = user.ask("plan", project, "--model", "qwen3-0.6b", "--save", project)
    expect(plan["fits"], "it plans a bundled model for a bundled device")
    saved = project.read_text()
    kept = saved.startswith("# For the kiosk.") and re.search(r"qwen3-0.6b +# small is enough", saved)
    expect(kept, "it saves a project with its comments", saved)
    user.ask("export", project, "-o", "engine.yaml")
    expect("max-num-seqs" in (user.home / "engine.yaml").read_text().replace("_", "-"), "it exports")
    user.ask("export", project, "--format", "ansible", "-o", "fleet")
    with zipfile.ZipFile(user.home / "fleet/roles/edge_tuner/files/edge-tuner.zip") as app:
        has_app = "edge_tuner/bundled/resources/ansible/playbook.yaml" in app.namelist()
    has_playbook = (user.home / "fleet/playbook.yaml").is_file()
    expect(has_app and has_playbook, "it exports a playbook, with its own build for the devices")


def _check_run(user: User) -> str:
    """Returns the run's folder."""
    (user.home / "prompts.txt").write_text(f"{_PROMPT}\n" * REQUESTS, encoding="cp1251")
    run = user.ask("run", user.write_project("simulated"), "--workload", "prompts.txt", "--out", "first")
    expect(run["simulated"] and run["requests"]["completed"] == REQUESTS, "a simulated run completes", run)
    sent = gzip.decompress((user.home / "first/workload.jsonl.gz").read_bytes()).decode()
    expect(_PROMPT in sent, "it reads prompts in cp1251", sent)
    return str(run["folder"])


def _check_chart(user: User, run_folder: str) -> None:
    user.ask("report", run_folder, "-o", "chart.png")
    with Image.open(user.home / "chart.png", formats=["PNG"]) as chart:
        shades = set(chart.convert("L").crop(_TITLE_BOX_PX).tobytes())
    expect(len(shades) > 1, "it draws a run's chart, with a title")  # which is blank without the font


def _check_pipeline(user: User) -> None:
    shutil.copy(_TONE, user.home)
    (user.home / "tone.txt").write_text("Turn on the light.")
    (project := user.home / "assistant.edgetuner").write_text(_PIPELINE)
    with transcriber("turn on the night") as (url, heard):
        run = user.ask("run", project, "--service", f"stt={url}", "--pipeline", "stt,llm,tts")
    expect(run["requests"]["completed"] == 1 and run["audio_s"], "a simulated pipeline answers a turn", run)
    expect((1, 16_000, 4_000) in heard, "it decodes a FLAC recording, and resamples it", heard)
    expect(run["services"]["stt"]["wer"] == 1 / 4, "it finds the word error rate", run)


def check_isolation(user: User) -> None:
    """Robots often have ROS's libraries on PYTHONPATH, and many users have their own in ~/.local."""
    folders = [user.home / f".local/lib/python3.{minor}/site-packages" for minor in range(10, 14)]
    for folder in folders:
        folder.mkdir(parents=True)
        (folder / "msgspec.py").write_text("raise ImportError('This is not the bundled msgspec.')\n")
    user = replace(user, variables=(*user.variables, f"PYTHONPATH={folders[0]}"))
    run = user.ask("run", user.write_project("simulated"))
    expect(run["requests"]["completed"] == REQUESTS, "the user's own Python libraries do not disturb it", run)
