import gzip
import json

import pytest

OUTSIDE = {"address": "203.0.113.5", "port": 40112}


def line(time, event, host=None, **more):
    fields = {"version": 1, "time": f"2031-07-04T{time}.000000+0000", "function": "edge/nat"}
    fields["event"] = event
    if host:
        inside = {"address": f"10.0.0.{host}", "port": 5000}
        fields |= {"protocol": "UDP", "inside": inside, "outside": OUTSIDE} | more
    return json.dumps(fields, separators=(",", ":")) + "\n"


@pytest.fixture
def holders(flowshift):
    def ask(*logs, at="12:00:03"):
        time = f"2031-07-04 {at} UTC"
        process = flowshift.start("who", "203.0.113.5:40112", *logs, "--at", time, "--json")
        found = json.loads(process.communicate()[0])["holders"]
        assert process.returncode == (0 if found else 1)
        return [int(each["inside"]["address"].split(".")[-1]) for each in found]

    return ask


BLOCK = {"address": "203.0.113.5", "first_port": 40000, "last_port": 40511}
CASES = {
    "within": ([line("12:00:00", "created", 1), line("12:00:09", "ended", 1)], [1]),
    "after": ([line("11:00:00", "created", 1), line("12:00:02", "ended", 1)], []),
    "out of order": ([line("12:00:02", "ended", 1), line("11:00:00", "created", 1)], []),
    "before a crash": ([line("12:00:00", "created", 1), line("12:00:09", "started")], [1]),
    "after a crash": ([line("11:00:00", "created", 1), line("12:00:00", "started")], []),
    "taken by another": ([line("11:00:00", "created", 1), line("12:00:00", "created", 2)], [2]),
    "without beginnings": (
        [line("12:01:00", "ended", 1), line("12:02:00", "ended", 2, protocol="TCP")],
        [1, 2],
    ),
    "two ends": ([line("12:01:00", "ended", 1), line("12:02:00", "ended", 2)], [1]),
    "in a block": ([line("12:00:00", "block_allocated", 3, outside=BLOCK)], [3]),
}


@pytest.mark.parametrize(("lines", "expected"), CASES.values(), ids=CASES)
def test_names_the_host(holders, tmp_path, lines, expected):
    (tmp_path / "nat.jsonl").write_text("".join(lines))
    assert holders(tmp_path / "nat.jsonl") == expected


def test_reads_rotated_files_once_and_passes_a_cut_line(holders, tmp_path):
    (tmp_path / "nat.jsonl.2.gz").write_bytes(
        gzip.compress(line("11:00:00", "created", 1).encode())
    )
    (tmp_path / "nat.jsonl").write_text(
        line("13:00:00", "ended", 1) + line("14:00:00", "created", 2)[:-2]
    )
    assert holders(tmp_path / "nat.jsonl") == [1]
    assert holders(*tmp_path.iterdir()) == [1]
    assert holders(*tmp_path.iterdir(), at="13:30:00") == []


def test_a_restart_of_one_worker_ends_nothing_of_another(holders, tmp_path):
    (tmp_path / "a.jsonl").write_text(line("11:00:00", "created", 1))
    (tmp_path / "b.jsonl").write_text(line("11:30:00", "started"))
    assert holders(tmp_path / "a.jsonl", tmp_path / "b.jsonl") == [1]
