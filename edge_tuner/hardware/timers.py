"""Makes short waits as short as they are asked to be."""

import sys


def sharpen_timers() -> None:
    """Windows rounds each wait up to 15.6 ms, unless the process asks for better."""
    if sys.platform == "win32":
        import ctypes

        ctypes.windll.winmm.timeBeginPeriod(1)
