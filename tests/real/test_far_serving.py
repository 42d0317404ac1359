"""A voice assistant's three real engines, served on a device behind a real sshd, and used from here."""

import signal

import pytest
from wyoming.tts import Synthesize

from tests.support.gateway import HELLO, serving
from tests.support.processes import cli, named, wait_for
from tests.support.wyoming_client import audio_of, exchange, transcribe

pytestmark = [pytest.mark.engines, pytest.mark.shares_cores, pytest.mark.timeout(300)]

SAID = "The weather is warm and sunny today."


def test_the_openai_client_and_wyoming_reach_the_devices_engines_through_the_forward(
    sshd, engines, whisper, gguf, steady_voice, tmp_path
):
    sshd.environment.update(
        EDGE_TUNER_LLAMACPP=engines / "llama.cpp/bin/llama-server",
        EDGE_TUNER_PIPER=engines / "piper/bin/wyoming-piper",
        EDGE_TUNER_FASTER_WHISPER=engines / "faster-whisper/bin/wyoming-faster-whisper",
    )
    services = ("--service", f"stt={whisper}", "--service", f"llm={gguf}", "--service", f"tts={steady_voice}")
    settings = ("--set", "max_cpus=1", "--set", "stt.default_language=en")
    cli("plan", "--device", sshd.address, *services, *settings, "--save", project := tmp_path / "p.yaml")
    with serving(project, "--wyoming-port", 0) as served:
        assert named(sshd.processes(), "llama-server")
        client = served.client()
        mp3 = client.audio.speech.create(model="tts-1", voice="alloy", input=SAID).content
        assert client.audio.speech.create(model="tts-1", voice="alloy", input=SAID).content == mp3
        assert client.audio.transcriptions.create(model="whisper-1", file=mp3).text.strip() == SAID
        pieces = client.chat.completions.create(model="llm", messages=HELLO, max_tokens=8, stream=True)
        assert "".join(piece.choices[0].delta.content or "" for piece in pieces if piece.choices)
        events = exchange(served.wyoming_url("tts"), Synthesize(SAID), until="audio-stop")
        heard = transcribe(served.wyoming_url("stt"), audio_of(events), events[0].data["rate"], language="en")
        assert heard.data["text"].strip() == SAID
        served.open_clients.close()
        served.process.send_signal(signal.SIGINT)
        assert served.process.wait(60) == 0, served.said
    wait_for(lambda: not named(sshd.processes(), "guardian.py"))
