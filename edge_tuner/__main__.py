"""The entry point."""

import atexit
import gc
import os
import sys


def _provide_streams() -> None:
    """Makes sure that the standard streams exist and take any text.

    A program that is started from an icon on Windows has no streams, but libraries still write to them.
    """
    if sys.platform != "win32":
        # A socket would otherwise get the number of a closed stream, and uvloop aborts on closing that.
        while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
            pass
        os.close(descriptor)
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, "w", encoding="utf-8"))  # noqa: PTH123, SIM115
        elif sys.platform == "win32":  # where a pipe or a file would get a code page that loses letters
            getattr(sys, name).reconfigure(encoding="utf-8")


def _spare_the_collector() -> None:
    """Shortens the start and the exit, in both of which Python would walk the modules for garbage in vain."""
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)


def _start() -> None:
    """Loads only what was asked for. The two internal programs must start fast and stay small."""
    from edge_tuner.machine.ssh import ASKPASS_VARIABLE

    if ASKPASS_VARIABLE in os.environ:  # ssh on Windows has a question
        from edge_tuner.machine.ssh import askpass

        askpass.main()
    elif sys.argv[1:2] == ["_link"]:
        from edge_tuner.worker import far_entry

        far_entry.main(sys.argv[2:])
    else:
        from edge_tuner.cli.main import dispatch

        dispatch()


def main() -> None:
    _provide_streams()
    _spare_the_collector()
    try:
        _start()  # Its imports come this late so that an early Ctrl-C shows no traceback.
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
