"""The tables of keys in docs/configuration.md, made from the JSON Schema."""

import json
import re
import textwrap
from collections.abc import Iterator

from flowshift.controller.config.json_schema import DEFAULT_IN_WORDS, Schema

_WIDTH = 100


def markdown(schema: Schema) -> str:
    """A heading for each top-level key, and one for each section whose description has details."""
    blocks: list[str] = []
    detailed: dict[str, Schema] = {}
    for key, section in schema["properties"].items():
        shown = len(detailed)
        blocks += _section(f"## {key}", section["description"], section, detailed)
        for name, inner in list(detailed.items())[shown:]:
            details = inner["description"].partition("\n\n")[2]
            blocks += _section(f"### {name}", details, inner, detailed)
    return "\n\n".join(blocks)


def _section(heading: str, text: str, section: Schema, detailed: dict[str, Schema]) -> list[str]:
    blocks = [heading, textwrap.fill(_linked(text), _WIDTH, break_on_hyphens=False)]
    if rows := list(_rows(section, "", detailed)):
        blocks.append("\n".join(["| Key | Default | Meaning |", "|---|---|---|", *rows]))
    return blocks


def _rows(section: Schema, prefix: str, detailed: dict[str, Schema]) -> Iterator[str]:
    """Adds to `detailed` the sections that need a heading of their own."""
    section = section.get("items", section)
    for key, value in section.get("properties", {}).items():
        summary, _, details = value["description"].partition("\n\n")
        meaning, _, in_words = summary.partition(DEFAULT_IN_WORDS)
        default = in_words.removesuffix(".") or _default(value)
        if key in section.get("required", ()):
            default = "required"
        if details:
            detailed.setdefault(key, value)
            meaning += f" See [{key}](#{key})."
        yield f"| `{prefix}{key}` | {default} | {_linked(meaning).removesuffix('.')} |"
        if not details:
            yield from _rows(value, f"{prefix}{key}{'[]' if 'items' in value else ''}.", detailed)


def _default(value: Schema) -> str:
    match value.get("default"):
        case None:
            # The rows that follow give the defaults of a section that is always there.
            is_plain_section = "properties" in value and "\n\n" not in value["description"]
            return "" if is_plain_section else "none"
        case str(text):
            return f"`{text}`"
        case other:
            return f"`{json.dumps(other)}`"


def _linked(text: str) -> str:
    return re.sub(r"docs/([\w/-]+\.md)(#[\w-]+)?", r"[\1](\1\2)", text)
