"""The interfaces behind `af_packet`, `af_xdp` and `tap` ports."""

import os
from collections.abc import Iterator
from shlex import quote

from flowshift.controller.config.schema import Port
from flowshift.controller.doctor.checks import PortCheck
from flowshift.controller.doctor.files import count
from flowshift.controller.doctor.findings import Finding, ok, problem, unavailable, warning
from flowshift.controller.doctor.host import Host
from flowshift.controller.forwarding_guard import GUARDED_TYPES, forwarding_of
from flowshift.controller.links import find_link
from flowshift.controller.locks import interface_of

_CAP_NET_ADMIN = 12
_LONGEST_NAME = 15
_LARGEST_XDP_MTU = 3822


def interface(host: Host, port: Port) -> Iterator[Finding]:
    name, link = port.device, host.link(port.device)
    ip_link_set = f"ip link set dev {quote(name)}"
    if link is None:
        yield problem(
            f"there is no interface {name}",
            "set 'device' to an interface that this command lists",
            "ip link",
        )
    elif not link.is_ethernet:
        yield problem(
            f"{name} is not an Ethernet device",
            "set 'device' to an Ethernet interface that this command lists",
            "ip link",
        )
    elif not link.is_up:
        yield problem(f"{name} is down", "bring it up", f"{ip_link_set} up")
    elif port.mtu and port.mtu > link.mtu:
        seen = f"{name} has an MTU of {link.mtu:,}, and the port asks for {port.mtu:,}"
        yield problem(seen, "raise it", f"{ip_link_set} mtu {port.mtu}")
    elif port.type == "af_xdp" and (port.mtu or link.mtu) > _LARGEST_XDP_MTU:
        seen = f"{name} has an MTU of {link.mtu:,}, and af_xdp takes {_LARGEST_XDP_MTU:,} at most"
        yield problem(seen, "lower it, or use af_packet", f"{ip_link_set} mtu {_LARGEST_XDP_MTU}")
    elif not link.has_carrier:
        yield warning(f"{name} is up, but has no carrier", "check its cable, or its peer")
    else:
        yield ok(f"{name} is up, with an MTU of {link.mtu:,}")


def tap(host: Host, port: Port) -> Iterator[Finding]:
    name, link = port.device, host.link(port.device)
    if len(os.fsencode(name)) > _LONGEST_NAME or set(name) & set("%/: "):
        fix = f"use at most {_LONGEST_NAME} characters, and no space, %, / or :"
        yield problem(f"{name} cannot be a tap's name", fix)
    elif not host.files.exists("/dev/net/tun"):
        fix = "load the driver, or pass the device into the container"
        yield problem("/dev/net/tun is missing", fix, "modprobe tun")
    elif link is None:
        yield ok(f"the worker will make {name}")
    elif link.kind != "tun" or not link.is_ethernet:
        yield problem(f"{name} exists, and is not a tap", "choose another name")
    elif not link.is_multi_queue_tap and host.worker.cores > 1:
        yield warning(
            f"{name} has one queue, so one core receives all packets",
            "make it again with multi_queue, and then restore its settings",
            f"ip link delete dev {quote(name)} && "
            f"ip tuntap add dev {quote(name)} mode tap multi_queue",
        )
    else:
        yield ok(f"{name} is a tap")


def peer(host: Host, port: Port) -> Iterator[Finding]:
    """The other end of a veth may pass a VLAN tag beside its frame, where XDP cannot see it."""
    link = host.link(port.device)
    if not link or link.kind != "veth":
        return
    other = next((each for each in host.links() if each.index == link.peer), None)
    if other is None:
        seen = (
            f"the peer of {link.name} is in another namespace, so its txvlan setting cannot be read"
        )
        yield unavailable(seen, "if it sends VLAN tags, run `ethtool -K PEER txvlan off` there")
    elif host.ethtool.enabled(other.name, "txvlan"):
        seen = f"its peer {other.name} has txvlan on, so tagged frames would leave untagged"
        yield warning(seen, "turn that off", f"ethtool -K {quote(other.name)} txvlan off")
    else:
        yield ok(f"its peer {other.name} has txvlan off")


def forwarding(host: Host, port: Port) -> Iterator[Finding]:
    """The kernel gets the port's frames too, and must not forward them."""
    links = host.links()
    if not (link := find_link(links, interface_of(port))):
        return

    def is_on(path: str) -> bool:
        return host.files.exists(path) and host.files.read(path, count) != 0

    grant = "run the worker as root or with CAP_NET_ADMIN"
    if host.capabilities() >> _CAP_NET_ADMIN & 1:
        yield ok(
            "the worker has the privilege to stop the kernel from forwarding the packets of "
            f"{link.name}"
        )
    elif commands := dict.fromkeys(forwarding_of(link, links, is_on)):
        seen = f"the kernel would forward the packets of {link.name} past the chains"
        yield problem(seen, f"{grant}, or turn the kernel's forwarding off", " && ".join(commands))
    else:
        seen = f"if the kernel's forwarding is turned on, packets of {link.name} skip the chains"
        yield warning(seen, grant)


CHECKS = [
    PortCheck("kernel.interface", interface, ("af_packet", "af_xdp")),
    PortCheck("kernel.tap", tap, ("tap",)),
    PortCheck("kernel.peer", peer, ("af_xdp",)),
    PortCheck("kernel.forwarding", forwarding, GUARDED_TYPES),
]
