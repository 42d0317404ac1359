"""Makes short waits as short as they are asked to be."""

import sys

if sys.platform == "win32":
    import asyncio
    import ctypes
    import time

    class _SharpLoop(asyncio.ProactorEventLoop):
        def __init__(self) -> None:
            super().__init__()
            self._clock_resolution = time.get_clock_info(
                "perf_counter"
            ).resolution  # how early a timer may fire

        def time(self) -> float:
            return time.perf_counter()

    def sharpen_timers() -> None:
        """Windows rounds each wait up to 15.6 ms, unless asked for better. Call it before a loop starts."""
        ctypes.windll.winmm.timeBeginPeriod(1)
        if sys.version_info < (3, 13):  # whose `monotonic`, and so asyncio's clock, still ticks that slowly

            class SharpPolicy(asyncio.WindowsProactorEventLoopPolicy):
                def new_event_loop(self) -> asyncio.AbstractEventLoop:
                    return _SharpLoop()

            asyncio.set_event_loop_policy(SharpPolicy())

else:

    def sharpen_timers() -> None:
        """They are sharp already."""
