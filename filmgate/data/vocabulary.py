"""What each class id means."""

from typing import Self

from pydantic import BaseModel, ConfigDict


class Entity(BaseModel):
    """One class. Any of its fields may be blank."""

    model_config = ConfigDict(frozen=True)

    name: str = ""
    graph_id: str = ""
    verticals: tuple[str, ...] = ()
    unused: bool = False
    """Marks id 0 of a list that starts at 1."""

    def contradicts(self, other: Self) -> bool:
        """Whether the two are surely different classes: by their codes, or else by their names."""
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
        """So many classes that are known by their ids alone."""
        return cls(classes=(Entity(),) * num_classes)

    def __len__(self) -> int:
        return len(self.classes)

    @property
    def ids(self) -> range:
        """The ids that a label may have."""
        return range(int(self.classes[0].unused), len(self))

    @property
    def is_named(self) -> bool:
        """Whether any class has a name."""
        return any(entity.name for entity in self.classes)

    def name(self, index: int) -> str:
        """A name to show, never blank."""
        entity = self.classes[index]
        if entity.name:
            return entity.name
        return f"class {index} ({entity.graph_id})" if entity.graph_id else f"class {index}"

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
