"""Bytes that a rule's contents and pcres are likely to match.

It reads rules without the product's parser, so that a fault there cannot hide. A payload that
misses its rule still serves, since both engines must then miss it.
"""

import re
import string
import warnings
from dataclasses import dataclass, field
from random import Random
from typing import Any

_OPTION = re.compile(r"\s*([\w.]+)\s*(?::\s*((?:\\.|[^;\\])*))?;")
_PCRE_BUFFERS = {
    "U": "http_uri",
    "I": "http_uri",
    "H": "http_header",
    "D": "http_header",
    "P": "http_client_body",
    "C": "http_cookie",
    "V": "http_user_agent",
    "M": "http_method",
}
_ALIASES = {"http_raw_uri": "http_uri", "http_raw_header": "http_header"}
_CLASSES = {"DIGIT": string.digits, "WORD": string.ascii_letters, "SPACE": " "}
_PLAIN = string.ascii_letters + string.digits


@dataclass
class Piece:
    buffer: str
    text: bytes
    offset: int = 0
    distance: int | None = None
    is_pcre: bool = False


@dataclass
class Rule:
    header: list[str]
    options: dict[str, str] = field(default_factory=dict)
    pieces: list[Piece] = field(default_factory=list)

    def payload(self, buffer: str) -> bytes:
        """A pcre often spells out the contents before it, and then stands in for them."""
        data = bytearray()
        cursor = 0
        for piece in (each for each in self.pieces if each.buffer == buffer):
            if piece.distance is not None:
                start = max(cursor + piece.distance, 0)
            elif piece.is_pcre and data.lower() in piece.text.lower():
                start = 0
            else:
                start = piece.offset or len(data)
            cursor = start + len(piece.text)
            data += b"a" * (cursor - len(data))
            data[start:cursor] = piece.text
        return bytes(data)


def parse_rule(line: str, chance: Random) -> Rule:
    header, _, options = line.partition("(")
    rule = Rule(header.split())
    sticky = "payload"
    last = Piece("", b"")
    for keyword, value in _OPTION.findall(options):
        rule.options[keyword] = value
        if keyword in ("content", "uricontent"):
            last = Piece("http_uri" if keyword == "uricontent" else sticky, _content(value))
            rule.pieces += [] if value.startswith("!") else [last]
        elif keyword == "pcre" and not value.startswith("!"):
            expression, _, flags = value.strip()[2:-1].rpartition("/")
            buffer = next((_PCRE_BUFFERS[f] for f in flags if f in _PCRE_BUFFERS), sticky)
            text = _example(expression, chance)
            rule.pieces.append(Piece(buffer, text, 0, 0 if "R" in flags else None, is_pcre=True))
        elif keyword in ("file_data", "pkt_data"):
            sticky = "file_data" if keyword == "file_data" else "payload"
        elif keyword.startswith("http_"):
            last.buffer = _ALIASES.get(keyword, keyword)
        elif keyword == "within":
            last.distance = last.distance or 0
        elif keyword in ("offset", "distance") and re.fullmatch(r"-?\d+", value.strip()):
            setattr(last, keyword, int(value))
    return rule


def _content(value: str) -> bytes:
    parts = value.strip().lstrip("! ")[1:-1].split("|")
    return b"".join(
        bytes.fromhex(part.replace(" ", ""))
        if index % 2
        else re.sub(r"\\(.)", r"\1", part).encode("latin-1")
        for index, part in enumerate(parts)
    )


def _example(expression: str, chance: Random) -> bytes:
    """Empty if Python's dialect lacks something that it uses."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = vars(re)["_parser"].parse(expression)
        return _spell(tree, chance, {}).encode("latin-1")
    except (re.error, IndexError, KeyError):
        return b""


def _spell(tree: Any, chance: Random, groups: dict[int, str]) -> str:
    text = ""
    for operation, argument in tree:
        match str(operation):
            case "LITERAL":
                text += chr(argument)
            case "ANY" | "NOT_LITERAL":
                text += chance.choice([c for c in _PLAIN if ord(c) != argument])
            case "IN":
                text += chance.choice(_members(argument))
            case "BRANCH":
                text += _spell(chance.choice(argument[1]), chance, groups)
            case "SUBPATTERN":
                groups[argument[0]] = _spell(argument[3], chance, groups)
                text += groups[argument[0]]
            case "GROUPREF":
                text += groups[argument]
            case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
                count = min(argument[0] + chance.randrange(2), argument[1])
                text += "".join(_spell(argument[2], chance, groups) for _ in range(count))
    return text


def _members(items: Any) -> str:
    members = ""
    for operation, argument in items:
        if str(operation) == "LITERAL":
            members += chr(argument)
        elif str(operation) == "RANGE":
            members += "".join(map(chr, range(argument[0], argument[1] + 1)))
        elif str(operation) == "CATEGORY":
            members += _CLASSES.get(str(argument).removeprefix("CATEGORY_"), "-")
    is_negated = str(items[0][0]) == "NEGATE"
    return "".join(c for c in _PLAIN + "-!" if c not in members) if is_negated else members
