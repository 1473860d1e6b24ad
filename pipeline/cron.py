"""Ordinary five-field cron, as KFP wants it: with seconds first, and with Sunday as 0 alone."""

import re
from dataclasses import dataclass

from filmgate.base.errors import InputError


@dataclass(frozen=True)
class _Field:
    """One of cron's fields. `words` are the names of its values, from `low` on."""

    name: str
    low: int
    high: int
    words: str = ""

    def values(self, text: str) -> set[int]:
        """The values that a list such as `1-5,*/15` stands for. Raises `InputError` if it is not valid."""
        values: set[int] = set()
        for item in text.split(","):
            values.update(self._range(item))
        return values

    def _range(self, item: str) -> range:
        match = re.fullmatch(r"(?:\*|(\w+)(?:-(\w+))?)(?:/([1-9]\d?))?", item, re.ASCII)
        if not match:
            raise self._refusal(item)
        first, last, step = match.groups()
        low = self._number(first) if first else self.low
        if last:
            high = self._number(last)
        elif first and not step:
            high = low
        else:  # `*` and `5/10` run to the field's end
            high = self.high
        if not self.low <= low <= high <= self.high:
            raise self._refusal(item)
        return range(low, high + 1, int(step or 1))

    def _number(self, word: str) -> int:
        words = self.words.split()
        if word.lower() in words:
            return self.low + words.index(word.lower())
        if not word.isdecimal():
            raise self._refusal(word)
        return int(word)

    def _refusal(self, item: str) -> InputError:
        return InputError(f"--cron: expected a {self.name} from {self.low} to {self.high}; got {item!r}")


_FIELDS = (
    _Field("minute", 0, 59),
    _Field("hour", 0, 23),
    _Field("day of the month", 1, 31),
    _Field("month", 1, 12, "jan feb mar apr may jun jul aug sep oct nov dec"),
    _Field("day of the week", 0, 7, "sun mon tue wed thu fri sat"),
)


def with_seconds(cron: str) -> str:
    """Checks a five-field cron line, and returns it in KFP's form: `0 2 * * 7` becomes `0 0 2 * * 0`."""
    texts = cron.split()
    if len(texts) != len(_FIELDS):
        raise InputError(f"--cron: expected five fields, such as '0 2 * * *' for 02:00 every day; got {cron!r}")
    values = [field.values(text) for field, text in zip(_FIELDS, texts, strict=True)]
    if "7" in texts[-1]:
        weekdays = sorted({day % 7 for day in values[-1]})
        texts[-1] = ",".join(map(str, weekdays))
    return " ".join(["0", *texts])
