"""`edge-tuner quality` on transcribers, with a stand-in that mishears if its encoder has only one layer."""

import sys

import pytest

from edge_tuner.app.models.quality.lookup import read_known_quality
from edge_tuner.machine.local import LOCAL
from edge_tuner.quality.wording import quality_cell
from tests.support.audio import write_recordings
from tests.support.processes import cli, cli_json
from tests.support.speech_models import whisper_tensors, write_whisper
from tests.support.ssh import CHECKOUT

SAID = "turn on the lights"
LISTENER = f"""#!{sys.executable}
import sys
from itertools import pairwise

given = dict(pairwise(sys.argv))
if "--version" in sys.argv or "--help" in sys.argv or given.get("--device") == "cuda":
    sys.exit()
sys.path.append({str(CHECKOUT)!r})
from tests.support.wyoming_server import WyomingServer

port = int(given["--uri"].rpartition(":")[2])
WyomingServer.server_bind = lambda server: server.socket.bind(("127.0.0.1", port))
server = WyomingServer(transcribes=True)
is_deaf = open(given["--model"] + "/model.bin", "rb").read().count(b"encoder/layer_1") == 0
server.transcript = "turn off the lights" if is_deaf else {SAID!r}
server.serve_forever()
"""


@pytest.fixture
def models(tmp_path, monkeypatch):
    (program := tmp_path / "wyoming-faster-whisper").write_text(LISTENER)
    program.chmod(0o755)
    monkeypatch.setenv("EDGE_TUNER_FASTER_WHISPER", str(program))
    small = write_whisper(tmp_path / "small", whisper_tensors(encoder_layers=1), encoder_layers=1)
    return small, write_whisper(tmp_path / "large")


def test_a_transcriber_is_set_against_another_on_the_same_recordings(models, tmp_path):
    small, large = models
    recordings = write_recordings(tmp_path / "said", *[SAID] * 4, None)
    printed = cli_json("quality", small, "--reference", large, "--workload", recordings)
    (model,) = printed["models"]
    assert (model["wer"], model["scored"], model["kl_divergence"]) == (0.25, 16, None)
    assert model["interval"][0] < 0.25 < model["interval"][1]
    assert 0 < model["wer_change_interval"][0] < 0.25 < model["wer_change_interval"][1]
    assert printed["reference"]["wer"] == 0

    profiles = [LOCAL.models.find(str(folder)).model for folder in models]
    known = read_known_quality(LOCAL, profiles)
    assert [quality_cell(known.of(profile)) for profile in profiles] == ["25.0% WER", "0.0% WER"]


def test_recordings_need_transcripts_and_a_text_will_not_do(models, tmp_path):
    recordings = write_recordings(tmp_path / "said", SAID, None, None)
    assert "too few recordings" in cli("quality", models[0], "--workload", recordings, status=2).stderr
    told = cli("quality", models[0], "--text", recordings / "0.txt", status=2).stderr
    assert "is not a folder of recordings" in told
