"""What every mapping in the file has in common."""

from types import NoneType
from typing import Any, get_args

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic.fields import FieldInfo

from flowshift.controller.units import parse_count

#: Begins a key that is only a place for anchors.
EXTENSION_PREFIX = "x-"


class Section(BaseModel):
    """A mapping in the file. A field that ends in `_ns` is a duration under its alias."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _own_keys(cls, value: Any) -> Any:
        """An empty section means its defaults."""
        if not isinstance(value, dict):
            return {} if value is None else value
        return {key: each for key, each in value.items() if not key.startswith(EXTENSION_PREFIX)}

    @field_validator("*", mode="before")
    @classmethod
    def _whole_numbers_as_typed(cls, value: Any, info: ValidationInfo) -> Any:
        if not isinstance(value, str) or not _is_count(cls.model_fields[str(info.field_name)]):
            return value
        count = parse_count(value)
        return value if count is None else count


def _is_count(field: FieldInfo) -> bool:
    """A duration or a size is a whole number too, but has a parser of its own."""
    parts = [*_parts_of(field.annotation), *field.metadata]
    return int in parts and not any(isinstance(part, BeforeValidator) for part in parts)


def _parts_of(annotation: Any) -> list[Any]:
    """`int` and `rule`, from `Annotated[int, rule] | None`."""
    inner = [each for each in get_args(annotation) if each is not NoneType]
    return [part for each in inner for part in _parts_of(each)] if inner else [annotation]
