"""Names and numbers, in the ways that people and spreadsheets write them."""

import re

_SPACES = re.compile(r"(?<=\d)[ '’\u00a0\u202f\u2009](?=\d{3}(?!\d))")  # noqa: RUF001
_GROUPED = {
    ".": re.compile(r"[+-]?[1-9]\d{0,2}(,\d{2,3})*,\d{3}(\.\d*)?"),
    ",": re.compile(r"[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}(?![\d.,]|[eE][+-]?\d)")


def plain_name(name: str) -> str:
    """`Context Tokens`, `context_tokens` and `ContextTokens` are one name."""
    return "".join(filter(str.isalnum, name.casefold()))


def reads_both_ways(text: str) -> bool:
    """Whether its one mark could set off thousands or decimals."""
    return bool(_EITHER.match(text.strip()))


def decimal_mark_of(text: str) -> str:
    """The mark that a number shows to be the decimal one; empty if it does not."""
    marks = re.findall(r"[.,]", text)
    if not marks or reads_both_ways(text):
        return ""
    return marks[-1] if marks.count(marks[-1]) == 1 else ".,".replace(marks[-1], "")


def without_groups(text: str, mark: str) -> str:
    """As `float` reads it, given the decimal mark. A number that has its marks in other places raises."""
    text, other = _SPACES.sub("", text.strip()), ".,".replace(mark, "")
    if other in text and not _GROUPED[mark].fullmatch(text):
        raise ValueError(text)
    return text.replace(other, "").replace(mark, ".")


def with_point(text: str, *, whole: bool) -> str:
    """A typed number and its unit. `1,000` must be whole, and `1.000` must not: else it is refused."""
    if reads_both_ways(text) and ("." in text if whole else "," in text):
        raise ValueError(text)
    return without_groups(text, decimal_mark_of(text) or ".")
