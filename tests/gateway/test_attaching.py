"""`serve --attach`: the gateway in front of a deployment's engines, which another tool starts."""

import json

import pytest

from edge_tuner.deploy.digest import identity_of
from edge_tuner.deploy.folder import read_deployment
from tests.support.gateway import HELLO, export, serving
from tests.support.processes import cli, wait_for
from tests.support.services import CHAT_GGUF, VOICE

ON_A_PI = ("--device", "raspberry-pi-5")


def test_it_waits_for_a_late_engine_and_reports_what_that_serves_now(tmp_path, server):
    folder = export(tmp_path / "d", *ON_A_PI, "--model", CHAT_GGUF, "--set", "max_num_seqs=1")
    planned = read_deployment(folder).services[""].plan.model
    listings = [[], [], [{"id": planned.file}]]  # It lists nothing while it loads.
    handle = server.handle

    def load_slowly(handler):
        if listings and handler.path == "/v1/models":
            server.models = listings.pop(0)
        return handle(handler)

    server.handle = load_slowly
    with serving(folder, "--attach", server.url) as served:
        assert server.untimed_bodies, "the engine was not warmed up"
        assert [model.id for model in served.client().models.list()] == [planned.hub_id]
        assert (
            served.ask("/v1/chat/completions", {"messages": HELLO, "max_tokens": 2, "stream": True}).status
            == 200
        )

        def report():
            return json.loads(served.ask("/serving").text)

        assert report()["deployment"]["digest"] == identity_of(read_deployment(folder)).digest
        assert report()["services"][0]["model"]["id"] == planned.file
        assert report()["device"]["hardware"] == ""
        server.models = [{"id": "another.gguf"}]
        wait_for(lambda: report()["services"][0]["model"]["id"] == "another.gguf")


@pytest.mark.parametrize(
    ("attachments", "message"),
    [
        (["http://127.0.0.1:1"], "as in --attach llm=URL"),
        (["lln=http://127.0.0.1:1"], "no service 'lln'"),
        (["llm=http://127.0.0.1:1"], "tts: It has 1 engine, and --attach names 0"),
        (["llm=http://127.0.0.1:1", "tts=http://127.0.0.1:2"], "begins with tcp://"),
        (["llm=nowhere"], "is not an engine's URL"),
    ],
)
def test_every_engine_must_be_named_rightly(tmp_path, attachments, message):
    folder = export(tmp_path, *ON_A_PI, "--service", f"llm={CHAT_GGUF}", "--service", f"tts={VOICE}")
    options = [f"--attach={attachment}" for attachment in attachments]
    assert message in cli("serve", folder, "--port", 0, *options, status=2).stderr
