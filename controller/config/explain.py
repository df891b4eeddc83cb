"""Pydantic's errors, in the words of someone who is editing a YAML file."""

from functools import lru_cache
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from flowshift.controller.config.problems import KeyPath, Problem
from flowshift.controller.config.schema import Config
from flowshift.controller.errors import suggest

_CAUSES = {
    "missing": "this key is required",
    "model_type": "expected a mapping of keys to values, not {found}",
    "dict_type": "expected a mapping of keys to values, not {found}",
    "tuple_type": "expected a list, not {found}",
    "string_type": "expected text, not {found}",
    "string_too_short": "must not be empty",
    "int_type": "expected a whole number, not {found}",
    "int_parsing": "expected a whole number, not {found}",
    "float_type": "expected a number, not {found}",
    "float_parsing": "expected a number, not {found}",
    "finite_number": "expected a number, not {found}",
    "bool_type": "expected true or false, not {found}",
    "bool_parsing": "expected true or false, not {found}",
    "greater_than": "must be more than {gt:g}, not {found}",
    "greater_than_equal": "must be at least {ge}, not {found}",
    "less_than": "must be less than {lt:g}, not {found}",
    "less_than_equal": "must be at most {le}, not {found}",
    "too_short": "must not be empty",
    "too_long": "takes at most {max_length} items",
    "value_error": "{error}",
}


def explain(error: ValidationError, root: type[BaseModel] = Config) -> list[Problem]:
    details = error.errors(include_url=False)
    problems = [Problem(_cause(detail, root), detail["loc"]) for detail in details]
    # A misspelt key is one mistake, though it also leaves the right key missing.
    suggested = {(problem.path[:-1], problem.cause) for problem in problems}
    return [
        problem
        for problem, detail in zip(problems, details, strict=True)
        if detail["type"] != "missing"
        or (problem.path[:-1], _unknown_key(problem.path, root)) not in suggested
    ]


def _cause(detail: ErrorDetails, root: type[BaseModel]) -> str:
    if detail["type"] == "extra_forbidden":
        return _unknown_key(detail["loc"], root)
    if template := _CAUSES.get(detail["type"]):
        return template.format(found=_describe(detail["input"]), **detail.get("ctx", {}))
    return detail["msg"]


def _describe(value: object) -> str:
    if isinstance(value, str | int):
        text = str(value)
        return f"'{text}'" if len(text) <= 40 else f"'{text[:40]}...'"
    if value is None:
        return "an empty value"
    return "a list" if isinstance(value, list) else "a mapping"


def _unknown_key(path: KeyPath, section: type[BaseModel]) -> str:
    for step in path[:-1]:
        if isinstance(step, str):
            section = _section_in(section.model_fields[step].annotation)
    return _advice_on(str(path[-1]), section)


@lru_cache(4096)  # An alias can repeat one mistake ten thousand times.
def _advice_on(key: str, section: type[BaseModel]) -> str:
    keys = [field.alias or name for name, field in section.model_fields.items()]
    return f"unknown key; {suggest(key, keys)}"


def _section_in(annotation: Any) -> Any:
    """`Slo` from `Slo`, `Slo | None` or `tuple[Slo, ...]`."""
    return next(iter(get_args(annotation)), annotation)
