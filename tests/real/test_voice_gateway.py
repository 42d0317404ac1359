"""A voice assistant's three real engines, served from an exported folder."""

import pytest
from wyoming.tts import Synthesize, SynthesizeVoice

from tests.support.gateway import HELLO, export, serving
from tests.support.processes import cli_json
from tests.support.wyoming_client import audio_of, describe, exchange, transcribe

pytestmark = [pytest.mark.engines, pytest.mark.shares_cores, pytest.mark.timeout(300)]

SAID = "Turn on the kitchen lights."


@pytest.mark.usefixtures("faster_whisper", "piper")
def test_what_piper_says_whisper_hears_over_both_protocols(whisper, gguf, steady_voice, tmp_path):
    services = ("--service", f"stt={whisper}", "--service", f"llm={gguf}", "--service", f"tts={steady_voice}")
    settings = ("max_cpus=1", "stt.default_language=en", "requests=1", "max_reply_tokens=16")
    options = (word for setting in (*settings, "voice_to_voice_ms=120000") for word in ("--set", setting))
    folder = export(tmp_path / "d", *services, "--pipeline", "stt,llm,tts", *options)
    with serving(folder, "--wyoming-port", 0) as served:
        assert "simulated" not in "".join(served.said)
        client = served.client()
        mp3 = client.audio.speech.create(model="tts-1", voice="en_US-john-medium", input=SAID).content
        assert (
            client.audio.transcriptions.create(model="whisper-1", file=mp3).text.strip().capitalize() == SAID
        )
        assert client.chat.completions.create(model="llm", messages=HELLO, max_tokens=4).usage.total_tokens

        stt, tts = served.wyoming_url("stt"), served.wyoming_url("tts")
        [offered] = describe(tts).tts[0].voices
        assert (offered.name, offered.languages) == ("en_US-ljspeech-medium", ["en_US"])
        assert len(describe(stt).asr[0].models[0].languages) == 99
        events = exchange(tts, Synthesize(SAID, SynthesizeVoice(offered.name)), until="audio-stop")
        heard = transcribe(stt, audio_of(events), events[0].data["rate"], language="en")
        assert heard.data["text"].strip().capitalize() == SAID

        [device] = cli_json("verify", folder, "--endpoint", served.url)["devices"]
        assert (device["task"], device["requests"]["completed"], device["simulated"]) == (
            "pipeline",
            1,
            False,
        )
        assert device["wer"] < 0.5
