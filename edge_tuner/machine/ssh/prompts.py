"""What ssh asks of the user while it logs in."""

import getpass
import re
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

PromptKind = Literal["password", "passphrase", "host_key", "confirm", "code", "notice"]

REFUSED = "That was not accepted. Try again."

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
# ssh puts (USER@HOST) before a question of the server's, so that a server cannot pose as ssh.
_FROM_THE_SERVER = re.compile(r"\(\S+@\S+\) ")


@dataclass(frozen=True)
class Prompt:
    """One question of ssh's. A `notice`, such as to touch a security key, needs no answer."""

    kind: PromptKind
    text: str  # in ssh's own words, as plain text
    host: str  # the device that is being connected to. The text may name a jump host instead
    withdrawn: threading.Event = field(default_factory=threading.Event)  # set when ssh waits no longer
    is_repeated: bool = False  # because the last answer was refused

    @property
    def yes_or_no(self) -> bool:
        return self.kind in ("host_key", "confirm")

    @property
    def secret(self) -> bool:
        return self.kind in ("password", "passphrase", "code")


# Called on the thread that connects. It returns the answer, "yes" to agree, or None to give up connecting.
OnPrompt = Callable[[Prompt], str | None]


def plain(text: str) -> str:
    """Returns text from another machine without the characters that would steer a terminal."""
    return _CONTROL_CHARACTERS.sub("", text).strip()


def prompt_of(text: str, hint: str, host: str) -> Prompt:
    """`hint` is what ssh set SSH_ASKPASS_PROMPT to."""
    return Prompt(_kind_of(text, hint), plain(text), host)


def _kind_of(text: str, hint: str) -> PromptKind:
    if hint == "none":
        return "notice"
    if hint == "confirm":
        return "confirm"
    if not _FROM_THE_SERVER.match(text):
        if "continue connecting (yes/no" in text or text.startswith("Please type 'yes'"):
            return "host_key"
        if "(yes/no" in text:
            return "confirm"
        if text.startswith("Enter passphrase"):
            return "passphrase"
    return "password" if "password" in text.lower() and "one-time" not in text.lower() else "code"


def terminal_prompter() -> OnPrompt | None:
    """Returns how a command asks its user, or None where there is no terminal to ask on."""
    return _ask_on_terminal if sys.stdin and sys.stdin.isatty() else None


def _ask_on_terminal(prompt: Prompt) -> str | None:
    if prompt.kind == "notice":
        print(prompt.text, file=sys.stderr)
        return None
    if prompt.is_repeated:
        print(REFUSED, file=sys.stderr)
    try:
        if prompt.secret:
            return getpass.getpass(f"{prompt.text} ")
        print(prompt.text, end=" ", file=sys.stderr, flush=True)
        return input().strip()
    except EOFError:
        return None
