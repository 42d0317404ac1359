"""What an installation is to fetch."""

from msgspec import Struct


class Download(Struct, frozen=True):
    """One file to fetch, with the size and the hash that its publisher lists."""

    name: str  # its path in the folder that it is fetched into
    url: str
    size_bytes: int
    digest: str  # sha256:HEX, or for a model's small files git:HEX, the id of a Git blob
    conda_record: str = ""  # of a conda package, its entry in the channel's index as JSON


class InstallOrder(Struct, frozen=True, kw_only=True):
    """All that one installation will fetch.

    A source's survey makes it, the user agrees to it, and the same source then installs exactly this.
    """

    title: str
    origin: str  # who publishes it and where, to follow "from"
    download_bytes: int
    disk_bytes: int  # an estimate of the most that it takes while it is unpacked
    exact: bool = True  # False if `download_bytes` is an estimate too
    downloads: tuple[Download, ...] = ()
    requirements: tuple[str, ...] = ()  # Python packages, whose versions are chosen as they are installed
    image: str = ""
    disk_folder: str = ""  # where that room is needed, if not in the private folder
    already_here: bool = False  # the image was on this machine before, so it is never removed
