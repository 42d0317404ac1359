"""The processors and the Pythons that the Linux installers are built for."""

from dataclasses import dataclass

from bundle import wheels

# From JetPack 6's to Debian 13's, which is the last that the pinned PySide6 supports.
SYSTEM_PYTHONS = ("3.10", "3.11", "3.12", "3.13")
NEWEST_GLIBC = (2, 35)  # JetPack 6's


@dataclass(frozen=True)
class Machine:
    debian: str
    gnu: str
    wheels: str
    elf: str


AMD64 = Machine("amd64", "x86_64", wheels.LINUX_AMD64, "EM_X86_64")
ARM64 = Machine("arm64", "aarch64", wheels.LINUX_ARM64, "EM_AARCH64")
