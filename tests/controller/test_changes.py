"""The differences that `apply` shows."""

import time

import pytest

from flowshift.controller.config.changes import differences


@pytest.mark.parametrize(
    ("old", "new", "shown"),
    [
        ("abc", "abc", ""),
        ("", "ab", "+a +b"),
        ("abc", "axc", "-b +x"),
        ("abcd", "bcda", "-a +a"),
        ("xabx", "abx", "-x"),
        ("xabx", "xab", "-x"),
    ],
)
def test_only_what_has_changed_or_moved_is_shown(old, new, shown):
    lines = differences({"k": list(old)}, {"k": list(new)})
    assert " ".join(line.replace(" k: ", "") for line in lines) == shown


def test_a_long_list_takes_little_time():
    old = [f"deny {port}" for port in range(8000)]
    new = [rule if index % 2 else "allow" for index, rule in enumerate(old)]
    began = time.process_time()
    assert len(differences({"rules": old}, {"rules": new})) == len(old)
    assert time.process_time() - began < 1.5
