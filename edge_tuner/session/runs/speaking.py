"""Has a voice speak a transcriber's texts before a run, unless the user's cache has them already."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from edge_tuner.protocols.protocol import EngineClient
from edge_tuner.schema.child_messages import OnProgress, Progress
from edge_tuner.schema.errors import BadInputError, EdgeTunerError
from edge_tuner.schema.run.audio import MOST_RECORDED_S, SPOKEN_TOKEN_S, Recording
from edge_tuner.schema.run.workload import Workload, estimate_tokens
from edge_tuner.schema.units import format_seconds
from edge_tuner.schema.worker_messages import Event, SessionOrder, StartRun
from edge_tuner.session.engines.sessions import Sessions
from edge_tuner.session.observer import Unobserved
from edge_tuner.tasks.reply import ReplyContent, Watch
from edge_tuner.tasks.speak import SpeakRequest, ordered_voice
from edge_tuner.workloads.recordings.decoding import samples_of_wav
from edge_tuner.workloads.recordings.listening import unspoken_texts, with_recordings
from edge_tuner.workloads.recordings.spoken import cached_speech, keep_speech

_STALL_S = 120
_NO_VOICE = (
    "The workload's sentences must be spoken once before they can be transcribed, and no voice is installed. "
    "Install Piper, with `edge-tuner setup piper` or on the Device page, "
    "or use a folder of your own recordings as the workload."
)


async def with_speech(
    workload: Workload, order: StartRun, sessions: Sessions, on_progress: OnProgress
) -> Workload:
    """Returns a transcriber's workload with a recording for every request.

    The order's speaker is started only if a text has never been spoken on this machine.
    """
    texts = unspoken_texts(workload)
    if not texts:
        return workload
    if sum(map(estimate_tokens, texts)) * SPOKEN_TOKEN_S > MOST_RECORDED_S:
        raise BadInputError(
            f"These {len(texts):,} texts would be more than {format_seconds(MOST_RECORDED_S)} of speech, "
            "which is the limit. Take fewer with max_requests."
        )
    cached = await asyncio.to_thread(lambda: list(map(cached_speech, texts)))
    recordings = {recording.text: recording for recording in cached if recording}
    if missing := [text for text in texts if text not in recordings]:
        if not order.speaker:
            raise EdgeTunerError(_NO_VOICE)
        voice = ordered_voice(order.speaker)
        async with _speaking(order.speaker, order, sessions, on_progress) as client:
            for number, text in enumerate(missing, 1):
                on_progress(Progress(f"speaking sentence {number:,} of {len(missing):,}"))
                recordings[text] = await spoken_by(client, SpeakRequest(text, voice))
                await asyncio.to_thread(keep_speech, recordings[text])
    return await asyncio.to_thread(with_recordings, workload, recordings)


@asynccontextmanager
async def _speaking(
    speaker: SessionOrder, order: StartRun, sessions: Sessions, on_progress: OnProgress
) -> AsyncIterator[EngineClient]:
    """One of the run's own services stays up for the run. Any other speaker is stopped again."""
    if speaker in order.sessions:
        await sessions.ensure(order.sessions)
        yield sessions[speaker.service].engines[0].client
        return
    on_progress(Progress("starting a voice"))
    session = sessions.aside(_ProgressOnly(on_progress))
    try:
        await session.ensure(speaker)
    except EdgeTunerError as error:
        raise EdgeTunerError(
            f"The voice that was to speak the workload's sentences failed. {error}"
        ) from None
    try:
        yield session.engines[0].client
    finally:
        await session.stop()


async def spoken_by(client: EngineClient, request: SpeakRequest) -> Recording:
    contents: list[ReplyContent] = []
    reply = await client.send(request, Watch(time.monotonic, _STALL_S, show=contents.append))
    if reply.error:
        raise EdgeTunerError(f"The voice could not say {request.text!r}. {reply.error}")
    audio = contents[-1].as_wav()
    samples = await asyncio.to_thread(samples_of_wav, audio, f"The voice's audio of {request.text!r}")
    return Recording(samples, request.text)


class _ProgressOnly(Unobserved):
    """Observes an engine that is no part of the run. It passes on only the download of its voice."""

    def __init__(self, on_progress: OnProgress) -> None:
        self._on_progress = on_progress

    def announce(self, event: Event) -> None:
        if isinstance(event, Progress):
            self._on_progress(event)
