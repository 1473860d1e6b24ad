"""What a reader of files is told of their purpose."""

from dataclasses import dataclass, field

from filmgate.base.names import column_key
from filmgate.data.field_types import FIELD_TYPES, Declared
from filmgate.data.vocabulary import Vocabulary


@dataclass(frozen=True)
class Reading:
    """With the defaults, a table's labels are found wherever they are, and nothing else is asked of it."""

    labels: bool = True
    """Whether to look for labels under other names than the usual one."""
    declared: Declared = field(default_factory=dict)
    required: tuple[str, ...] = ()
    """The columns that a table must have."""
    spans: bool = False
    """Whether the times of labels are wanted, as segment ratings."""
    vocabulary: Vocabulary | None = None
    starts: frozenset[str] = frozenset()
    """The ids at which row groups have begun before."""
    values: bool = True
    """Whether the videos will be read, and not only fingerprinted."""

    @property
    def keys(self) -> set[str]:
        """The columns that the config has given a meaning."""
        plain = (each.key or name for name, each in self.declared.items() if not FIELD_TYPES[each.type].of_spans)
        return set(map(column_key, (*plain, *self.required)))
