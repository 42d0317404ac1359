"""What a container must be shown of the host, so that every path on its launch line can be read.

A path is mounted at the place that it has on the host. The launch line then stays as it is, and links
between files keep their meaning.
"""

import os
import posixpath
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path, PurePath, PurePosixPath, PureWindowsPath

from edge_tuner.deploy.description.containers import Mount
from edge_tuner.models.formats import files_of

# A mount at one of these would hide the image's own programs.
_IMAGE_FOLDERS = re.compile(r"/(app|bin|etc|home|lib\w*|opt|root|run|sbin|tmp|usr(/\w+)?|var)?")
_KERNEL_FOLDERS = ("/dev/", "/proc/", "/sys/")
_INPUT_SUFFIXES = (".gguf", ".safetensors", ".jinja", ".gbnf", ".json")
_MOST_SEARCHED_FOLDERS = 200  # for links. A flag may name a whole library of pictures.


def container_path(path: str) -> str:
    """Returns where a container sees a path of the host. Only one that it cannot have there is moved."""
    on_windows = PureWindowsPath(path)
    if on_windows.drive:
        drive = re.sub(r"\W+", "-", on_windows.drive).strip("-").lower()
        return posixpath.normpath(posixpath.join("/host", drive, *on_windows.parts[1:]))
    path = posixpath.normpath(path)
    return f"/host{path}" if _IMAGE_FOLDERS.fullmatch(path) else path


def paths_in(argument: str, *, read_disk: bool = True) -> list[str]:
    """Returns the absolute paths in one word of a launch line that an engine may want to read.

    A word may be a path, or hold some, as `--lora=/a.gguf,/b.gguf:0.5` and JSON do. A file that is not on
    this machine counts if it is named like an input, since an export may be for another machine. Without
    `read_disk`, only those count.
    """
    for whole in (argument, argument.partition("=")[2]):
        if read_disk and _is_absolute(whole) and _is_on_host(whole):
            return [whole]
    pieces = absolute_paths_in(argument)
    return [
        piece for piece in pieces if piece.endswith(_INPUT_SUFFIXES) or (read_disk and _is_on_host(piece))
    ]


def absolute_paths_in(argument: str) -> list[str]:
    """Returns every piece of one word of a launch line that has the form of an absolute path."""
    return re.findall(r"""(?:^|(?<=[=,:"']))((?:[A-Za-z]:\\|/(?!/))[^,:"']+)""", argument)


def names_relative_file(argument: str, *, read_disk: bool = True) -> bool:
    """Returns whether a word of a launch line looks like a file in the folder that the engine starts in."""
    is_input = argument.endswith(_INPUT_SUFFIXES) and "://" not in argument
    return is_input and not paths_in(argument, read_disk=read_disk)


def read_only_mounts(paths: Iterable[str]) -> list[Mount]:
    """Returns the mounts that show these files and folders whole: split parts and linked files included."""
    view = _ContainerView()
    for path in paths:
        if repository := _cached_repository(path):
            view.mount(repository, repository)
        for part in files_of(path):
            view.show(os.path.normpath(part), part)
    return [Mount(source, container_path(place)) for place, source in view.sources.items()]


def assumed_mounts(paths: Iterable[str]) -> list[Mount]:
    """Returns the mounts for paths of a Linux or macOS machine whose disk cannot be read.

    The only links that they allow for are those of Hugging Face's cache, which lead into their repository.
    """
    sources: list[str] = []
    for path in paths:
        repositories = [str(parent) for parent in PurePosixPath(path).parents if _is_repository(parent)]
        sources += repositories[:1] or files_of(path)
    return [Mount(source, container_path(source)) for source in dict.fromkeys(sources)]


class _ContainerView:
    """The files as a container will see them. Links are followed as they will be in there."""

    def __init__(self) -> None:
        self.sources: dict[str, str] = {}  # what is mounted at each place
        self._shown: set[str] = set()

    def mount(self, place: str, source: str) -> str:
        """Mounts `source` in place of whatever was mounted below `place`, and returns its real path."""
        if os.path.islink(source) or os.pardir in PurePath(source).parts:  # noqa: PTH114 (pathlib may raise)
            source = os.path.realpath(source)
        for earlier in list(self.sources):
            if PurePath(earlier).is_relative_to(place):
                del self.sources[earlier]
                self._shown.discard(earlier)
        self.sources[place] = source
        return source

    def show(self, place: str, source: str) -> None:
        """Makes sure that opening `place` in the container gives what opening `source` gives on the host."""
        if place in self._shown:
            return
        self._shown.add(place)
        seen = self._seen_at(place) or self.mount(place, source)
        if not os.path.islink(seen):  # noqa: PTH114
            for link in _links_under(seen):
                self.show(str(place / link.relative_to(seen)), str(link))
        elif _is_on_host(os.path.realpath(seen)):
            self.show(os.path.normpath(PurePath(place).parent / Path(seen).readlink()), seen)

    def _seen_at(self, place: str) -> str:
        """Returns the host's path that the mounts so far show at a place, or nothing."""
        for mounted, source in self.sources.items():
            if PurePath(place).is_relative_to(mounted):
                return str(source / PurePath(place).relative_to(mounted))
        return ""


def _links_under(folder: str) -> Iterator[Path]:
    for parent, folders, files in islice(os.walk(folder), _MOST_SEARCHED_FOLDERS):
        folders.sort()
        entries = (Path(parent, name) for name in (*sorted(files), *folders))
        yield from filter(os.path.islink, entries)


def _cached_repository(path: str) -> str:
    """Returns the repository in Hugging Face's cache that a folder is a snapshot of, or nothing.

    All the files of a snapshot link into their repository, so one mount of that spares one for each.
    """
    if path.endswith((".gguf", ".onnx")):
        return ""
    pure = PureWindowsPath(path) if PureWindowsPath(path).drive else PurePath(path)
    return next((str(parent) for parent in pure.parents if _is_repository(parent)), "")


def _is_repository(folder: PurePath) -> bool:
    return folder.name.startswith("models--")


def _is_absolute(path: str) -> bool:
    return path.startswith("/") or PureWindowsPath(path).is_absolute()


def _is_on_host(path: str) -> bool:
    """Returns whether a path exists, and is not one that every container has for itself."""
    is_the_containers = path.startswith(_KERNEL_FOLDERS) or _IMAGE_FOLDERS.fullmatch(posixpath.normpath(path))
    return not is_the_containers and os.path.exists(path)  # noqa: PTH110
