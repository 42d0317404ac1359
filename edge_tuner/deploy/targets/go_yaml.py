"""Writes YAML for tools that are written in Go, whose parsers take more texts for numbers and switches."""

import re

import yaml

from edge_tuner.schema.errors import NotUtf8Error

# PyYAML would leave `y`, `1e3` and `0o17` bare, and those parsers would then not read them as text.
_MAY_BE_MISREAD = re.compile(r"[yYnN]$|[-+.]?\d|[-+]?\.")
_LONGEST_LINE = 2**20  # A folded line is hard to read and to compare.


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        """Repeats what occurs twice, so that an edit of one place changes no other."""
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        text.encode()  # This raises for a path that is not UTF-8, which PyYAML would escape.
        needs_quotes = _MAY_BE_MISREAD.match(text) or not text.isprintable()
        return self.represent_scalar("tag:yaml.org,2002:str", text, style='"' if needs_quotes else None)


_Dumper.add_representer(str, _Dumper.represent_text)


def go_yaml(data: object) -> str:
    """Returns a YAML document in which every text is read as that text."""
    try:
        return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=_LONGEST_LINE)
    except UnicodeEncodeError as error:
        raise NotUtf8Error(error) from None
