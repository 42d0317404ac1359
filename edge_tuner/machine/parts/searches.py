"""The calibrations and tunings that are stored on a machine, as another machine needs them to make copies."""

from contextlib import suppress
from pathlib import Path

from edge_tuner.schema.plan.speeds import Calibration
from edge_tuner.storage.calibrations import keep_calibration, stored_calibrations
from edge_tuner.storage.tunings import is_going_on, tunings_folder


class Searches:
    def calibrations(self) -> list[Calibration]:
        return stored_calibrations()

    def keep_calibration(self, calibration: Calibration) -> None:
        keep_calibration(calibration)

    def folders(self) -> dict[str, int]:
        """Returns the folder of each tuning and capacity sweep that is not going on, with its `version`."""
        # A name that is not UTF-8 could not travel, and is not printable.
        paths = (path for path in tunings_folder().glob("[!.]*") if path.is_dir() and path.name.isprintable())
        return {str(path): self.version(str(path)) for path in sorted(paths) if not is_going_on(path)}

    def version(self, folder: str) -> int:
        """Returns a number that changes when a search's record is written, or a trial begins or ends."""
        with suppress(OSError):
            return sum(path.stat().st_mtime_ns // 1000 for path in Path(folder).glob("[!.]*")) % 2**63
        return 0
