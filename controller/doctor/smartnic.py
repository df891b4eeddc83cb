"""What `smartnic:` needs. The cores do whatever the NIC cannot, so findings are only warnings."""

from collections.abc import Iterator
from shlex import quote

from flowshift.controller.config.schema import Port, SmartNic
from flowshift.controller.doctor.checks import HostCheck, PortCheck
from flowshift.controller.doctor.files import matching
from flowshift.controller.doctor.findings import Finding, ok, unavailable, warning
from flowshift.controller.doctor.host import Host
from flowshift.controller.messages import counted

_DPDK = ("pci", "vdev")
#: From linux/capability.h. CAP_SYS_ADMIN includes CAP_BPF and CAP_PERFMON.
_NET_ADMIN, _SYS_ADMIN, _PERFMON, _BPF = (1 << bit for bit in (12, 21, 38, 39))
_CAPABILITIES = {
    "CAP_NET_ADMIN": _NET_ADMIN,
    "CAP_BPF": _BPF | _SYS_ADMIN,
    "CAP_PERFMON": _PERFMON | _SYS_ADMIN,
}
#: The first Linux version that tells whether a device can forward.
_FORWARDING_KERNEL = (6, 3)


def ports(host: Host) -> Iterator[Finding]:
    if not (host.config and (nic := host.config.smartnic)):
        return
    types = {port.type for port in host.config.ports}
    if host.in_bess:
        yield warning("BESS owns the ports, so no SmartNIC is used", "set worker.host: standalone")
    elif not types:
        yield warning("there are no ports, so only the simulator has a SmartNIC", "add ports")
    elif _xdp_settings(host):
        yield ok("the ports take an XDP program")
    elif not types <= set(_DPDK):
        seen = f"no SmartNIC serves ports of {' and '.join(sorted(types))}"
        yield warning(seen, "use only af_packet or only af_xdp, or else only pci and vdev")
    elif nic.mode != "software" or nic.offload:
        seen = "the ports use rte_flow, which only looks flows up and cannot run chains"
        yield warning(
            seen,
            "use af_packet ports, or set smartnic.mode to software and turn smartnic.offload off",
        )
    else:
        seen = "the ports use rte_flow, and only DPDK can tell whether they mark packets"
        yield unavailable(seen, "the worker warns as it starts if they do not")


def privilege(host: Host) -> Iterator[Finding]:
    if not _xdp_settings(host):
        return
    held = host.capabilities()
    if lacking := [name for name, bits in _CAPABILITIES.items() if not held & bits]:
        seen = f"this process lacks {', '.join(lacking)}, so it can load no XDP program"
        yield warning(seen, "run the worker as root, or grant it those capabilities")
    else:
        yield ok("this process may load XDP programs")


def forwarding(host: Host) -> Iterator[Finding]:
    if not (nic := _xdp_settings(host)) or nic.mode == "software":
        return
    if not nic.offload:
        version = host.files.read("/proc/sys/kernel/osrelease", _version)
        name = "Linux {}.{}".format(*version)
        if version < _FORWARDING_KERNEL:
            yield warning(
                f"under {name}, XDP only looks flows up and cannot forward packets",
                "boot Linux 6.3 or later",
            )
        else:
            yield ok(f"{name} is new enough for XDP to forward")
    wire = [] if host.config and host.config.is_routed else host.ports("af_packet", "af_xdp")
    if nic.offload and len(wire) > 1:
        seen = "a card sends a frame only out of the port that it came in by"
        yield warning(seen, "use one port, or turn smartnic.offload off")
    elif len(wire) > 2:
        seen = "XDP can forward between at most two ports, unless the worker is a routed hop"
        yield warning(seen, "use a worker for each pair")


def program(host: Host, port: Port) -> Iterator[Finding]:
    if not (nic := _xdp_settings(host)) or not (link := host.link(port.device)):
        return
    # A program on the card and one in the driver do not conflict.
    attached = [mode for mode in link.xdp_modes if (mode == "xdpoffload") == nic.offload]
    for mode in attached:
        yield warning(
            f"{link.name} has an XDP program already",
            "stop the process that attached it, which may be a worker, or else detach it",
            f"ip link set dev {quote(link.name)} {mode} off",
        )
    if not attached:
        yield ok(f"{link.name} has room for an XDP program")


def vlan(host: Host, port: Port) -> Iterator[Finding]:
    nic = _xdp_settings(host)
    if not nic or nic.mode == "software" or not (link := host.link(port.device)):
        return
    if host.ethtool.enabled(link.name, "rxvlan"):
        seen = f"{link.name} has rxvlan on, so XDP only looks flows up and cannot forward packets"
        yield warning(seen, "turn that off", f"ethtool -K {quote(link.name)} rxvlan off")
    else:
        yield ok(f"{link.name} has rxvlan off")


def card(host: Host, port: Port) -> Iterator[Finding]:
    nic = _xdp_settings(host)
    if not nic or not nic.offload or not (link := host.link(port.device)):
        return
    name, cores = link.name, host.worker.cores
    driver, firmware = host.ethtool.driver(name)
    if not driver.startswith("nfp"):
        seen = f"the driver of {name} is {driver or 'unknown'}, and only nfp runs XDP on the card"
        yield warning(seen, "turn smartnic.offload off")
        return
    # The version ends with the firmware's name and the driver's for it, cut to 31 characters.
    if "bpf" in firmware:
        yield ok(f"{name} has BPF firmware")
    else:
        fix = "put Netronome's BPF firmware in /lib/firmware/netronome, and load nfp again"
        yield warning(f"the firmware of {name} ({firmware}) does not run BPF", fix)
    queues = host.ethtool.queues(name)
    if queues.receiving < cores:
        seen = f"{name} has {counted(queues.receiving, 'receive queue')} for {cores} cores"
        if queues.most < cores:
            yield warning(seen, f"set worker.cores to {queues.most}")
        else:
            yield warning(seen, "add queues", f"ethtool -L {quote(name)} {queues.kind} {cores}")


def _xdp_settings(host: Host) -> SmartNic | None:
    """None unless the worker will try XDP."""
    if not host.config or host.in_bess:
        return None
    types = {port.type for port in host.config.ports}
    nic = host.config.smartnic
    serves = types == {"af_packet"} or (types == {"af_xdp"} and nic and not nic.offload)
    return nic if serves else None


def _version(release: str) -> tuple[int, ...]:
    return tuple(map(int, matching(r"([0-9]+\.[0-9]+).*", release).split(".")))


CHECKS = [
    HostCheck("smartnic.ports", ports),
    HostCheck("smartnic.privilege", privilege),
    HostCheck("smartnic.forwarding", forwarding),
    PortCheck("smartnic.program", program, ("af_packet", "af_xdp")),
    PortCheck("smartnic.vlan", vlan, ("af_packet",)),
    PortCheck("smartnic.card", card, ("af_packet",)),
]
