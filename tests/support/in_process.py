"""Runs a command inside the test's own process, which saves the time that Python takes to load the app.

The command gets what a new process would have: its own arguments, streams and working folder, and no
state from an earlier command. Whatever it changes in this process is put back afterwards.
"""

import gc
import logging
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from functools import cache
from unittest import mock

from edge_tuner.__main__ import main

_HUB_LIBRARY = "huggingface_hub"
_CACHED_FUNCTION = type(cache(print))
# What these cache follows from the app's own code and bundled files alone, and so suits every command.
_KEEP_THEIR_CACHES = (
    "edge_tuner.machine.far.signatures",
    "edge_tuner.models.catalogue.entries",
    "edge_tuner.schema.project.tunables",
    "edge_tuner.storage.catalogue.files",
    "edge_tuner.storage.chips",
    "edge_tuner.storage.fingerprint",
    "edge_tuner.storage.profiles",
    "edge_tuner.workloads.text",
)


def run_in_process(arguments, *, cwd=None, input=""):
    """Returns what `subprocess.run` would, with both streams as text. It must run on the main thread."""
    with ExitStack() as stack:
        stdin, stdout, stderr = (stack.enter_context(tempfile.TemporaryFile()) for _ in range(3))
        stdin.write(input.encode())
        stdin.seek(0)
        with (
            _working_folder(cwd),
            _signal_handlers_restored(),
            _log_handlers_restored(),
            _collector_restored(),
            _empty_caches(),
            unloaded_hub_library(),
            mock.patch.dict(os.environ),
            mock.patch.object(tempfile, "tempdir", None),  # it remembers TMPDIR
            mock.patch.object(sys, "argv", ["edge-tuner", *arguments]),
            _redirected("stdin", 0, stdin),
            _redirected("stdout", 1, stdout),
            _redirected("stderr", 2, stderr),
        ):
            status = _exit_status_of_main()
        return subprocess.CompletedProcess(arguments, status, _text_of(stdout), _text_of(stderr))


def _exit_status_of_main():
    try:
        main()
    except SystemExit as ending:
        return ending.code or 0
    return 0


def _text_of(file):
    file.seek(0)
    return file.read().decode()


@contextmanager
def _redirected(name, descriptor, file):
    """Replaces the descriptor as well as Python's stream, because the command's children inherit it."""
    original = os.dup(descriptor)
    os.dup2(file.fileno(), descriptor)
    mode = "r" if name == "stdin" else "w"
    try:
        with (
            open(descriptor, mode, buffering=1, encoding="utf-8", closefd=False) as stream,
            mock.patch.object(sys, name, stream),
        ):
            yield
    finally:
        os.dup2(original, descriptor)
        os.close(original)


@contextmanager
def _working_folder(folder):
    original = os.getcwd()  # noqa: PTH109
    os.chdir(folder or original)
    try:
        yield
    finally:
        os.chdir(original)


@contextmanager
def _signal_handlers_restored():
    handlers = {number: signal.getsignal(number) for number in signal.valid_signals()}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            if signal.getsignal(number) != handler:
                signal.signal(number, handler)


@contextmanager
def _log_handlers_restored():
    """The command starts with none of pytest's handlers, so a stray warning reaches its standard error."""
    root = logging.getLogger()
    with mock.patch.object(root, "handlers", []):
        try:
            yield
        finally:
            for handler in root.handlers:
                handler.close()


@contextmanager
def _collector_restored():
    thresholds = gc.get_threshold()
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


@contextmanager
def _empty_caches():
    _clear_caches()
    try:
        yield
    finally:
        _clear_caches()


def _clear_caches():
    """Clears the functions of the app that `functools` caches. No command uses those of the window."""
    for name, module in _modules_of("edge_tuner").items():
        if not name.startswith("edge_tuner.gui"):
            for value in list(vars(module).values()):
                if type(value) is _CACHED_FUNCTION and value.__module__ not in _KEEP_THEIR_CACHES:
                    value.cache_clear()


@contextmanager
def unloaded_hub_library():
    """The Hub's library reads its variables once, as it loads. A command that needs it loads it afresh."""
    loaded = _modules_of(_HUB_LIBRARY)
    for name in loaded:
        del sys.modules[name]
    try:
        with mock.patch.object(logging.getLogger(_HUB_LIBRARY), "handlers", []):
            yield
    finally:
        for name in _modules_of(_HUB_LIBRARY):
            del sys.modules[name]
        sys.modules.update(loaded)


def _modules_of(package):
    modules = sys.modules.copy()
    inside = f"{package}."
    return {name: modules[name] for name in modules if name == package or name.startswith(inside)}
