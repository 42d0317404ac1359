"""Asks Linux for short turns on a core, which then come sooner. It gives no larger share of the core."""

import ctypes
import os
import platform
import struct
import sys

_SCHED_SETATTR = {"x86_64": 314, "aarch64": 274}  # glibc has a function for it only since 2.41
_RESET_ON_FORK = 1  # so that engines keep the usual turns
_SLICE_NS = 300_000


def take_short_turns() -> None:
    """For the calling thread. Kernels before 6.12 ignore it, as other systems do."""
    number = _SCHED_SETATTR.get(platform.machine())
    if sys.platform == "linux" and number and os.sched_getscheduler(0) == os.SCHED_OTHER:
        layout, nice = struct.Struct("=IIQiIQQQ"), os.getpriority(os.PRIO_PROCESS, 0)
        attributes = layout.pack(layout.size, os.SCHED_OTHER, _RESET_ON_FORK, nice, 0, _SLICE_NS, 0, 0)
        ctypes.CDLL(None).syscall(ctypes.c_long(number), ctypes.c_long(0), attributes, ctypes.c_long(0))
