"""The base of every config section."""

import json
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, ClassVar, Literal, get_args, get_origin

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo, field_validator


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [] if value is None else [value]


def not_boolean(value: Any) -> Any:
    """Pydantic would take true for 1."""
    if isinstance(value, bool):
        raise ValueError("expected a value, not true or false")
    return value


OneOrMore = BeforeValidator(_listed)
Share = Annotated[float, Field(ge=0, lt=1)]


class Section(BaseModel):
    """A group of settings. Each field's docstring becomes its entry in the config reference."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True, serialize_by_alias=True
    )

    not_in_cache_key: ClassVar[frozenset[str]] = frozenset()
    """Settings that change how the work is done but not its result."""

    @field_validator("*", mode="before")
    @classmethod
    def _as_typed(cls, value: Any, info: ValidationInfo) -> Any:
        allowed = list(alternatives(cls.model_fields[str(info.field_name)].annotation))
        if bool not in allowed:
            not_boolean(value)
        if isinstance(value, str) and value.lower() in allowed:
            return value.lower()
        if value is None and any(is_section(kind) for kind in allowed) and type(None) not in allowed:
            return {}
        return value

    @classmethod
    def by_type(cls) -> "Mapping[str, type[Section]]":
        """The subclass for each value of `type`, where that decides which settings there are."""
        return {}

    def refuse_unused(self, kind: str | None, only_for: Mapping[str, tuple[str, ...]]) -> None:
        """Refuses a setting that is given, but is for other kinds than this."""
        for name, field in type(self).model_fields.items():
            if kind and kind not in only_for.get(name, (kind,)) and getattr(self, name) != field.default:
                raise ValueError(f"{name} has no effect on {kind}; it is for {', '.join(only_for[name])}")

    def cache_key(self) -> dict[str, Any]:
        """The value of every setting that decides the result, given or not, for a stage's fingerprint."""
        text = self.model_dump_json(exclude=set(self.not_in_cache_key))
        # A default of 1 comes back from a manifest as 1.0, and is the same value.
        settings = json.loads(text, parse_int=float)
        for name, value in self:
            if isinstance(value, Section) and name in settings:
                settings[name] = value.cache_key()
        return settings

    def stated(self) -> dict[str, Any]:
        """Those of the settings that decide the result which differ from their defaults, for showing to the user."""
        settings = self.model_dump(mode="json", exclude_defaults=True, exclude=set(self.not_in_cache_key))
        for name, value in self:
            if isinstance(value, Section) and name in settings:
                settings[name] = value.stated()
                # A section that is off by default says something even when it is empty.
                if not settings[name] and type(self).model_fields[name].default is not None:
                    del settings[name]
        return settings


def flattened(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings by dotted key."""
    found: dict[str, Any] = {}
    for name, value in settings.items():
        found |= flattened(value, f"{prefix}{name}.") if value and isinstance(value, dict) else {prefix + name: value}
    return found


def is_section(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, Section)


def alternatives(annotation: Any) -> Iterator[Any]:
    """The plain types and literal values that an annotation is made of."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        yield from arguments
    elif origin is None:
        yield annotation
    else:
        for argument in arguments[:1] if origin is Annotated else arguments:
            yield from alternatives(argument)
