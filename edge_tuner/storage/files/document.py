"""YAML and JSON documents that can say which line a mistake is on."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import msgspec.inspect
import yaml

from edge_tuner.schema.errors import BadInputError, NotUtf8Error, suggest
from edge_tuner.storage.files.text import DOCUMENT_ENCODINGS, open_text, read_text

FORMAT = 1
MAX_ALIASED_CHARS = 1_000_000
SERVICES_FORMAT = 2  # of a project that uses what came with services

T = TypeVar("T")

_DUMPER = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
_QUICK_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def as_key(typed: object) -> str:
    """`Max Num Seqs` and `max-num-seqs` are `max_num_seqs`. A URL or a path is left as it is."""
    text = str(typed).strip()
    return re.sub(r"[ -]+", "_", text.lower()) if re.fullmatch(r"[\w -]+", text) else text


class BoundedLoader(yaml.SafeLoader):
    """Refuses aliases that repeat too much. A few nested ones can stand for gigabytes."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._chars = 0  # of all that has been read, with its aliases written out
        self._aliased_chars = 0
        self._chars_by_anchor: dict[str, int] = {}

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        event = self.peek_event()  # type: ignore[no-untyped-call]
        chars_before = self._chars
        node = super().compose_node(parent, index)
        assert node
        if isinstance(event, yaml.AliasEvent):
            # An anchor without a size is still open, and so it would contain itself without end.
            repeated = self._chars_by_anchor.get(str(event.anchor), MAX_ALIASED_CHARS + 1)
            self._chars += repeated
            self._aliased_chars += repeated
            if self._aliased_chars > MAX_ALIASED_CHARS:
                problem = f"its aliases repeat more than the limit of {MAX_ALIASED_CHARS:,} characters"
                raise yaml.MarkedYAMLError(None, None, problem, self.get_mark())
            return node
        self._chars += 1 + (len(node.value) if isinstance(node, yaml.ScalarNode) else 0)
        if event.anchor:
            self._chars_by_anchor[event.anchor] = self._chars - chars_before
        return node


class _Loader(BoundedLoader):
    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
            if as_key(key.value) in seen:  # PyYAML would silently keep the last one
                raise yaml.MarkedYAMLError(None, None, f"{key.value} is given twice", key.start_mark)
            seen.add(as_key(key.value))
        return node


@dataclass(frozen=True)
class Document:
    path: Path
    text: str
    data: dict[Any, Any]

    def part(self, key: str, **changed: object) -> "Document":
        """What lies under one key."""
        return Document(self.path, "", {**self.data[key], **changed})

    def as_typed(self, keys: tuple[str, ...], value: object) -> object:
        """A number's or a switch's own text, since YAML would make 8 of `010` and false of `no`."""
        node = self._node_at(keys) if isinstance(value, int | float) else None
        return node.value if isinstance(node, yaml.ScalarNode) else value

    @cached_property
    def _root(self) -> yaml.Node | None:
        with suppress(yaml.YAMLError):
            documents = yaml.compose_all(self.text, _QUICK_LOADER)
            return next((node for node in documents if isinstance(node, yaml.MappingNode)), None)
        return None

    def _pairs_at(self, keys: tuple[object, ...]) -> Iterator[tuple[yaml.Node, yaml.Node]]:
        node = self._root
        for wanted in keys:
            if isinstance(node, yaml.SequenceNode) and isinstance(wanted, int):
                node = node.value[wanted]
                continue
            pairs = node.value if isinstance(node, yaml.MappingNode) else []
            if not (pair := next((each for each in pairs if as_key(each[0].value) == as_key(wanted)), None)):
                return
            yield pair
            node = pair[1]

    def _node_at(self, keys: tuple[str, ...]) -> yaml.Node | None:
        pairs = list(self._pairs_at(keys))
        return pairs[-1][1] if len(pairs) == len(keys) else None

    def error(self, keys: tuple[object, ...], message: object) -> BadInputError:
        return BadInputError(f"{self.path}{self._line_of(keys)}: {message}")

    def _line_of(self, keys: tuple[object, ...]) -> str:
        line = max((key.start_mark.line + 1 for key, _ in self._pairs_at(keys)), default=None)
        return f", line {line}" if line else ""

    def unknown_keys(self, struct: type) -> Iterator[str]:
        """Yields a sentence for each key, at any depth, that `convert` would pass over."""
        for keys, known in _unknown_keys(self.data, msgspec.inspect.type_info(struct), ()):
            name = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys)[1:]
            hint = suggest(str(keys[-1]), known)
            problem = f"the key {name[:80]!r} is unknown, and is ignored."
            yield f"{self.path.name}{self._line_of(keys)}: {problem} {hint}"

    def convert(self, into: type[T], data: object = None, under: tuple[str, ...] = ()) -> T:
        """`data` is a part of the document, which lies `under` these keys."""
        try:
            return msgspec.convert(self.data if data is None else data, into, strict=False)
        except msgspec.ValidationError as error:
            problem, _, place = str(error).replace("`", "").partition(" - at $.")
            message = f"{place}: {problem[0].lower()}{problem[1:]}." if place else f"{problem}."
            raise self.error((*under, *re.findall(r"\w+", place)), message) from None


def _unknown_keys(
    data: object, expected: msgspec.inspect.Type, above: tuple[object, ...]
) -> Iterator[tuple[tuple[object, ...], list[str]]]:
    """Yields the way to each unknown key, with the keys that are known in its place."""
    if isinstance(expected, msgspec.inspect.StructType) and isinstance(data, dict):
        fields = {field.encode_name: field.type for field in expected.fields}
        for key, value in data.items():
            if key in fields:
                yield from _unknown_keys(value, fields[key], (*above, key))
            else:
                yield (*above, str(key)), list(fields)
    elif isinstance(expected, msgspec.inspect.CollectionType) and isinstance(data, list):
        for index, item in enumerate(data):
            yield from _unknown_keys(item, expected.item_type, (*above, index))
    elif isinstance(expected, msgspec.inspect.UnionType):
        for choice in expected.types:
            yield from _unknown_keys(data, choice, above)


def read_document(path: Path, newest_format: int = FORMAT, encoding: str = "") -> Document:
    """A file of keys and values. One from a later release is refused rather than half understood."""
    return parse_document(path, read_document_text(path, encoding), newest_format)


def read_bundled_document(path: Path) -> Document:
    """Reads a file that ships with Edge Tuner, without the slow checks that other people's files need."""
    text = path.read_text(encoding="utf-8")
    return Document(path, text, yaml.load(text, _QUICK_LOADER))


def read_document_text(path: Path, encoding: str = "") -> str:
    return read_text(path, encoding, DOCUMENT_ENCODINGS)


def document_encoding(path: Path) -> str:
    """Returns the encoding that the document in this file is read in."""
    with open_text(path, candidates=DOCUMENT_ENCODINGS) as file:
        for _ in file.blocks():  # Its first letter beyond ASCII may come late.
            pass
        return file.encoding or "utf-8"


def encoding_warnings(path: Path) -> list[str]:
    """Returns a warning if a document is not in Unicode, since its encoding may then be mistaken."""
    with suppress(BadInputError):  # Whoever reads the document reports that.
        encoding = document_encoding(path) if os.path.isfile(path) else "utf-8"  # noqa: PTH113 (pathlib may raise)
        if not encoding.startswith("utf"):
            return [f"{path.name} is read as {encoding}. If its letters come out wrong, save it as UTF-8."]
    return []


def parse_document(path: Path, text: str, newest_format: int = FORMAT) -> Document:
    """Returns the document that a file at this path would be, if it held this text."""
    try:
        data = _parse(text)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        tab = "found character '\\t'" in (error.problem or "")
        problem = "YAML is indented with spaces, not tabs" if tab else error.problem
        raise BadInputError(f"{path}, line {mark.line + 1 if mark else 1}: {problem}.") from None
    except RecursionError:
        raise BadInputError(f"{path}: nested too deeply.") from None
    except (yaml.YAMLError, ValueError, KeyError, AttributeError) as error:  # the last two from bad tags
        raise BadInputError(f"{path}: not valid YAML ({str(error).splitlines()[0]}).") from None
    if not isinstance(data, dict):
        found = "the file is empty" if data is None else "expected lines of the form key: value"
        raise BadInputError(f"{path}: {found}.")
    data = {as_key(key): value for key, value in data.items()}
    document = Document(path, text, data)
    formats = [str(number) for number in range(FORMAT, newest_format + 1)]
    if data.get("format") is not None and str(data["format"]).removesuffix(".0") not in formats:
        readable = " or ".join(formats)
        message = (
            f"this release reads format {readable}, not {data['format']!r}. A newer Edge Tuner may open it."
        )
        raise document.error(("format",), message)
    return document


def _parse(text: str) -> object:
    if text.lstrip().startswith("{"):
        with suppress(ValueError):
            return json.loads(text)  # JSON may be indented with tabs, which YAML forbids
    documents = [found for found in yaml.load_all(text, _Loader) if found is not None]
    if len(documents) > 1:
        raise yaml.YAMLError("it holds several documents")
    return documents[0] if documents else None


def to_yaml(data: object, *, flow_lists: bool = False) -> str:
    flow = None if flow_lists else False
    try:
        return yaml.dump(
            data, Dumper=_DUMPER, default_flow_style=flow, sort_keys=False, allow_unicode=True, width=1000
        )
    except UnicodeEncodeError as error:
        raise NotUtf8Error(error) from None


def to_json(content: object) -> bytes:
    """Returns JSON for people and scripts. A path that is not UTF-8 is escaped as Python does it."""
    try:
        return msgspec.json.format(msgspec.json.encode(content)) + b"\n"
    except UnicodeEncodeError:
        return json.dumps(msgspec.to_builtins(content), indent=2).encode() + b"\n"
