"""The labels in a table's cell. How to read one is decided once, from the whole column."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self
from unicodedata import normalize

from filmgate.data.timed_labels import NO_EVENTS, Label, Span, clock_seconds
from filmgate.data.vocabulary import Vocabulary
from filmgate.sources.classes import ClassIds, name_key

_NUMBERS = re.compile(r"(-?\d{1,9}(\.0+)?([\s,;|]+|$))++")
_TIME = r"(?:\d{1,3}:){0,2}\d{1,7}(?:\.\d+)?"
_NAME_THEN_TIMES = re.compile(rf"(?P<label>\S.*?) (?P<start>{_TIME})(?: | ?[-–] ?)(?P<end>{_TIME})")
_TIME_THEN_NAME = re.compile(rf"(?P<start>{_TIME})(?:(?: | ?[-–] ?)(?P<end>{_TIME}))? (?P<label>\S.*)")
_GAPS = ("nan", "n/a", "#n/a", "null", NO_EVENTS)
LONGEST_NAME = 500


@dataclass(frozen=True)
class LabelCells:
    numbered: bool = True
    """Whether every label is a whole number."""
    timed: re.Pattern[str] | None = None
    splits_at_commas: Callable[[str], bool] = lambda cell: True

    @classmethod
    def of(cls, cells: Counter[str], vocabulary: Vocabulary | None) -> Self:
        """From the column's distinct cells, or as many of them as the caller could keep."""
        texts = Counter({_bare(cell): count for cell, count in cells.items() if _bare(cell)})
        if all(_NUMBERS.fullmatch(text) for text in texts):
            return cls()
        known = ClassIds(vocabulary).find if vocabulary and vocabulary.is_named else None
        pieces = {piece for text in texts for piece in _pieces(text, ";|")}
        timed = None if known and any(map(known, pieces)) else _timing(pieces)
        return cls(False, timed, (lambda cell: not known(cell)) if known else _comma_rule(texts, pieces))

    def read(self, cell: str | list[str]) -> tuple[list[Label], list[Span]]:
        """The labels, and the times of those that have some."""
        text = " ".join(cell) if isinstance(cell, list) else _bare(cell)
        if (self.numbered or not (self.timed or isinstance(cell, list))) and _NUMBERS.fullmatch(text):
            return [int(float(word)) for word in re.split(r"[\s,;|]+", text) if word], []
        labels, spans = list[Label](), []
        for piece in filter(None, map(_bare, cell)) if isinstance(cell, list) else self._split(text):
            if found := self.timed and len(piece) < LONGEST_NAME and self.timed.fullmatch(piece):
                piece = found["label"]
                spans.append(Span(clock_seconds(found["start"]), clock_seconds(found["end"] or found["start"]), piece))
            labels.append(piece)
        return labels, spans

    def _split(self, text: str) -> list[str]:
        if {";", "|"} & set(text) or self.timed:
            return _pieces(text, ";|")
        if quoted := _QUOTED_LIST.fullmatch(text) and re.findall(_QUOTED, text):
            return [name[1:-1] for name in quoted]
        return _pieces(text, "," if "," in text and self.splits_at_commas(text) else ";")


TIMED_LAST = LabelCells(False, _NAME_THEN_TIMES)
_QUOTED = r"""'[^']+'|"[^"]+\""""
_QUOTED_LIST = re.compile(rf"(({_QUOTED}),? ?)+")


def _bare(cell: str) -> str:
    """A list's brackets are dropped."""
    text = " ".join(normalize("NFC", cell).strip("[]").split())
    return "" if text.casefold() in _GAPS else text


def _pieces(text: str, separators: str) -> list[str]:
    return [name for piece in re.split(f"[{separators}]", text) if (name := piece.strip().strip("'\""))]


def _timing(pieces: set[str]) -> re.Pattern[str] | None:
    """How the labels give their times, if they do. Names such as "100 metres" have numbers too, but seldom vary."""
    for pattern in (_NAME_THEN_TIMES, _TIME_THEN_NAME):
        found = [match for piece in pieces if len(piece) < LONGEST_NAME and (match := pattern.fullmatch(piece))]
        clocked = any(set(".:") & set(match["start"] + (match["end"] or "")) for match in found)
        varied = len(found) >= max(20, 2 * len({match["label"] for match in found}))
        # A name seldom ends in a start and a later end, so labels beside those may be of whole videos.
        ordered = pattern is _NAME_THEN_TIMES and all(_is_in_order(match) for match in found)
        if (ordered or len(found) >= 0.9 * len(pieces)) and (clocked or varied):
            return pattern
    return None


def _is_in_order(times: re.Match[str]) -> bool:
    return clock_seconds(times["start"]) <= clock_seconds(times["end"])


def _comma_rule(texts: Counter[str], pieces: set[str]) -> Callable[[str], bool]:
    """Commas separate names if what they separate also stands alone, or in other company."""
    lists = {text: list(map(name_key, _pieces(text, ","))) for text in pieces if "," in text}
    alone = {name_key(piece) for piece in pieces if "," not in piece}
    company = Counter(part for parts in lists.values() for part in set(parts))
    if any({";", "|"} & set(text) for text in texts):
        return lambda cell: alone.issuperset(map(name_key, _pieces(cell, ",")))
    votes = sum(
        texts[text] * (1 if all(part in alone or company[part] > 1 for part in parts) else -1)
        for text, parts in lists.items()
    )
    return lambda cell: votes >= 0
