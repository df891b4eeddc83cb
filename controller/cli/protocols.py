"""IP protocols and endpoints, as the commands read and print them."""

from flowshift.controller.errors import choose

_NUMBERS = {"icmp": 1, "tcp": 6, "udp": 17, "gre": 47, "esp": 50, "icmpv6": 58, "sctp": 132}
PROTOCOL_NAMES = {number: name for name, number in _NUMBERS.items()}


def protocol_number(text: str) -> int:
    if text.isdecimal() and len(text) <= 3:
        return int(text)
    return _NUMBERS[choose(text, _NUMBERS, "protocol")]


def format_endpoint(address: str, port: int) -> str:
    return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"
