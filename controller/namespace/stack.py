"""The kernel's network stack in the namespace, as the worker's ports need it."""

import errno
import fcntl
import os
import re
import socket
import struct
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from ipaddress import IPv6Address
from pathlib import Path

from flowshift.controller.config.fields import IpAddress, IpNetwork
from flowshift.controller.errors import InputError
from flowshift.controller.namespace.layout import Layout, Link
from flowshift.controller.namespace.rtnetlink import Rtnetlink

_TUNSETIFF, _TAP_WITHOUT_HEADER = 0x400454CA, 0x1002
_LOOPBACK = 1
#: The routing table of the prefixes that a host of a cluster wants announced.
_ANNOUNCEMENTS = 74
_SETTINGS = Path("/proc/sys/net")
#: For each tap and VLAN device. A new namespace copies the machine's own IPv4 settings.
_DEVICE_SETTINGS = {
    "ipv4/conf/{}/forwarding": 0,
    "ipv4/conf/{}/accept_source_route": 0,
    "ipv4/conf/{}/accept_redirects": 0,
    "ipv4/conf/{}/arp_ignore": 1,
    "ipv4/conf/{}/arp_announce": 2,
    "ipv4/conf/{}/proxy_arp": 0,
    "ipv4/conf/{}/promote_secondaries": 1,
    "ipv4/conf/{}/rp_filter": 0,
    "ipv4/neigh/{}/delay_first_probe_time": 1,
    "ipv6/neigh/{}/delay_first_probe_time": 1,
    # Only a router says so in its advertisements. It is never given a packet to forward.
    "ipv6/conf/{}/forwarding": 1,
    "ipv6/conf/{}/accept_dad": 0,
    "ipv6/conf/{}/keep_addr_on_down": 1,
    "ipv6/conf/{}/ndisc_notify": 1,
}


class Stack:
    """Each method raises InputError or OSError."""

    def __init__(self, port_names: Sequence[str], *, is_shared: bool) -> None:
        """Other programs may use a shared namespace, so there IPv6 is on even without addresses."""
        self._port_names = port_names
        self._is_shared = is_shared
        self._kernel = Rtnetlink()
        self._layout = Layout()
        self._is_adopted = False
        self._announced: set[IpNetwork] = set()
        with _doing("set up the routed hop's network namespace"):
            self._kernel.set_up(_LOOPBACK)
            _set("ipv4/conf/all/rp_filter", 0)
            _set("ipv6/conf/all/forwarding", 1)
            # The kernel announces an address just before it can be bound. BIRD tries only once, and
            # would have no BFD after a worker's restart.
            for family in ("ipv4", "ipv6"):
                _set(f"{family}/ip_nonlocal_bind", 1)

    def open_tap(self, port: int, mac: bytes, mtu: int, cleanup: ExitStack) -> tuple[int, int]:
        """Its descriptor and its index."""
        link = Link(port, 0)
        name = self._name_of(link)
        with _doing("open /dev/net/tun, which a routed hop needs (modprobe tun)"):
            tap = os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK)
        with _doing(f"make the tap {name} for port {self._port_names[port]}"):
            cleanup.callback(os.close, tap)
            fcntl.ioctl(tap, _TUNSETIFF, struct.pack("16sH22x", name.encode(), _TAP_WITHOUT_HEADER))
            self._kernel.set_link(self._index_of(link), mac, mtu)
            # The port's own device may have the link-local address that follows from the MAC.
            _set(f"ipv6/conf/{name}/stable_secret", IPv6Address(int.from_bytes(mac)))
            self._bring_up(link)
        self._layout = Layout()
        return tap, self._index_of(link)

    def adopt_tap(self, port: int) -> int:
        """The index of one that another worker has made, and has configured as this one would."""
        self._is_adopted = True
        return self._index_of(Link(port, 0))

    def resolve(self, index: int, address: IpAddress) -> None:
        """The device may have gone meanwhile, and a full table is tried again."""
        with suppress(OSError):
            self._kernel.use_neighbour(index, address)

    def announce(self, prefixes: set[IpNetwork]) -> None:
        """They lead to a tap, so that they go with it if the worker dies."""
        for prefix in self._announced - prefixes:
            with suppress(OSError):
                self._kernel.delete_route(prefix, _ANNOUNCEMENTS)
        self._announced &= prefixes
        for prefix in prefixes - self._announced:
            # IPv6 may be off.
            with _doing(f"announce {prefix}") if prefix.version == 4 else suppress(OSError):
                self._kernel.add_to_table(_ANNOUNCEMENTS, prefix, self._index_of(Link(0, 0)))
            self._announced.add(prefix)

    def configure(self, wanted: Layout) -> None:
        """All of it or nothing. What others have added stays."""
        try:
            if not self._is_adopted:
                self._change(self._layout, wanted)
        except InputError:
            with suppress(InputError):
                self._change(wanted, self._layout)
            raise
        self._layout, self._is_adopted = wanted, False

    def _change(self, old: Layout, new: Layout) -> None:
        """The kernel takes routes away with a link's last IPv4 address, a routing daemon's too. So
        new ones come before the removals, and the routes after them."""
        for link in old.addresses.keys() & new.addresses.keys():
            for address in set(new.addresses[link]).difference(old.addresses[link]):
                if address.version == 4:
                    with suppress(OSError):
                        self._kernel.add_address(self._index_of(link), address)
        for prefix in old.routes.keys() - new.routes.keys():
            with suppress(OSError):
                self._kernel.delete_route(prefix)
        for link, addresses in old.addresses.items():
            with suppress(OSError):
                if link.vlan and link not in new.addresses:
                    self._kernel.delete_link(self._index_of(link))
            for address in set(addresses).difference(new.addresses.get(link, ())):
                with suppress(OSError):
                    self._kernel.delete_address(self._index_of(link), address)
        for link in new.addresses:
            self._add_link(link, new)
        for prefix, hops in new.routes.items():
            with _doing(f"add the route to {prefix}"):
                self._kernel.replace_route(prefix, [(self._index_of(at), to) for at, to in hops])

    def _add_link(self, link: Link, layout: Layout) -> None:
        name, addresses = self._name_of(link), layout.addresses[link]
        if link.vlan and not Path(_SETTINGS, "ipv4/conf", name).exists():
            with _doing(f"make the VLAN device {name}"):
                self._kernel.add_vlan(name, self._index_of(Link(link.port, 0)), link.vlan)
                self._bring_up(link)
        if not self._is_shared:
            has_ipv6 = any(each.version == 6 for each in addresses)
            _set(f"ipv6/conf/{name}/disable_ipv6", int(not has_ipv6))
        for address in addresses:
            with _doing(f"give {name} the address {address}"):
                self._kernel.add_address(self._index_of(link), address)

    def _bring_up(self, link: Link) -> None:
        name = self._name_of(link)
        for setting, value in _DEVICE_SETTINGS.items():
            _set(setting.format(name), value)
        _set(f"ipv6/conf/{name}/disable_ipv6", int(not self._is_shared))
        self._kernel.set_up(self._index_of(link))

    def _name_of(self, link: Link) -> str:
        """A device's name has at most 15 characters, of which a VLAN's number may take five."""
        name = self._port_names[link.port]
        is_fit = re.fullmatch(r"(?!(all|default|lo|port\d+)$)[\w-]{1,10}", name, re.ASCII)
        return (name if is_fit else f"port{link.port}") + (f".{link.vlan}" if link.vlan else "")

    def _index_of(self, link: Link) -> int:
        return socket.if_nametoindex(self._name_of(link))


def _set(setting: str, value: object) -> None:
    """A kernel without IPv6, or a device with too small an MTU for it, lacks its settings."""
    with suppress(FileNotFoundError):
        (_SETTINGS / setting).write_text(str(value))


@contextmanager
def _doing(action: str) -> Iterator[None]:
    causes = {
        errno.EOPNOTSUPP: "the kernel lacks the driver; run `modprobe 8021q`",
        errno.EBUSY: "another worker has a port of that name in this namespace",
        errno.EPERM: "it needs root or CAP_NET_ADMIN",
    }
    try:
        yield
    except OSError as error:
        cause = causes.get(error.errno or 0, error.strerror or str(error))
        raise InputError(f"cannot {action}: {cause}") from None
