from pathlib import Path

import pytest

from edge_tuner.results.stored import open_run
from tests.support.processes import cli_json, descendants, named

pytestmark = [pytest.mark.engines, pytest.mark.shares_cores, pytest.mark.timeout(300)]


@pytest.mark.usefixtures("faster_whisper", "piper")
def test_a_spoken_command_gets_a_spoken_answer(whisper, gguf, steady_voice):
    services = ("--service", f"stt={whisper}", "--service", f"llm={gguf}", "--service", f"tts={steady_voice}")
    one_turn = ("--workload", "voice-commands", "--requests", "1", "--set", "max_reply_tokens=24")
    result = cli_json("run", *services, "--pipeline", "stt,llm,tts", *one_turn, "--set", "max_cpus=1")
    engines = {name: own["engine"] for name, own in result["services"].items()}
    assert engines == {"stt": "faster-whisper", "llm": "llamacpp", "tts": "piper"}
    assert (result["simulated"], result["requests"]["completed"]) == (False, 1)
    assert result["wer"] < 0.5

    [turn] = open_run(Path(result["folder"])).records
    heard, reply, first_sentence, *_ = turn.steps
    assert heard.ended_s <= reply.sent_s < first_sentence.sent_s < turn.first_output_s
    assert first_sentence.text.split()[0] in reply.text
    assert first_sentence.audio_s > 0.2
    assert result["voice_to_voice_ms"]["p50"] == pytest.approx(turn.ttfb_ms, abs=0.001)
    assert not named(descendants(), "guardian.py")
