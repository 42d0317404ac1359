"""A view of `/proc` and `/sys`, live or captured, in which any file may be missing."""

from dataclasses import dataclass
from pathlib import Path

from edge_tuner.schema.units import KIB, parse_cpus


@dataclass(frozen=True)
class Sysroot:
    root: Path = Path("/")

    def text(self, path: str) -> str:
        try:
            return (self.root / path.lstrip("/")).read_text(errors="replace").strip()
        except (OSError, TypeError):  # a sensor that is asleep answers EAGAIN, which Python reads as None
            return ""

    def reading(self, path: str) -> int | None:
        """None if it cannot be read, or is negative."""
        text = self.text(path)
        return int(text) if text.isdecimal() else None

    def number(self, path: str) -> int:
        return self.reading(path) or 0

    def pairs(self, path: str, separator: str) -> dict[str, str]:
        parts = (line.partition(separator) for line in self.text(path).splitlines())
        return {key.strip(): value.strip() for key, _, value in parts}

    def cpus(self, path: str) -> tuple[int, ...]:
        try:
            return parse_cpus(self.text(path))
        except ValueError:
            return ()

    def glob(self, pattern: str) -> list[str]:
        return sorted(str(path.relative_to(self.root)) for path in self.root.glob(pattern.lstrip("/")))

    def sizes(self, path: str) -> dict[str, int]:
        """The bytes of each line such as `MemTotal: 8 kB` or `Node 0 MemTotal: 8 kB`."""
        rows = (line.split() for line in self.text(path).splitlines() if line.endswith(" kB"))
        return {
            row[-3].rstrip(":"): int(row[-2]) * KIB for row in rows if len(row) > 2 and row[-2].isdecimal()
        }
