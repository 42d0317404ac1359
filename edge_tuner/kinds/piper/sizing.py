"""Piper's memory and work. Both follow the size of the voice, and the audio that one sentence makes."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from edge_tuner.kinds.wyoming.sizing import InTurnSizing
from edge_tuner.schema.plan.device import DeviceProfile
from edge_tuner.schema.plan.model import ModelProfile
from edge_tuner.schema.plan.plan import Footprint, Override, StagePlan
from edge_tuner.schema.project.project import Tuning
from edge_tuner.schema.units import MIB, format_bytes
from edge_tuner.sizing.class_rules import ClassResult
from edge_tuner.sizing.decisions import UNSET
from edge_tuner.sizing.sizing import Fitted, Runtime, Stages

_PROGRAM_BYTES = 88 * MIB
_BYTES_PER_SAMPLE = 1000  # of a sentence. ONNX Runtime never gives this memory back.
_SENTENCE_S = 5.5
_SENTENCE_WORDS = 20  # that take about that long to say
_CHARS_PER_S = 18
_USUAL_SAMPLE_RATE = 22_050
_LARGEST_MEDIUM_VOICE_BYTES = 90 * MIB  # A voice's settings need not name its quality.


class VoiceCosts(NamedTuple):
    """What a voice takes on one core of a 2 GHz x86 processor."""

    sentence_s: float
    rtf: float


def voice_costs(voice: ModelProfile) -> VoiceCosts:
    rtf = 0.98 if voice.file_bytes > _LARGEST_MEDIUM_VOICE_BYTES else 0.22
    return VoiceCosts(sentence_s=0.02, rtf=rtf * _sample_rate(voice) / _USUAL_SAMPLE_RATE)


def _sample_rate(voice: ModelProfile) -> int:
    return voice.sample_rate or _USUAL_SAMPLE_RATE


def _bytes_per_second(voice: ModelProfile) -> int:
    return _BYTES_PER_SAMPLE * _sample_rate(voice)


def _runtime_bytes(voice: ModelProfile, sentence_s: float) -> int:
    return _PROGRAM_BYTES + int(sentence_s * _bytes_per_second(voice))


class PiperSizing(InTurnSizing):
    label = "Piper"

    @property
    def dtype(self) -> str:
        return "float32"

    @classmethod
    def spares_gpu(cls, tuning: Tuning) -> bool:
        return True

    @classmethod
    def runtime(cls, device: DeviceProfile, model: ModelProfile, stage: StagePlan) -> Runtime:
        return Runtime(_runtime_bytes(model, _SENTENCE_S), 0, 0, "measured")

    def footprint(self, stages: Sequence[StagePlan]) -> Footprint:
        """A language model may write a long sentence at any time, though no run has met one yet."""
        usual = super().footprint(stages)
        if not (chars := self.inputs.longest_sentence_chars):
            return usual
        longest_bytes = _runtime_bytes(self.model, chars / _CHARS_PER_S)
        return replace(usual, runtime_bytes=max(usual.runtime_bytes, longest_bytes))

    def setting_overrides(self, base: ClassResult, fitted: Fitted, stages: Stages) -> Iterator[Override]:
        yield from super().setting_overrides(base, fitted, stages)
        if chars := self.inputs.longest_sentence_chars:
            reason = "The runtime has room for the longest that a pipeline sends."
            yield Override("Longest sentence", UNSET, f"{chars} chars", reason)
        elif self.runtime_basis(stages[0]) != "learned":
            per_word = format_bytes(int(_bytes_per_second(self.model) * _SENTENCE_S / _SENTENCE_WORDS))
            reason = f"The runtime is sized for this. Each further word takes about {per_word}."
            yield Override("Longest sentence", UNSET, f"{_SENTENCE_WORDS} words", reason)
