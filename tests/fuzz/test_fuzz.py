"""Each parser survives mutated input under ASan and UBSan.

These runs are short and repeat exactly. `make fuzz` runs them for longer, guided by libFuzzer.
"""

import gzip
import lzma
import os
import random
import struct
import subprocess
from pathlib import Path
from socket import inet_aton

import pytest

from tests.support import captures, subscribers, tools, traffic
from tests.support.command import ROOT, TIMEOUT_S

PROGRAMS = Path(os.environ.get("FLOWSHIFT_FUZZERS", ROOT / "build/address")) / "tests/fuzz"
SECONDS = int(os.environ.get("FLOWSHIFT_FUZZ_SECONDS", 0))

pytestmark = pytest.mark.sanitized


def joined(group):
    """In the format of frames.h."""
    return b"".join(bytes([len(frame), 0]) + frame for frame in group)


def frames(_folder):
    chance = random.Random(1)
    groups = [[frame] for frame in traffic.shapes()] + traffic.conversations()
    groups += [chance.sample(traffic.shapes(), 3) for _ in range(8)]
    return [joined(group) for group in groups]


def routed_frames(_folder):
    """For the addresses of router.cc, which puts the IP checksums right."""
    station = bytes.fromhex("020000000107")

    def arp(operation, sender, target):
        header = b"\xff" * 6 + station + struct.pack("!3H2BH", 0x806, 1, 0x800, 6, 4, operation)
        return header + station + inet_aton(sender) + bytes(6) + inet_aton(target)

    def ip(destination, protocol, body, ttl=64, options=b""):
        length = 20 + len(options)
        header = struct.pack(
            "!HBxH4xBB2x", 0x800, 0x40 | length // 4, length + len(body), ttl, protocol
        )
        addresses = inet_aton("10.0.0.7") + inet_aton(destination)
        return bytes.fromhex("020000000000") + station + header + addresses + options + body

    ping, udp = bytes.fromhex("0800f7ff00000000"), bytes.fromhex("1388000900080000")
    groups = [
        [arp(1, "10.0.0.7", "10.0.0.1"), arp(1, "203.0.113.9", "203.0.113.20")],
        [ip("198.51.100.1", 17, udp), arp(2, "203.0.113.254", "203.0.113.1")],
        [ip("10.0.0.9", 17, udp)],
        [ip("10.0.0.1", 17, udp)],
        [ip("10.0.0.1", 1, ping)],
        [ip("10.0.0.1", 1, ping, options=b"\x01" * 8)],
        [ip("198.51.100.1", 1, ping, ttl=1)],
    ]
    return [joined(group) for group in groups]


def capture_files(folder):
    links = (0, 1, 9, 50, 101, 104, 108, 113, 276)
    packets = [captures.whole(traffic.shapes()[0], link) for link in links]
    files = [captures.write_pcap(folder / "seed", [each] * 2).read_bytes() for each in packets]
    files += [captures.write_pcap(folder / "seed", packets[1:2], order=">").read_bytes()]
    files += [
        captures.write_pcapng(folder / "seed", packets[n : n + 2]).read_bytes() for n in range(8)
    ]
    members = [
        gzip.compress(files[0], mtime=0),
        lzma.compress(files[0], preset=0),
        captures.zstd_frame(files[0]),
    ]
    return [*files, *(member * 2 for member in members)]


def rule_files(_folder):
    text = (ROOT / "configs/example.rules").read_bytes()
    options = [
        b'content:"a"; byte_test:2,>,7,1,relative,string,hex; byte_jump:1,0,relative,align;',
        b"byte_extract:1,0,n; byte_math:bytes 1,offset n,oper <<,rvalue n,result m; isdataat:m;",
        b'base64_decode:bytes 9,offset 2; base64_data; content:!"b"; distance:-1; within:5;',
        b'http.uri; url_decode; to_md5; bsize:2<>40; pcre:"/(a|b)\\x41+[^]]/Ri";',
        b"flowbits:isset,a|b; threshold:type both,track by_src,count 2,seconds 9; ip_proto:!gre;",
    ]
    rules = [b"alert ip any any -> any any (%s sid:1" % each for each in options]
    return [rule + b";)\n" for rule in (*text.split(b";)\n")[:-1], *rules)]


def flow_payloads(_folder):
    """In the format of intrusion.cc."""
    up, down, gre, ip_in_ip, dns, vxlan, geneve = 0, 1, 18, 20, 24, 28, 30

    def sent(*messages):
        pieces = [
            (how, text[at : at + 255]) for how, text in messages for at in range(0, len(text), 255)
        ]
        return b"".join(bytes([len(piece), how]) + piece for how, piece in pieces)

    def sized(size, body):
        return len(body).to_bytes(size) + body

    def handshake(kind, body):
        return b"\x16\3\3" + sized(2, bytes([kind]) + sized(3, body))

    def der(tag, *parts):
        return bytes([tag, 0x81]) + sized(1, b"".join(parts))

    post = b"POST http://h:1/a/../%u0065%c0%af?b HTTP/1.1\r\nCookie: a\r\n b\r\nCookie: c\r\n"
    post += b"Transfer-Encoding: chunked\r\n\r\n2;x\r\nab\r\n0\r\nT: 1\r\n\r\n"
    get = b"GET / HTTP/1.1\r\nHost: [::1]:80\r\n\r\n"
    zipped = b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\n\r\n"
    lists = b"\0\0" + sized(2, sized(2, b"\0" + sized(2, b"a.org")))
    lists += b"\0\x10" + sized(2, sized(2, b"\2h2")) + b"\0\x0a\0\4\0\2\0\x17\0\x0b\0\2\1\0"
    hello = handshake(1, b"\3\3" + bytes(33) + b"\0\2\0\x2f\1\0" + sized(2, lists))
    name = der(0x30, der(0x31, der(0x30, der(6, b"\x55\4\3"), der(12, b"site"))))
    names = der(0x30, der(6, b"\x55\x1d\x11"), der(4, der(0x30, der(0x82, b"a.org"))))
    fields = der(2, b"\1"), der(0x30), name, der(0x30), name, der(0x30), der(0xA3, der(0x30, names))
    answer = handshake(2, b"\3\3" + bytes(33) + b"\0\x2f\0")
    answer += handshake(11, sized(3, sized(3, der(0x30, der(0x30, *fields)))))
    query = b"\0\1\1\0\0\1\0\0\0\0\0\0\1a\3org\0\0\1\0\1"
    reply = b"\0\1\x81\0\0\1\0\1" + query[8:] + b"\xc0\x0c\0\1\0\1" + bytes(4) + b"\0\4abcd"
    frames = random.Random(1).sample(traffic.shapes(), 3)
    return [
        sent((up, post), (down, b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nab"), (up, get)),
        sent((up, get), (down, zipped + gzip.compress(b"page" * 20_000, mtime=0))),
        sent((up, b"CONNECT a:1 HTTP/1.1\r\n\r\n"), (down, b"HTTP/1.1 200\r\n\r\n"), (up, hello)),
        sent((up, hello), (down, answer), (up, b"\x17\3\3\0\2ab"), (up, b"\x17\3\3\0\2ab")),
        sent((dns, query), (dns + down, reply)),
        sent((up, sized(2, query)), (down, sized(2, reply))),
        *(
            sent(
                (gre, b"\x10\0\x88\xbe" + bytes(12) + frame),
                (gre, b"\x30\x01\x88\x0b" + bytes(8) + b"\xff\3\0\x21" + frame[14:]),
                (ip_in_ip, frame[14:]),
                (vxlan, b"\x08" + bytes(7) + frame),
                (geneve, b"\1\0\x65\x58" + bytes(8) + frame),
            )
            for frame in frames
        ),
    ]


def subscriber_input(_folder):
    table = (ROOT / "configs/subscribers.csv").read_text()
    up, down = subscribers.upstream(7), subscribers.downstream(7)
    groups = [[up], [up, down], [subscribers.arp_request(7), down], [up] * 14]
    return [table.encode(), table.encode("utf-16"), *map(joined, groups)]


def fuzz(name, seeds, runs, folder):
    corpus = folder / "corpus"
    corpus.mkdir()
    for number, seed in enumerate(seeds):
        (corpus / f"{number:03}").write_bytes(seed)
    limit = f"-max_total_time={SECONDS}" if SECONDS else f"-runs={runs}"
    command = [tools.sanitized(PROGRAMS / f"fuzz_{name}"), limit, "-seed=1", corpus]
    return subprocess.run(
        command,
        cwd=folder,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=SECONDS + TIMEOUT_S,
    )


@pytest.mark.parametrize(
    ("name", "seeds", "runs"),
    [
        ("packets", frames, 10_000),
        ("verifier", frames, 50_000),
        ("router", routed_frames, 10_000),
        ("captures", capture_files, 20_000),
        ("rules", rule_files, 20_000),
        ("intrusion", flow_payloads, 4000),
        ("subscribers", subscriber_input, 4000),
    ],
)
def test_a_parser_survives(name, seeds, runs, tmp_path):
    result = fuzz(name, seeds(tmp_path), runs, tmp_path)
    assert result.returncode == 0, result.stderr[-8000:]
    assert "Done" in result.stderr
    print(name, *result.stderr.splitlines()[-2:], sep="\n")


def test_a_seeded_fault_is_caught(tmp_path):
    result = fuzz("seeded_fault", [b"\x03" + bytes(15)], 20_000, tmp_path)
    assert "heap-buffer-overflow" in result.stderr
