"""The NIC's redirection table (RETA), receive queues and hash."""

from collections.abc import Iterator
from shlex import quote

from flowshift.controller.config.schema import Port
from flowshift.controller.doctor import pci
from flowshift.controller.doctor.checks import HostCheck, PortCheck
from flowshift.controller.doctor.ethtool import Rss
from flowshift.controller.doctor.findings import Finding, UnavailableError, ok, unavailable, warning
from flowshift.controller.doctor.host import Host
from flowshift.controller.messages import counted

_HASHES = {
    True: "a symmetric hash",
    False: "an asymmetric hash",
    None: "a hash of unknown symmetry",
}


def inventory(host: Host) -> Iterator[Finding]:
    if host.config:
        return
    nics = [link.name for link in host.links() if link.is_ethernet and not link.kind]
    for name in nics:
        try:
            yield _described(host, name, host.ethtool.rss(name))
        except UnavailableError as error:
            yield unavailable(str(error))
    if not nics:
        yield unavailable("the kernel drives no NIC")


def own_table(host: Host, port: Port) -> Iterator[Finding]:
    how = "BESS reads one queue" if host.in_bess else "the worker steers with an eBPF map"
    yield ok(f"{port.type} does not use the device's RETA: {how}")


def xdp(host: Host, port: Port) -> Iterator[Finding]:
    """The worker takes the device's RSS as it finds it."""
    if not (link := host.link(port.device)):
        return
    name, cores = link.name, host.worker.cores
    queues, rss = host.ethtool.queues(name), host.ethtool.rss(name)
    yield _described(host, name, rss)
    wanted = min(cores, queues.most)
    if queues.receiving < wanted:
        seen = f"{name} has {counted(queues.receiving, 'receive queue')} for {cores} cores"
        yield warning(seen, "add queues", f"ethtool -L {quote(name)} {queues.kind} {wanted}")
    if rss is None:
        return
    used = len(set(rss.table))
    if used < min(cores, queues.receiving):
        seen = f"the RETA of {name} uses {used} of its {queues.receiving} queues"
        yield warning(
            seen,
            "spread the RETA over all queues",
            f"ethtool -X {quote(name)} equal {queues.receiving}",
        )
    if rss.is_symmetric is False and used > 1:
        key = ":".join(("6d", "5a")[i % 2] for i in range(len(rss.key)))
        seen = f"{name} may put a flow's two directions on different queues"
        yield warning(seen, "set a symmetric key", f"ethtool -X {quote(name)} hkey {key}")


def dpdk(host: Host, port: Port) -> Iterator[Finding]:
    """The worker sets the key and the table itself, so only their limits matter."""
    if not (folder := pci.folder_of(host, port)):
        return
    address, cores = pci.address_of(port), host.worker.cores
    if host.in_bess:
        yield ok("BESS turns RSS on, and does not steer with the RETA")
    elif host.files.link_name(f"{folder}/driver") == "mlx5_core" and cores > 1:
        yield ok(
            "mlx5 loses packets while its RETA changes, so the worker spreads the RETA evenly and "
            "does not rewrite it"
        )
    elif not (names := pci.interfaces_in(host, folder)):
        yield unavailable(
            f"only DPDK can read the RETA of {address}",
            "the worker sets a symmetric key, and warns as it starts if it cannot steer",
        )
    else:
        yield _described(host, names[0], host.ethtool.rss(names[0]))
        most = host.ethtool.queues(names[0]).most
        if most < cores:
            seen = f"the kernel's driver offers {counted(most, 'queue')} for {cores} cores"
            yield warning(
                seen,
                "if DPDK's driver offers no more, some cores will get their packets through "
                "other cores",
            )


def _described(host: Host, name: str, rss: Rss | None) -> Finding:
    queues = host.ethtool.queues(name)
    seen = f"{name} has {counted(queues.receiving, 'receive queue')} of at most {queues.most}"
    if rss is None:
        return unavailable(f"{seen}, and its driver shows no RETA")
    return ok(f"{seen}, a RETA of {len(rss.table):,} entries and {_HASHES[rss.is_symmetric]}")


CHECKS = [
    HostCheck("reta.devices", inventory),
    PortCheck("reta.own_table", own_table, ("af_packet", "tap")),
    PortCheck("reta.xdp", xdp, ("af_xdp",)),
    PortCheck("reta.pci", dpdk, ("pci",)),
]
