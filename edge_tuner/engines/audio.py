"""Reads a streamed speech reply: raw 24 kHz mono 16-bit audio, as Qwen3-TTS gives it."""

from edge_tuner.engines.stream import Reply

_FRAME_BYTES = 24_000 * 2 * 80 // 1000  # the 80 ms that one of the talker's tokens stands for


class AudioReader:
    def __init__(self) -> None:
        self.reply = Reply()
        self._audio_bytes = 0

    def feed(self, piece: bytes, now: float) -> None:
        self._audio_bytes += len(piece)
        self.reply.note_output(now)

    def close(self, now: float) -> Reply:
        self.reply.output_tokens = -(-self._audio_bytes // _FRAME_BYTES)
        if not self._audio_bytes:
            self.reply.error = "The reply had no audio."
        return self.reply
