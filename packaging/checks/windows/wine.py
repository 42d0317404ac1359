"""A new user of a fresh Windows, as far as Wine gives one."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from bundle.places import scratch
from bundle.programs import PackagingError, need_programs, run, say
from checks.expecting import PATIENCE_S, expect
from checks.user import User

_NAME = "Zoë Example"  # so that every path has a space, and a letter beyond ASCII
# Without the first two Wine offers to download them, and with its own ucrtbase numpy aborts.
_OVERRIDES = "mscoree,mshtml=d;ucrtbase=n,b;winedbg.exe,winemenubuilder.exe=d"
# Windows 10 has this library, which Rust takes its random numbers from. Wine 8 has only the older name.
_RANDOM = "LIBRARY bcryptprimitives.dll\nEXPORTS\nProcessPrng = advapi32.SystemFunction036\n"


@dataclass(frozen=True)
class WindowsUser(User):
    """Paths are given as Linux has them."""

    @property
    def drive(self) -> Path:
        return self.home.parents[1]

    @property
    def data(self) -> Path:
        return self.home / "AppData/Local/edge-tuner"

    def spelt(self, path: Path) -> str:
        letter, root = ("C", self.drive) if path.is_relative_to(self.drive) else ("Z", Path("/"))
        return f"{letter}:\\" + "\\".join(path.relative_to(root).parts)

    def _command(self, *command: str | Path) -> list[str | Path]:
        words = (self.spelt(word) if isinstance(word, Path) else word for word in command)
        return super()._command("wine", *words)

    def follow(self, *command: str | Path) -> None:
        """For a long command that bounds its own waits. What it prints is shown as it comes."""
        with subprocess.Popen(
            self._command(*command),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        ) as process:
            for line in process.stdout or ():
                say(line.decode(errors="replace").rstrip())
        if process.returncode:
            raise PackagingError(f"Under Wine, it ended with status {process.returncode}.")

    def status_of(self, *command: str | Path) -> int:
        return self.start(*command).wait(PATIENCE_S)


@contextmanager
def fresh_windows(program: str) -> Iterator[WindowsUser]:
    """`program` is where the command will be, under the user's profile."""
    need_programs({"wine": "wine", "ld": "binutils"})
    with scratch() as folder:
        drive = folder / "drive_c"
        settings = (
            f"WINEPREFIX={folder}",
            f"USER={_NAME}",
            "WINEDEBUG=-all",
            f"WINEDLLOVERRIDES={_OVERRIDES}",
        )
        (home := drive / "users" / _NAME).mkdir(parents=True)
        user = WindowsUser(home, home / program, variables=settings)
        try:
            # Wine's own services outlive the command that starts them, so they must not get a pipe of ours.
            server = ["env", *settings, "wineserver", "--persistent"]
            subprocess.run(server, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
            failed = user.status_of("wineboot", "--init") or user.status_of("winecfg", "-v", "win10")
            expect(not failed, "Wine starts as Windows 10", user.messages())
            if not (library := drive / "windows/system32/bcryptprimitives.dll").exists():
                (exports := folder / "random.def").write_text(_RANDOM)
                run("ld", "-m", "i386pep", "--dll", "--entry", "0", exports, "-o", library)
            yield user
        finally:
            with suppress(PackagingError):
                run("env", *settings, "wineserver", "--kill")
                run("env", *settings, "wineserver", "--wait")
