"""What the playground keeps of a reply, and says about it."""

from typing import NamedTuple

from edge_tuner.results.wording import format_rtf
from edge_tuner.schema.run.records import RequestRecord
from edge_tuner.schema.units import count_of, format_ms
from edge_tuner.schema.worker_messages import Replied
from edge_tuner.tasks.task import Task

_THINKING = "<think>"
_THOUGHT = "</think>"


class Exchange(NamedTuple):
    """One turn of a chat, as the model is reminded of it."""

    said: str
    answer: str


def thoughts_and_answer(text: str) -> tuple[str, str]:
    """Parts a reply. Some chat templates open the reasoning themselves, so only its end need be marked."""
    thoughts, end, answer = text.partition(_THOUGHT)
    if end or text.lstrip().startswith(_THINKING):
        return thoughts.strip().removeprefix(_THINKING).strip(), answer.strip()
    return "", text.strip()


def exchange_of(said: str, replied: Replied | None) -> Exchange | None:
    """Returns what later turns are told of a reply. One that was stopped counts, as far as it had come."""
    if not replied or replied.record.state not in ("completed", "cancelled"):
        return None
    _, answer = thoughts_and_answer(replied.text)
    return Exchange(said, answer) if answer else None


def reply_facts(record: RequestRecord, task: Task) -> list[str]:
    """Returns how a reply was served, as far as that is known yet."""
    facts = [] if record.ttfb_ms is None else [f"{task.first_output} {format_ms(record.ttfb_ms)}"]
    if record.audio_s:
        facts += [f"{record.audio_s:.1f} s of speech", f"RTF {format_rtf(record.rtf)}"]
    elif task.counts_tokens:
        if record.tpot_ms:
            facts.append(f"{1000 / record.tpot_ms:,.1f} tok/s")
        if record.output_tokens:
            facts.append(count_of(record.output_tokens, "token"))
    if record.engine is not None:
        facts.append(f"engine {record.engine}")
    if record.state != "completed":
        facts.append("stopped" if record.state == "cancelled" else record.state)
    return facts


def used_tokens(replied: Replied) -> int | None:
    """Returns how much of the context the chat fills with this reply, if the engine has counted that."""
    record = replied.record
    return record.engine_input_tokens and record.engine_input_tokens + record.output_tokens


def why_cut_short(replied: Replied, longest_tokens: int) -> str:
    """Returns a sentence for a reply that met a limit, and nothing for one that the model ended itself."""
    record = replied.record
    if record.prompt_cut:
        return "The engine cut the prompt, which was longer than its context."
    if record.state != "completed":
        return ""
    if record.output_tokens >= longest_tokens:
        return f"Cut off at {count_of(longest_tokens, 'token')}. Raise Longest reply for more."
    if replied.context_tokens and (used_tokens(replied) or 0) >= replied.context_tokens:
        return "Cut off, since the context is full."
    return ""


def outgrown_context(left_out: int, context_tokens: int | None = None) -> str:
    """Returns the sentence for a turn whose chat no longer fitted, and nothing for any other."""
    if not left_out:
        return ""
    size = f" of {context_tokens:,} tokens" if context_tokens else ""
    first = "the first exchange" if left_out == 1 else f"the first {left_out:,} exchanges"
    return f"The chat has outgrown the context{size}, so the model no longer sees {first}."
