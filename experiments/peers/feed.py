"""Gives a contender its turns, through the feed that is preloaded into it; see feed.cc."""

import os
import socket
import struct
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from flowshift.controller import programs
from flowshift.controller.errors import FlowshiftError
from flowshift.experiments.peers.mixes import Mix

_TURN = struct.Struct("4Q3B4?x")
_SCORE = struct.Struct("9Q")
_START_S = 15.0
_PATIENCE_S = 120.0
#: A contender may keep a few bursts back.
_MOST_UNSENT = 512


class Score(NamedTuple):
    cpu_ns: int
    due: int
    sent: int
    requests: int
    translated: int
    balanced: int
    lost_replies: int
    leaked: int
    wrong_checksums: int


class Duty(NamedTuple):
    """What a contender must have done to every packet."""

    translates: bool
    balances: bool
    keeps_checksums: bool = True


@contextmanager
def environment(**variables: str) -> Iterator[None]:
    """For the programs that start inside the block."""
    before = os.environ.copy()
    os.environ.update(variables)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


class Feed:
    def __init__(self, name: str, folder: Path, mix: Mix, duty: Duty, cleanup: ExitStack) -> None:
        """`folder` is new, and lies beside the script."""
        folder.mkdir()
        self._name, self._folder, self._duty, self._cleanup = name, folder, duty, cleanup
        self._listener = cleanup.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
        self._listener.bind(str(folder / "turns"))
        self._listener.listen()
        self._listener.settimeout(_START_S)
        self._mix = mix

    @contextmanager
    def preloaded(self) -> Iterator[None]:
        """Start the contender inside this block."""
        with environment(
            LD_PRELOAD=str(programs.locate("peers_feed.so")),
            FLOWSHIFT_FEED=str(self._folder),
            # Huge pages for the tables that malloc holds, too.
            GLIBC_TUNABLES="glibc.malloc.hugetlb=1",
        ):
            yield
        try:
            self._peer = self._cleanup.enter_context(self._listener.accept()[0])
        except TimeoutError:
            advice = "FLOWSHIFT_DEBUG=1 shows what it says"
            raise FlowshiftError(f"{self._name} did not start its port; {advice}") from None
        self._peer.settimeout(_PATIENCE_S)
        self._await_score()

    def play(self, first: int, untimed: int, timed: int, cpu: int) -> int:
        """The CPU time of the timed packets, in nanoseconds."""
        mix = self._mix
        shares = mix.replies, mix.new_flows, mix.denied
        flags = mix.is_tcp, mix.is_ipv6, mix.is_tagged, mix.times_the_core_alone
        self._peer.send(_TURN.pack(first, untimed, timed, cpu, *shares, *flags))
        score = self._await_score()
        if fault := fault_in(score, self._duty):
            raise FlowshiftError(f"{self._name} {fault}")
        return score.cpu_ns

    def _await_score(self) -> Score:
        try:
            return Score(*_SCORE.unpack(self._peer.recv(_SCORE.size)))
        except (OSError, struct.error):
            raise FlowshiftError(f"{self._name} stopped taking packets") from None


def fault_in(score: Score, duty: Duty) -> str | None:
    """A contender that skips work must not win by it."""
    if score.leaked:
        return f"sent {score.leaked:,} packets that it should have denied"
    if not 0 <= score.due - score.sent <= _MOST_UNSENT:
        return f"sent {score.sent:,} of {score.due:,} packets"
    if duty.translates and score.translated != score.requests:
        return f"translated {score.translated:,} of {score.requests:,} packets"
    if duty.balances and score.balanced != score.requests:
        return f"balanced {score.balanced:,} of {score.requests:,} packets"
    if score.lost_replies:
        return f"sent {score.lost_replies:,} replies to the wrong place"
    if duty.keeps_checksums and score.wrong_checksums:
        return f"sent {score.wrong_checksums:,} packets with a wrong checksum"
    return None
