"""Windows' way to end a process tree: a Job Object, which kills its members when its handle closes."""

import ctypes
import struct
import sys

_EXTENDED_LIMITS = 9
_KILL_ON_CLOSE = 0x2000
_NO_ERROR_DIALOGS = 0x0001 | 0x0002
# JOBOBJECT_EXTENDED_LIMIT_INFORMATION: two times, the flags, and limits that are left unset.
_LIMITS = "qqI NNINII 6Q 4N"

if sys.platform == "win32":

    def bind_descendants() -> None:
        """Whatever this process starts from now on ends with it, however it ends."""
        kernel = ctypes.WinDLL("kernel32", use_last_error=True)
        kernel.CreateJobObjectW.restype = kernel.GetCurrentProcess.restype = ctypes.c_void_p
        kernel.SetErrorMode(_NO_ERROR_DIALOGS)  # inherited: a crashed engine must exit, not await a click
        job = ctypes.c_void_p(kernel.CreateJobObjectW(None, None))
        limits = struct.pack("qqI", 0, 0, _KILL_ON_CLOSE).ljust(struct.calcsize(_LIMITS), b"\0")
        if not (
            job
            and kernel.SetInformationJobObject(job, _EXTENDED_LIMITS, limits, len(limits))
            and kernel.AssignProcessToJobObject(job, ctypes.c_void_p(kernel.GetCurrentProcess()))
        ):
            raise ctypes.WinError(ctypes.get_last_error())
