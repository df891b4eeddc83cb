"""A capture with one conversation for each of a sample of rules, made to match that rule."""

import gzip
import re
import struct
from collections.abc import Iterator, Sequence
from ipaddress import IPv4Address
from pathlib import Path
from random import Random

from flowshift.experiments.suricata.payloads import Rule, parse_rule

#: Whether the client sends it, and its bytes.
Message = tuple[bool, bytes]

_PCAP_HEADER = struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1)
_START_S = 1_700_000_000
_SEGMENT = 1400
_PORTS = {"HTTP": 80, "FILE_DATA": 80, "ORACLE": 1521, "SSH": 22}
_FIN, _SYN, _PSH, _ACK = 0x01, 0x02, 0x08, 0x10


def write_traffic(path: Path, rules: Sequence[str], count: int, seed: int) -> None:
    chance = Random(seed)
    with path.open("wb") as file:
        file.write(_PCAP_HEADER)
        for number, line in enumerate(chance.sample(rules, min(count, len(rules)))):
            for index, frame in enumerate(_frames(parse_rule(line, chance), number, chance)):
                lengths = len(frame), len(frame)
                file.write(struct.pack("<4I", _START_S + number, 100 * index, *lengths) + frame)


def _frames(rule: Rule, number: int, chance: Random) -> Iterator[bytes]:
    _, protocol, *source, _, destination_address, destination_port = rule.header
    is_upstream = not re.search("to_client|from_server", rule.options.get("flow", ""))
    is_inbound = "EXTERNAL" in source[0] or "EXTERNAL" not in destination_address
    ends = [
        (_address(source[0], number, not is_inbound), _port(source[1], chance)),
        (_address(destination_address, number, is_inbound), _port(destination_port, chance)),
    ]
    client, server = ends if is_upstream else ends[::-1]
    payload = rule.payload("payload")
    if size := re.fullmatch(r"\s*>?(\d{1,3})", rule.options.get("dsize", "")):
        payload = payload.ljust(int(size[1]) + (">" in size[0]), b"a")

    if protocol in ("udp", "ip"):
        header = struct.pack("!4H", ends[0][1], ends[1][1], 8 + len(payload), 0)
        yield _frame(ends[0][0], ends[1][0], 17, header + payload)
    elif protocol == "http" or any(piece.buffer != "payload" for piece in rule.pieces):
        yield from _connection(client, server, _http(rule, is_upstream, chance))
    elif protocol == "tls":
        yield from _connection(client, server, _tls(payload, is_upstream))
    else:
        yield from _connection(client, server, [(is_upstream, payload)])


def _address(text: str, number: int, is_inside: bool) -> bytes:
    if named := re.search(r"(?<![!\d.])\d+\.\d+\.\d+\.\d+", text):
        return IPv4Address(named[0]).packed
    return (IPv4Address("10.1.0.1" if is_inside else "198.18.0.1") + number).packed


def _port(text: str, chance: Random) -> int:
    if named := re.match(r"\[?(?:(\d+)|\$(\w+)_PORTS)", text):
        return int(named[1] or _PORTS.get(named[2], 8888))
    return chance.randrange(32768, 61000)


def _http(rule: Rule, is_upstream: bool, chance: Random) -> list[Message]:
    raw = rule.payload("payload")
    headers = rule.payload("http_header").strip(b"\r\n")
    headers = headers if b":" in headers.split(b"\r\n")[0] else b"X-Note: " + headers
    for name, buffer in (b"User-Agent", "http_user_agent"), (b"Cookie", "http_cookie"):
        if value := rule.payload(buffer):
            headers += b"\r\n" + name + b": " + value
    body = rule.payload("http_client_body") + rule.payload("file_data") + raw
    if rule.payload("file_data") and not raw and chance.random() < 0.3:
        headers += b"\r\nContent-Encoding: gzip"
        body = gzip.compress(body, mtime=0)
    if body and not raw and chance.random() < 0.3:
        headers += b"\r\nTransfer-Encoding: chunked"
        chunks = [body[at : at + 7] for at in range(0, len(body), 7)] + [b""]
        body = b"".join(b"%x\r\n%s\r\n" % (len(chunk), chunk) for chunk in chunks)
    elif body or not is_upstream:
        headers += b"\r\nContent-Length: %d" % len(body)

    request = b"GET / HTTP/1.1\r\nHost: example.com\r\n\r\n"
    response = b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"
    if is_upstream:
        uri = rule.payload("http_uri")
        uri = re.sub(rb"[\0- %\x7f-\xff]", lambda byte: b"%%%02x" % byte[0][0], uri)
        method = rule.payload("http_method").strip() or (b"POST" if body else b"GET")
        line = b"%s /%s HTTP/1.1" % (method, uri.removeprefix(b"/"))
        host = b"" if b"host:" in headers.lower() else b"\r\nHost: example.com"
        request = b"%s\r\n%s%s\r\n\r\n%s" % (line, headers, host, body)
    else:
        status = rule.payload("http_stat_code") or b"200"
        response = b"HTTP/1.1 %s OK\r\n%s\r\n\r\n%s" % (status, headers, body)
    return [(True, request), (False, response)]


def _tls(payload: bytes, is_upstream: bool) -> list[Message]:
    def record(kind: int, body: bytes) -> bytes:
        return struct.pack("!BHHI", 22, 0x303, 4 + len(body), kind << 24 | len(body)) + body

    start = b"\3\3" + bytes(33)
    hellos = record(1, start + b"\0\2\0\x2f\1\0"), record(2, start + b"\0\x2f\0")
    return [(True, hellos[0]), (False, hellos[1]), (is_upstream, record(12, payload))]


def _connection(
    client: tuple[bytes, int], server: tuple[bytes, int], messages: Sequence[Message]
) -> Iterator[bytes]:
    sent = {True: 1000, False: 5000}

    def segment(is_upstream: bool, flags: int, data: bytes = b"") -> bytes:
        sender, receiver = (client, server) if is_upstream else (server, client)
        numbers = sent[is_upstream], sent[not is_upstream] if flags & _ACK else 0
        header = struct.pack("!2H2I2BH4x", sender[1], receiver[1], *numbers, 0x50, flags, 65535)
        sent[is_upstream] += len(data) + bool(flags & (_SYN | _FIN))
        return _frame(sender[0], receiver[0], 6, header + data)

    yield from (segment(True, _SYN), segment(False, _SYN | _ACK), segment(True, _ACK))
    for is_upstream, data in messages:
        for at in range(0, len(data), _SEGMENT):
            yield segment(is_upstream, _PSH | _ACK, data[at : at + _SEGMENT])
            yield segment(not is_upstream, _ACK)
    yield from (segment(True, _FIN | _ACK), segment(False, _FIN | _ACK), segment(True, _ACK))


def _frame(source: bytes, destination: bytes, protocol: int, body: bytes) -> bytes:
    """Neither engine is asked to verify checksums, so they stay zero."""
    header = struct.pack("!BxH4xBB2x", 0x45, 20 + len(body), 64, protocol) + source + destination
    return bytes.fromhex("020000000001 020000000002 0800") + header + body
