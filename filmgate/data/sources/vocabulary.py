"""What each class id means."""

import io
from typing import Self
from unicodedata import normalize

from pydantic import BaseModel, ConfigDict

from filmgate.data import read_rows, whole_number
from filmgate.runtime import InputError

_VERTICALS = ("Vertical1", "Vertical2", "Vertical3")
_NO_VERTICAL = ("", "(Unknown)")


class Entity(BaseModel):
    """One class. Any of its fields may be blank."""

    model_config = ConfigDict(frozen=True)

    name: str = ""
    graph_id: str = ""
    verticals: tuple[str, ...] = ()

    def contradicts(self, other: Self) -> bool:
        if self.graph_id and other.graph_id:
            return self.graph_id != other.graph_id
        return bool(self.name and other.name) and self.name.casefold() != other.name.casefold()

    def __str__(self) -> str:
        return f"{self.name} ({self.graph_id})" if self.name and self.graph_id else self.name or self.graph_id


class Vocabulary(BaseModel):
    """The classes, in the order of their ids."""

    model_config = ConfigDict(frozen=True)

    classes: tuple[Entity, ...]

    @classmethod
    def unnamed(cls, num_classes: int) -> Self:
        return cls(classes=(Entity(),) * num_classes)

    @classmethod
    def parse(cls, data: bytes, source: str) -> Self:
        """Read a CSV laid out as YouTube-8M's vocabulary.csv. `source` names it in error messages."""
        entities: dict[int, Entity] = {}
        lines: dict[int, int] = {}
        rows = read_rows(io.BytesIO(data), source, ("Index", "Name"), ("KnowledgeGraphId", *_VERTICALS))
        for line, cells in rows:
            number, name, graph_id, *verticals = (" ".join(normalize("NFC", cell).split()) for cell in cells)
            if (index := whole_number(number)) is None:
                raise InputError(f"{source}, line {line}: expected a class id under Index, got {number[:40]!r}.")
            if lines.setdefault(index, line) != line:
                raise InputError(f"{source}, line {line}: class {index} is already on line {lines[index]}.")
            named = dict.fromkeys(vertical for vertical in verticals if vertical not in _NO_VERTICAL)
            entities[index] = Entity(name=name, graph_id=graph_id, verticals=tuple(named))
        _require_every_id(set(entities), source)
        return cls(classes=tuple(entities[index] for index in range(len(entities))))

    def __len__(self) -> int:
        return len(self.classes)

    def name(self, index: int) -> str:
        """A name to show, never blank."""
        entity = self.classes[index]
        return entity.name or (f"class {index} ({entity.graph_id})" if entity.graph_id else f"class {index}")

    def difference(self, other: Self) -> str | None:
        """Why this does not keep each of the other's classes under its id; None if nothing says so."""
        # YouTube-8M's 2017 list is not its 2018 one with more added.
        if len(self) < len(other) or ((len(self), len(other)) == (4716, 3862) and not other.classes[0].name):
            return f"the class lists differ in length, {len(self)} against {len(other)}"
        pairs = enumerate(zip(self.classes, other.classes, strict=False))
        changed = [index for index, (mine, theirs) in pairs if mine.contradicts(theirs)]
        if not changed:
            return None
        first = changed[0]
        return (
            f"the class lists differ at {len(changed)} of {len(self)} ids, first at class {first}: "
            f"{self.classes[first]} against {other.classes[first]}"
        )


def _require_every_id(ids: set[int], source: str) -> None:
    if not ids:
        raise InputError(f"{source} lists no classes.")
    if max(ids) == len(ids) - 1:
        return
    if (min(ids), max(ids)) == (1, len(ids)):
        advice = "Class ids start at 0, as the records' labels do."
    else:
        advice = (
            "A subset, such as YouTube-8M's 1000-class segment vocabulary, will not do: give the full "
            "vocabulary, with a row for every class (vocabulary.csv, 3862 rows for the 2018 data)."
        )
    missing = next(index for index in range(len(ids)) if index not in ids)
    raise InputError(
        f"{source} lists {len(ids)} classes with ids up to {max(ids)}, and none for id {missing}. {advice}"
    )
