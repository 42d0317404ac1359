"""Packs the running app for a device."""

import functools
import io
import zipfile

from edge_tuner.schema.errors import EdgeTunerError
from edge_tuner.storage.fingerprint import STAMP, fingerprint, fingerprint_of, headless_files


@functools.cache
def app_archive() -> bytes:
    """Returns the headless part of the running app as a zip file, whatever form it is installed in.

    The archive holds no dates, so one build gives the same bytes each time.
    """
    files = headless_files()
    if fingerprint_of(files) != fingerprint():
        raise EdgeTunerError("Edge Tuner's files on this computer have changed since it started. Restart it.")
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, file in sorted({**files, STAMP: fingerprint().encode()}.items()):
            archive.writestr(zipfile.ZipInfo(f"edge_tuner/{name}"), file, zipfile.ZIP_DEFLATED)
    return content.getvalue()
