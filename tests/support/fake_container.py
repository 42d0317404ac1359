"""Runs a program as the stand-in for Docker's container: in a mount namespace with a root of its own.

Usage: fake_container.py JSON PROGRAM [ARGUMENT...]

The root holds the system's programs and this Python, which stand for the image, and what was mounted.
No other file of the host can be opened from inside.
With `user`, which needs root, the program is that user's.
"""

import ctypes
import json
import os
import sys
from importlib.util import find_spec
from pathlib import Path

_NEW_MOUNTS = 0x20000
_NEW_USERS = 0x10000000
_READ_ONLY = 0x1
_REMOUNT = 0x20
_BIND = 0x1000
_RECURSIVE = 0x4000
_PRIVATE = 0x40000
_LOCKED_FLAGS = 0x2 | 0x4 | 0x8  # nosuid, nodev and noexec, which a user's namespace may not clear
_SYSTEM = "/usr /bin /sbin /lib /lib64 /dev /proc /sys /etc/ld.so.cache /etc/passwd /etc/hosts"

_libc = ctypes.CDLL(None, use_errno=True)


def _checked(result, what):
    if result:
        raise OSError(ctypes.get_errno(), f"{os.strerror(ctypes.get_errno())}: {what}")


def _mount(source, target, flags, kind=None):
    _checked(_libc.mount(os.fsencode(source), os.fsencode(target), kind, ctypes.c_ulong(flags), None), target)


def _enter_namespace():
    user, group = os.getuid(), os.getgid()
    _checked(_libc.unshare(_NEW_MOUNTS | (_NEW_USERS if user else 0)), "unshare")
    if user:
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"0 {user} 1")
        Path("/proc/self/gid_map").write_text(f"0 {group} 1")
    _mount("none", "/", _RECURSIVE | _PRIVATE)


def _bind(root, source, target, *, read_only):
    """Like Docker, it follows a link in the source, and makes a mount point that is missing."""
    point = root / target.lstrip("/")
    if not point.exists():
        point.parent.mkdir(parents=True, exist_ok=True)
        point.mkdir() if Path(source).is_dir() else point.touch()
    _mount(source, point, _BIND | _RECURSIVE)
    if read_only:
        _mount("none", point, _BIND | _REMOUNT | _READ_ONLY | (os.statvfs(source).f_flag & _LOCKED_FLAGS))


def _image_paths(more):
    """Returns the outermost of the paths that stand for the image."""
    python = [sys.prefix, sys.base_prefix, *sys.path[1:], Path(find_spec("edge_tuner").origin).parents[1]]
    wanted = {Path(path) for path in (*_SYSTEM.split(), *python, *more) if path and Path(path).exists()}
    wanted |= {path.resolve() for path in wanted}
    return sorted(path for path in wanted if wanted.isdisjoint(path.parents))


def main(described, command):
    root = Path(described["root"])
    _enter_namespace()
    _mount("tmpfs", root, 0, b"tmpfs")
    for folder in ("tmp", "root"):
        (root / folder).mkdir()
    (root / "tmp").chmod(0o1777)
    root.chmod(0o755)
    for path in _image_paths([command[0], *described["image_folders"]]):
        _bind(root, path, str(path), read_only=path.name not in ("dev", "proc", "sys"))
    for mount in sorted(described["mounts"], key=lambda mount: mount["target"].count("/")):
        _bind(root, mount["source"], mount["target"], read_only="readonly" in mount)
    if described.get("read_only"):
        _mount("none", root, _BIND | _REMOUNT | _READ_ONLY)
    os.chroot(root)
    os.chdir(described["workdir"])
    if user := described.get("user"):
        os.setgroups([])
        os.setgid(user[1])
        os.setuid(user[0])
    os.execv(command[0], command)


if __name__ == "__main__":
    if sys.argv[1:]:
        main(json.loads(sys.argv[1]), sys.argv[2:])
    _enter_namespace()  # With no arguments, the exit status says whether this system allows that.
