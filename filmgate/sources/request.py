"""What a source is told of why it is being listed."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from filmgate.base.names import column_key
from filmgate.config.data import RecordFormat, Role
from filmgate.config.outputs import EventConfig
from filmgate.config.schema import Config
from filmgate.data.field_types import Declared
from filmgate.data.fields import event_outputs, value_fields
from filmgate.data.vocabulary import Vocabulary
from filmgate.sources.class_lists import read_vocabulary
from filmgate.sources.contents import Contents


@dataclass(frozen=True)
class Request:
    """With the defaults, a source's labels are found wherever they are, and nothing else is asked of it."""

    form: RecordFormat = field(default_factory=RecordFormat)
    role: Role = "train"
    labels: bool = True
    """Whether labels are wanted, and so are looked for under other names than the usual one."""
    times: bool = False
    """Whether the labels' times will be used, so that one that cannot be read is a fault."""
    fields: Declared = field(default_factory=dict)
    events: Mapping[str, EventConfig] = field(default_factory=dict)
    """The outputs of events, by name."""
    required: tuple[str, ...] = ()
    """The columns that a table must have."""
    vocabulary: Vocabulary | None = None
    contents: Contents | None = None
    """What hashes the videos' files, if they are going to be split or packed."""
    forgotten: frozenset[int] = frozenset()
    """The hashes of videos to pass over."""

    @classmethod
    def of(
        cls, config: Config, role: Role, contents: Contents | None = None, forgotten: frozenset[int] = frozenset()
    ) -> Self:
        """What a project asks of the files that have some role in it."""
        events = event_outputs(config)
        required = [field.key or name for name, field in config.inputs.items()]
        if config.data.group_key:
            required.append(config.data.group_key)
        return cls(
            form=config.data.records,
            role=role,
            labels=config.needs_labels or bool(events),
            times=bool(events) or rates_segments(config, role),
            fields=value_fields(config),
            events=events,
            required=tuple(required),
            vocabulary=read_vocabulary(config.data) if config.data.vocabulary else None,
            contents=contents,
            forgotten=forgotten,
        )

    @property
    def taken_keys(self) -> set[str]:
        """The keys of the columns to which the config has given a meaning."""
        declared = [field.key or name for name, field in self.fields.items()]
        return {column_key(name) for name in (*declared, *self.required)}


def rates_segments(config: Config, role: Role) -> bool:
    """Whether the timed labels of files in some role also rate their videos' segments."""
    return role == "segments" or config.rates_segments
