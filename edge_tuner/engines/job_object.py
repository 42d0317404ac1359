"""Windows' way to end a process tree: a Job Object, which kills its members when its handle closes."""

import ctypes
import struct
import sys
from collections.abc import Callable

_EXTENDED_LIMITS = 9
_KILL_ON_CLOSE = 0x2000
_NO_ERROR_DIALOGS = 0x0001 | 0x0002
_SET_QUOTA_AND_TERMINATE = 0x0100 | 0x0001
# JOBOBJECT_EXTENDED_LIMIT_INFORMATION: two times, the flags, and limits that are left unset.
_LIMITS = "qqI NNINII 6Q 4N"

if sys.platform == "win32":

    def bind_descendants() -> None:
        """Whatever this process starts from now on ends with it, however it ends."""
        kernel = _kernel()
        kernel.SetErrorMode(_NO_ERROR_DIALOGS)  # inherited: a crashed engine must exit, not await a click
        _new_job(kernel, ctypes.c_void_p(kernel.GetCurrentProcess()))

    def bind_process(pid: int) -> Callable[[], object]:
        """A child and all that it starts end with this process, or when the returned function is called."""
        kernel = _kernel()
        process = ctypes.c_void_p(kernel.OpenProcess(_SET_QUOTA_AND_TERMINATE, False, pid))
        try:
            job = _new_job(kernel, process)
        except OSError:  # It has already ended.
            return lambda: None
        finally:
            kernel.CloseHandle(process)
        return lambda: kernel.CloseHandle(job)

    def _kernel() -> ctypes.WinDLL:
        kernel = ctypes.WinDLL("kernel32", use_last_error=True)
        for returns_a_handle in (kernel.CreateJobObjectW, kernel.GetCurrentProcess, kernel.OpenProcess):
            returns_a_handle.restype = ctypes.c_void_p
        return kernel

    def _new_job(kernel: ctypes.WinDLL, member: ctypes.c_void_p) -> ctypes.c_void_p:
        job = ctypes.c_void_p(kernel.CreateJobObjectW(None, None))
        limits = struct.pack("qqI", 0, 0, _KILL_ON_CLOSE).ljust(struct.calcsize(_LIMITS), b"\0")
        if not (
            job
            and kernel.SetInformationJobObject(job, _EXTENDED_LIMITS, limits, len(limits))
            and kernel.AssignProcessToJobObject(job, member)
        ):
            raise ctypes.WinError(ctypes.get_last_error())
        return job
