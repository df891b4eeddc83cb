"""Keeps the kernel from forwarding what a port receives.

A packet socket gets only a copy of each frame. The kernel would route or bridge the original, which
no chain has seen.
"""

import os
import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from shlex import join

from flowshift.controller import netlink
from flowshift.controller import nftables as nft
from flowshift.controller.config.schema import Config, Port
from flowshift.controller.errors import InputError
from flowshift.controller.links import Link, find_link, read_links, stacked_on
from flowshift.controller.locks import interface_of

GUARDED_TYPES = ("af_packet", "vdev")

# A frame has this mark from its device's ingress until just before routing. Unlike the input
# interface, a mark lasts through a VLAN device, a bond or a bridge.
_MARK = 0x46000053
# Before connection tracking, and before any usual rule that reads or sets marks.
_EARLY = -500
# RTN_LOCAL, RTN_BROADCAST, RTN_ANYCAST and RTN_MULTICAST.
_FOR_THIS_MACHINE = (2, 3, 4, 5)


def guard_ports(config: Config, warn: Callable[[str], None]) -> None:
    """The guard passes through `exec`, and ends with this process however it ends."""
    ports = [port for port in config.ports if port.type in GUARDED_TYPES]
    links = read_links() if ports else []
    for port in ports:
        # The worker says what is wrong with any other device.
        if (link := find_link(links, interface_of(port))) and link.is_ethernet:
            guard = guard_port(port, link, links, warn)
            if guard:
                os.set_inheritable(guard.detach(), True)


def forwarding_of(link: Link, links: Sequence[Link], is_on: Callable[[str], bool]) -> Iterator[str]:
    """For each way in which the kernel forwards the link's frames, the command that ends it.

    `is_on` reads a file of /proc/sys.
    """
    bridges = {each.index for each in links if each.kind == "bridge"}
    for each in stacked_on(link, links):
        if each.master in bridges:
            yield join(["ip", "link", "set", "dev", each.name, "nomaster"])
        switches = [f"net/ipv4/conf/{each.name}/forwarding"]
        ipv6 = f"net/ipv6/conf/{each.name}"
        if not is_on(f"/proc/sys/{ipv6}/disable_ipv6"):
            switches += ["net/ipv6/conf/all/forwarding", f"{ipv6}/force_forwarding"]
        for switch in switches:
            if is_on(f"/proc/sys/{switch}"):
                yield join(["sysctl", "-w", f"{switch}=0"])


def guard_port(
    port: Port, link: Link, links: Sequence[Link], warn: Callable[[str], None]
) -> socket.socket | None:
    """The guard lasts as long as the socket. Raises InputError if one is needed and refused."""
    try:
        return _install(link)
    except OSError as error:
        place = f"port {port.name} ({link.name})"
        need = (
            "root or CAP_NET_ADMIN"
            if isinstance(error, PermissionError)
            else f"Linux 5.12 with nftables ({error.strerror or error})"
        )
        if commands := dict.fromkeys(forwarding_of(link, links, _is_on)):
            raise InputError(
                f"{place}: the kernel would forward its packets past the chains; "
                f"Flowshift needs {need} to prevent that, or else run `{' && '.join(commands)}`"
            ) from None
        warn(
            f"{place}: keep the kernel's forwarding off, or packets will bypass the chains; "
            f"Flowshift needs {need} to prevent that by itself"
        )
        return None


def _install(link: Link) -> socket.socket:
    marked, entered = nft.mark_is(_MARK), nft.iif_is(link.index)
    # Only the second lookup knows the addresses of a VRF.
    for_another_machine = b"".join(
        nft.destination_type_is_not(_FOR_THIS_MACHINE, on_iif=on_iif) for on_iif in (False, True)
    )
    # A mark that something else has set is left alone.
    mark = [nft.mark_is(0) + nft.set_mark(_MARK)]
    ingress = nft.Chain("ingress", nft.Hook.INGRESS, _EARLY, mark, os.fsencode(link.name))
    # At the forward hook, the kernel would already have sent its redirects and ICMP errors.
    sort = [marked + for_another_machine + nft.drop(), marked + nft.set_mark(0)]
    prerouting = nft.Chain("prerouting", nft.Hook.PREROUTING, _EARLY, sort)
    # This also stops multicast routing, and what the machine's own NAT sends on.
    # The name covers a device that is made again, until it gets a guard of its own.
    named = nft.iif_is_named(os.fsencode(link.name))
    rules = [each + nft.drop() for each in (entered, named, marked)]
    forward = nft.Chain("forward", nft.Hook.FORWARD, _EARLY, rules)

    with netlink.connect(netlink.NETFILTER) as kernel:
        name = _table_name(kernel)
        nft.add_table(kernel, nft.Family.INET, name, [prerouting, forward])
        nft.add_table(kernel, nft.Family.BRIDGE, name, [forward])
        nft.add_table(kernel, nft.Family.NETDEV, name, [ingress])
        return kernel.dup()


def _table_name(kernel: socket.socket) -> str:
    """No other netfilter socket of this network namespace has the same port id."""
    port_id, _ = kernel.getsockname()
    return f"flowshift-{port_id}"


def _is_on(path: str) -> bool:
    with suppress(FileNotFoundError):
        return int(Path(path).read_text()) != 0
    return False
