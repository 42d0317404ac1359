"""The voice assistant guide's saved target and its script, on simulated engines."""

import re
import shlex
from pathlib import Path

from edge_tuner.storage.projects import read_project
from tests.support.gateway import serving
from tests.support.processes import cli

GUIDE = (Path(__file__).resolve().parents[2] / "docs/voice-assistant.md").read_text(encoding="utf-8")


def guide_commands(name):
    lines = re.findall(rf"^edge-tuner ({name} .*)", GUIDE.replace("\\\n", ""), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


def test_the_guide_leads_to_a_spoken_answer_with_the_prompt_that_runs_use(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for words in (*guide_commands("plan"), *guide_commands("export")):
        cli(*words, "--engine", "simulated")
    project = read_project(tmp_path / "assistant.edgetuner")
    script = re.search(r"```python\n(.*?)```", GUIDE, re.DOTALL)[1]
    names = {}
    with serving(tmp_path / "assistant") as served:
        exec(script.replace("http://127.0.0.1:8000/v1", served.url), names)
        names["client"].close()

    assert project.targets.voice_to_voice_ms == 2000
    assert names["prompt"] == project.assistant.system_prompt
    assert f"max_tokens={project.assistant.max_reply_tokens})" in script
    assert (tmp_path / "answer.mp3").stat().st_size > 0
