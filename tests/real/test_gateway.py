"""A deployment of each real engine: exported, moved, started offline by a stranger, and used with a key."""

import json
import os
import re
import shlex
import shutil
import tempfile
from contextlib import closing
from itertools import pairwise
from pathlib import Path
from urllib.request import urlopen

import openai
import pytest

from edge_tuner.kinds.table import ATTACHED_PROTOCOL
from edge_tuner.protocols.openai.readings import parse_readings
from tests.support.gateway import HELLO, export, serving
from tests.support.processes import cli, descendants, named, wait_for

pytestmark = [pytest.mark.engines, pytest.mark.shares_cores, pytest.mark.timeout(900)]

NOBODY = 65534
ONE_CORE = "--set", "max_cpus=1"


@pytest.fixture
def target():
    """A folder that any user can enter."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        yield Path(folder)


def as_stranger(target):
    """With an empty home and no network. Root also becomes another user, who may only read the programs."""
    (home := target / "home").mkdir()
    places = {
        name: str(home) for name in ("HOME", "EDGE_TUNER_HOME", "HF_HOME", "HF_HUB_CACHE", "XDG_CACHE_HOME")
    }
    how = {
        "env": os.environ | places | {"HF_HUB_OFFLINE": "1", "USER": "nobody", "LOGNAME": "nobody"},
        "cwd": home,
    }
    if os.geteuid() == 0:
        os.chown(home, NOBODY, NOBODY)
        # The programs are installed under root's own home, which that user could not enter.
        reading = "--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"
        for variable in ("EDGE_TUNER_VLLM", "EDGE_TUNER_LLAMACPP"):
            (target / variable).write_text(f'#!/bin/sh\nexec {shlex.quote(os.environ[variable])} "$@"\n')
            (target / variable).chmod(0o755)
            how["env"][variable] = str(target / variable)
        how["before"] = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", *reading]
    return how


@pytest.mark.filterwarnings("ignore:deprecated")  # by OpenAI, of its completions route
@pytest.mark.parametrize("engine", [pytest.param("vllm", marks=pytest.mark.thorough), "llamacpp"])
def test_a_deployment_serves_the_official_client_and_cancels_what_a_client_leaves(
    engines, two_process_vllm, tmp_path, target, engine
):
    model = ("--model", engines / "smollm2-q8_0.gguf") if engine == "llamacpp" else ()
    made = export(tmp_path / "d", "--engine", engine, *model, "--set", "max_inflight=1", *ONE_CORE)
    folder = Path(shutil.move(made, target / "moved"))
    assert "sudo install" in cli("serve", folder, "--prepare").stdout
    assert all(path.stat().st_mode & 0o004 for path in folder.rglob("*"))
    (target / "key").write_text("sesame\n")
    with serving(folder, "--api-key-file", target / "key", key="sesame", **as_stranger(target)) as served:
        with served.client() as client:
            (listed,) = client.models.list()
            asked = {"model": listed.id, "max_tokens": 12, "temperature": 0}
            question = [{"role": "user", "content": "What is the capital of France?"}]
            whole = client.chat.completions.create(messages=question, **asked)
            chunks = list(client.chat.completions.create(messages=question, stream=True, **asked))
            assert "Paris" in whole.choices[0].message.content
            assert "Paris" in "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
            assert {whole.model, *(chunk.model for chunk in chunks)} == {listed.id}
            assert client.completions.create(prompt="One, two,", **asked).choices[0].text
            assert list(client.completions.create(prompt="One, two,", stream=True, **asked))
            with pytest.raises(openai.AuthenticationError):
                client.with_options(api_key="wrong").models.list()
        counts = [
            json.loads(served.ask("/tokenize", body).text)["count"]
            for body in ({"prompt": "Hello there"}, {"messages": HELLO})
        ]
        assert 2 == counts[0] < counts[1]

        server = named(descendants(served.process.pid), "--port")[0]
        assert os.geteuid() != 0 or server.uids().real == NOBODY

        def running():
            with urlopen(f"http://127.0.0.1:{dict(pairwise(server.cmdline()))['--port']}/metrics") as page:
                return parse_readings(page.read(), ATTACHED_PROTOCOL.metrics).running

        with closing(served.chat(1900, ignore_eos=True)) as streaming:
            answer = streaming.getresponse()
            with closing(served.chat()):
                wait_for(lambda: served.snapshot()["queue"]["depth"] == 1 and running() == 1)
            wait_for(lambda: served.snapshot()["queue"]["depth"] == 0)
            answer.close()
        wait_for(lambda: running() == 0, timeout_s=10)  # the whole reply would take most of a minute
        assert served.snapshot()["requests"] == {
            "total": 6,
            "completed": 4,
            "failed": 0,
            "rejected": 0,
            "cancelled": 2,
        }


def test_llamacpp_is_passed_responses_and_messages_and_says_why_it_gives_no_embeddings(engines, tmp_path):
    folder = export(
        tmp_path / "d", "--engine", "llamacpp", "--model", engines / "smollm2-q8_0.gguf", *ONE_CORE
    )
    question = "What is the capital of France?"
    with serving(folder) as served, served.client() as client:
        asked = {"model": "any", "input": question, "max_output_tokens": 12, "temperature": 0}
        assert "Paris" in client.responses.create(**asked).output_text
        message = {"messages": [{"role": "user", "content": question}], "max_tokens": 12, "temperature": 0}
        prompt_tokens = json.loads(served.ask("/tokenize", {"messages": message["messages"]}).text)["count"]
        for route, body in (("/v1/responses", asked), ("/v1/messages", message)):
            for stream in (False, True):
                reply = served.ask(route, body | {"stream": stream}).text
                assert ("Paris" in reply, str(engines) in reply) == (True, False)
                output_tokens = int(re.findall(r'"output_tokens":(\d+)', reply)[-1])
                record = served.snapshot()["recent"][-1]
                assert record["state"] == "completed"
                assert (record["input_tokens"], record["output_tokens"]) == (prompt_tokens, output_tokens)
        refused = served.ask("/v1/embeddings", {"input": question})
        assert (refused.status, "--embeddings" in refused.text) == (501, True)
