"""The order check for millions of generated packets, before and after NAT.

Generated packets are untagged IPv4, all of one size. Replay keeps timestamps, so once those are
unique they say which packet is which, whatever happened to the addresses.
"""

from typing import NamedTuple

import numpy as np

_FILE_HEADER = 24
_PROTOCOL, _IP_CHECKSUM, _SOURCE, _DESTINATION, _SOURCE_PORT = 23, 24, 26, 30, 34
_UDP_CHECKSUM, _TCP_CHECKSUM = 40, 50
_CHUNK = 200_000


class Faults(NamedTuple):
    lost: int = 0
    duplicated: int = 0
    reordered: int = 0
    altered: int = 0
    #: Packets whose source differs from that of the one before in their flow.
    remapped: int = 0


def map_records(path, mode="r"):
    size = int(np.fromfile(path, "<u4", count=1, offset=_FILE_HEADER + 8)[0])
    record = [("seconds", "<u4"), ("ns", "<u4"), ("lengths", "<u8"), ("frame", "u1", size)]
    return np.memmap(path, record, mode, offset=_FILE_HEADER)


def make_timestamps_unique(path):
    """Spaces the packets a microsecond apart, and returns them."""
    records = map_records(path, "r+")
    records["seconds"], records["ns"] = np.divmod(np.arange(len(records)) * 1000, 10**9)
    return records


def find_faults(sent, received):
    sent_times = _times(sent)
    assert np.all(sent_times[1:] > sent_times[:-1])
    origins = np.searchsorted(sent_times, _times(received)).clip(max=len(sent) - 1)
    arrivals = np.bincount(origins, minlength=len(sent))

    # A stable sort by flow leaves each flow's packets in the order that they came out.
    addresses = _field(sent, _SOURCE, 8)[origins]
    ports = (_field(sent, _SOURCE_PORT, 4) << 8 | _field(sent, _PROTOCOL, 1))[origins]
    by_flow = np.lexsort((ports, addresses))
    same_flow = (np.diff(addresses[by_flow]) == 0) & (np.diff(ports[by_flow]) == 0)
    sources = _field(received, _SOURCE, 4) << 16 | _field(received, _SOURCE_PORT, 2)

    return Faults(
        lost=np.count_nonzero(arrivals == 0),
        duplicated=np.count_nonzero(arrivals > 1),
        reordered=np.count_nonzero(same_flow & (np.diff(origins[by_flow]) < 0)),
        altered=sum(
            _altered(sent[origins[start : start + _CHUNK]], received[start : start + _CHUNK])
            for start in range(0, len(received), _CHUNK)
        ),
        remapped=np.count_nonzero(same_flow & (np.diff(sources[by_flow]) != 0)),
    )


def source_addresses(records):
    return np.unique(_field(records, _SOURCE, 4)).tolist()


def _times(records):
    return records["seconds"].astype(np.int64) * 10**9 + records["ns"]


def _field(records, start, size):
    field = np.ascontiguousarray(records["frame"][:, start : start + size])
    return field.view(f">u{size}").ravel().astype(np.uint64)


def _altered(sent, received):
    """How many packets differ in more than their source and checksums."""
    differs = sent["frame"] != received["frame"]
    differs[:, _IP_CHECKSUM:_DESTINATION] = False
    differs[:, _SOURCE_PORT : _SOURCE_PORT + 2] = False
    for protocol, checksum in ((6, _TCP_CHECKSUM), (17, _UDP_CHECKSUM)):
        differs[sent["frame"][:, _PROTOCOL] == protocol, checksum : checksum + 2] = False
    stamps_differ = (sent["lengths"] != received["lengths"]) | (_times(sent) != _times(received))
    return np.count_nonzero(differs.any(axis=1) | stamps_differ)
