"""Arrival times in a file: numbers of some unit, or dates in any common spelling."""

import re
from collections.abc import Callable
from datetime import date, datetime, timezone

from edge_tuner.workloads.files.numbers import CellError, Numbers, shown

_DAY_S = 86_400
_SECONDS = {"s": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_UNIT_IN_NAME = re.compile(r"(?:^|[\W_])(s|sec|secs|seconds|ms|us|ns)\W*$", re.IGNORECASE)
_TIME_OF_DAY = re.compile(r"(.*?\d):(\d\d)(?::(\d\d(?:[.,]\d+)?))?(.*)")
_DATE_IN_NUMBERS = re.compile(r"(?<![\d:/.-])(\d{1,2})([/.-])(\d{1,2})\2(\d{4}|\d\d)(?![\d:])")
_BARE_DATE = re.compile(r"\d{4}([/-])\d\d?\1\d\d?|\d\d?([/.-])\d\d?\2\d{4}")
_ORDERS = ("day_first", "month_first", "year_first")
# Until a file has shown whether its days or its months come first, each of its dates has a slot this long.
_SLOT_S = 4 * _DAY_S


class Times:
    def __init__(self, numbers: Numbers, unit: str, usual_unit: str, date_order: str) -> None:
        """`unit` is the user's choice, and `usual_unit` the format's."""
        self._chosen = unit in _SECONDS
        self._numbers = numbers
        self._unit_s = _SECONDS.get(unit if self._chosen else usual_unit)
        self._step_s = 0.0  # the unit, once the times have turned out to be numbers
        self._orders = [order for order in _ORDERS if date_order in (order, "auto")]
        self._hours: dict[str, float] = {}  # parsing a date is slow, and a trace has few different hours
        self._slots: dict[tuple[int, int, int], int] = {}
        self._spellings: set[str] = set()
        self._zones: set[str] = set()

    def read(self, value: object, name: str) -> float:
        """Seconds since some moment, which `corrections` may have to follow."""
        if self._step_s and (type(value) is int or type(value) is float) and 0 <= value < 1e20:
            return value * self._step_s
        if isinstance(value, str) and ":" not in value and _BARE_DATE.fullmatch(value):
            value += " 00:00"  # some programs leave midnight out
        if isinstance(value, str) and (parts := _TIME_OF_DAY.match(value)):
            before, minutes, seconds, after = parts.groups()
            if (hour_s := self._hours.get(before + after)) is None:
                hour_s = self._hours[before + after] = self._read_hour(f"{before}:00{after}", value, name)
            second = float(seconds.replace(",", ".")) if seconds else 0
            if minutes > "59" or second >= 61:
                raise CellError(f"{name} is {shown(value)}, which is not a time")
            return hour_s + 60 * int(minutes) + second
        number = self._numbers.real(value, name)
        if not self._step_s:
            self._note_spelling("number", value, name)
            if self._unit_s and not self._chosen and _epoch_unit(number) not in (None, self._unit_s, _DAY_S):
                raise CellError(
                    f"{name} is {shown(value)}, a date in another unit than this format's. Set time_unit"
                )
            self._unit_s = self._step_s = self._unit_s or _unit_of(number, name)
        if abs(number) >= 1e20:
            raise CellError(f"{name} is {shown(value)}, which is too large to be a time")
        return number * self._step_s

    def read_delay(self, value: object, name: str) -> float:
        named = _named_unit(name)
        if not (unit_s := named or self._unit_s):
            raise CellError(f"nothing says what {name} counts. Set time_unit to s, ms, us or ns")
        if (delay := self._numbers.real(value, name)) < 0:
            raise CellError(f"{name} must not be negative, as {shown(value)} is")
        return delay * unit_s

    def corrections(self) -> Callable[[float], float] | None:
        """Once every time has been read: turns each into the true one, if they are not yet that."""
        if not self._slots:
            return None
        readings = [[_day(numbers, order) or 0 for numbers in self._slots] for order in self._orders]
        spacings = {tuple(day - days[0] for day in days) for days in readings}
        if len(spacings) > 1:
            first, second, third = list(self._slots)[1]
            raise CellError(
                f"the date {first:02}/{second:02}/{third:02} can be read in two ways. "
                "Set date_order to day_first, month_first or year_first"
            )
        (days,) = spacings
        return lambda time: time % _SLOT_S + days[int(time // _SLOT_S)] * _DAY_S

    def _read_hour(self, text: str, value: str, name: str) -> float:
        from dateutil import parser

        slot_s = 0
        if found := _DATE_IN_NUMBERS.search(text):
            numbers = int(found[1]), int(found[3]), int(found[4])
            customary = {".": _ORDERS[:1], "/": _ORDERS[:2], "-": _ORDERS}[found[2]]
            possible = [order for order in self._orders if order in customary or len(self._orders) == 1]
            self._orders = [order for order in possible if _day(numbers, order)]
            if not self._orders:
                raise CellError(f"{name} is {shown(value)}, which is not a date in the order of the others")
            slot_s = self._slots.setdefault(numbers, len(self._slots)) * _SLOT_S
            text = text.replace(found[0], "1970-01-02")
        elif not re.search(r"\d{4}|[A-Za-z]{3}.*\d\d:", text):
            raise CellError(f"{name} is {shown(value)}, which has no date. A spreadsheet may have cut it off")
        self._note_spelling("numbered date" if found else "date", value, name)
        try:
            moment = parser.parse(text.strip(), default=datetime(2000, 1, 1), tzinfos=self._zone)
        except (ValueError, OverflowError):
            raise CellError(f"{name} is {shown(value)}, which is not a date and time") from None
        if len(self._zones) > 1:
            raise CellError(
                f"{name} is {shown(value)}, in another zone than the rows before. Write offsets, as in +01:00"
            )
        return slot_s + moment.replace(tzinfo=moment.tzinfo or timezone.utc).timestamp()

    def _zone(self, name: str | None, offset: int | None) -> int:
        """Only differences matter, so one zone that is known by name alone needs no offset."""
        if name and offset is None:
            self._zones.add(name)
        return offset or 0

    def _note_spelling(self, spelling: str, value: object, name: str) -> None:
        self._spellings.add(spelling)
        if len(self._spellings) > 1:
            raise CellError(f"{name} is {shown(value)}, which is not written as in the rows before")


def _day(numbers: tuple[int, int, int], order: str) -> int | None:
    places = {"day_first": (2, 1, 0), "month_first": (2, 0, 1), "year_first": (0, 1, 2)}[order]
    year, month, day = (numbers[place] for place in places)
    try:
        return date(year + 2000 * (year < 100), month, day).toordinal()
    except ValueError:
        return None


def _named_unit(name: str) -> float | None:
    found = _UNIT_IN_NAME.search(name)
    return _SECONDS.get(found[1].lower(), 1) if found else None


def _epoch_unit(time: float) -> float | None:
    """The unit in which it would be a date of this century: since 1970, or as a spreadsheet's day number."""
    if 40_000 < time < 60_000 and time % 1:
        return _DAY_S
    return next((unit_s for unit_s in _SECONDS.values() if 1.2e9 < time * unit_s < 2.5e9), None)


def _unit_of(first: float, name: str) -> float:
    if unit_s := _named_unit(name) or _epoch_unit(first):
        return unit_s
    raise CellError(f"nothing says what {name} counts. Set time_unit to s, ms, us or ns")
